"""Deadlines in the ledger's time, so that they hold even when this machine's clock is wrong."""

import time
from collections.abc import Mapping
from contextlib import suppress
from datetime import UTC, datetime

# So that an endless time-out still gives a date.
_LONGEST_SECONDS = 86_400


class Deadlines:
    def __init__(self, timeout_seconds: float) -> None:
        self._timeout_seconds = min(timeout_seconds, _LONGEST_SECONDS)
        self._ledger_less_monotonic_seconds = time.time() - time.monotonic()

    def header(self) -> dict[str, str]:
        """For a try that is sent now: no replica acts on it once the client has stopped waiting."""
        at_seconds = time.monotonic() + self._ledger_less_monotonic_seconds + self._timeout_seconds
        return {"X-Deadline": datetime.fromtimestamp(at_seconds, UTC).isoformat(timespec="milliseconds")}

    def learn(self, headers: Mapping[str, str]) -> None:
        """The time in a reply was read before the reply was sent, so deadlines err on the early side."""
        with suppress(KeyError, ValueError):
            ledger_seconds = datetime.fromisoformat(headers["X-Ledger-Time"]).timestamp()
            self._ledger_less_monotonic_seconds = ledger_seconds - time.monotonic()
