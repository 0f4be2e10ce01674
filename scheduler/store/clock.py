"""The ledger's clock: the database's, without its jumps.

Each process knows from its own monotonic clock how much time has passed since it last asked. When the database's
clock disagrees, the ledger's time runs on as before, and the next write stores the difference for all to use.
A difference that lasts is taken for a correction, which `managers.clock_step` then adopts.
"""

import time
from functools import partial
from typing import NamedTuple

HOLD_MS = 600_000
"""How long the database's clock must keep a new time before the ledger adopts it."""

_TOLERANCE_MS = 1000
# Twice as fast as NTP may slew a clock.
_DRIFT = 0.001
_SHARP_MS = 250

# Linux's ordinary monotonic clock stops while the machine sleeps.
_uptime_seconds = partial(time.clock_gettime, getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))


class ClockState(NamedTuple):
    """What all processes share. Each field is a column of `head`."""

    clock_floor_ms: int
    """The ledger's time at a recent write. The clock never goes back past it, except by a step."""
    clock_offset_ms: int
    """The ledger's time less the database's."""
    clock_offset_since_ms: int
    clock_step_ms: int
    """How far the ledger's time moved when it last adopted the database's."""
    clock_stepped_at_ms: int


class _Anchor(NamedTuple):
    """The ledger's time was `now_ms` at some instant between these two of this machine's uptime."""

    now_ms: int
    asked_ms: int
    answered_ms: int
    stepped_at_ms: int


class LedgerClock:
    """One for each process. Threads may share it, since the anchor is only ever replaced whole."""

    def __init__(self) -> None:
        self._anchor: _Anchor | None = None

    def uptime_ms(self) -> int:
        return round(_uptime_seconds() * 1000)

    def now_ms(self, database_ms: int, state: ClockState, asked_ms: int) -> int:
        """`asked_ms` is the uptime just before the database's clock was read."""
        answered_ms, anchor = self.uptime_ms(), self._anchor
        shared_ms, floor_ms = database_ms + state.clock_offset_ms, state.clock_floor_ms
        if anchor and anchor.stepped_at_ms == state.clock_stepped_at_ms:
            earliest_ms = anchor.now_ms + asked_ms - anchor.answered_ms
            latest_ms = anchor.now_ms + answered_ms - anchor.asked_ms
            slack_ms = _TOLERANCE_MS + int((answered_ms - anchor.asked_ms) * _DRIFT)
            # If another process has written a later time than that, this machine was paused, and cannot judge.
            if floor_ms <= latest_ms + slack_ms:
                sound = range(max(earliest_ms, floor_ms) - slack_ms, latest_ms + slack_ms + 1)
                if database_ms not in sound:
                    # The anchor stays as it was before the jump, so that errors of estimates do not add up.
                    return shared_ms if shared_ms in sound else max(earliest_ms, floor_ms)
                if answered_ms - asked_ms <= _SHARP_MS:
                    self._anchor = _Anchor(database_ms, asked_ms, answered_ms, anchor.stepped_at_ms)
                return database_ms
        # With nothing to compare, time that has passed is downtime, and only time that has gone back is a jump.
        now_ms = next((each for each in (shared_ms, database_ms) if each >= floor_ms - _TOLERANCE_MS), floor_ms)
        self._anchor = _Anchor(now_ms, asked_ms, answered_ms, state.clock_stepped_at_ms)
        return now_ms


def to_store(state: ClockState, now_ms: int, database_ms: int) -> ClockState:
    """The same state, unless the offset has changed or the floor is a second old."""
    if (offset_ms := now_ms - database_ms) != state.clock_offset_ms:
        state = state._replace(clock_offset_ms=offset_ms, clock_offset_since_ms=now_ms)
    if now_ms > state.clock_floor_ms + _TOLERANCE_MS:
        state = state._replace(clock_floor_ms=now_ms)
    return state
