"""The ledger's clock: the database's clock, with its jumps cancelled.

Each process knows from its monotonic clock how much time has passed since its last reading. If the database's clock
disagrees, the ledger's time runs on as before, and the next write stores the offset for all processes. An offset that
lasts is treated as a deliberate correction, which `ledger.clock_sync` then adopts.
"""

import time
from functools import partial
from typing import NamedTuple

HOLD_MS = 600_000
"""How long the database's clock must keep a new time before the ledger adopts it."""

_TOLERANCE_MS = 1000
# Allowed drift, as a fraction of elapsed time: twice the rate at which NTP may slew a clock.
_DRIFT = 0.001
_MAX_ANCHOR_ROUND_TRIP_MS = 250

# CLOCK_BOOTTIME counts time spent suspended, which Linux's CLOCK_MONOTONIC does not.
_uptime_seconds = partial(time.clock_gettime, getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC))


class ClockState(NamedTuple):
    """The clock's state that all processes share. Each field is a column of `head`."""

    clock_floor_ms: int
    """The ledger's time at a recent write. The clock never goes back past it, except by a step."""
    clock_offset_ms: int
    """The ledger's time minus the database's."""
    clock_offset_since_ms: int
    clock_step_ms: int
    """How far the ledger's time moved when it last adopted the database's."""
    clock_stepped_at_ms: int


class _Anchor(NamedTuple):
    """The ledger's time was `now_ms` at some instant between the uptimes `asked_ms` and `answered_ms`."""

    now_ms: int
    asked_ms: int
    answered_ms: int
    stepped_at_ms: int


class LedgerClock:
    """One for each process. Threads may share it, since the anchor is replaced atomically."""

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
            # A floor later than `latest_ms` means that this machine was paused, so its anchor cannot be trusted.
            if floor_ms <= latest_ms + slack_ms:
                plausible = range(max(earliest_ms, floor_ms) - slack_ms, latest_ms + slack_ms + 1)
                if database_ms not in plausible:
                    # The database's clock jumped. Keep the old anchor, so that estimation errors do not accumulate.
                    return shared_ms if shared_ms in plausible else max(earliest_ms, floor_ms)
                if answered_ms - asked_ms <= _MAX_ANCHOR_ROUND_TRIP_MS:
                    self._anchor = _Anchor(database_ms, asked_ms, answered_ms, anchor.stepped_at_ms)
                return database_ms
        # Without a usable anchor, a move forwards counts as downtime, and only a move backwards as a jump.
        now_ms = next((each for each in (shared_ms, database_ms) if each >= floor_ms - _TOLERANCE_MS), floor_ms)
        self._anchor = _Anchor(now_ms, asked_ms, answered_ms, state.clock_stepped_at_ms)
        return now_ms


def to_store(state: ClockState, now_ms: int, database_ms: int) -> ClockState:
    """The state to store after a write. It changes only if the offset has changed or the floor is a second old."""
    if (offset_ms := now_ms - database_ms) != state.clock_offset_ms:
        state = state._replace(clock_offset_ms=offset_ms, clock_offset_since_ms=now_ms)
    if now_ms > state.clock_floor_ms + _TOLERANCE_MS:
        state = state._replace(clock_floor_ms=now_ms)
    return state
