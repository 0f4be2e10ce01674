"""Limits long work to a share of the time or to a few slots, so that placements get the ledger and the CPU."""

import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from scheduler.model.errors import UnavailableError

T = TypeVar("T")

_REST_FACTOR = 3
_LONGEST_STRETCH_SECONDS = 0.005


class StoppingError(Exception):
    """The service is shutting down. What was committed stays, and the rest is done after the next start."""


@contextmanager
def slot_of(slots: threading.Semaphore, wait_seconds: float, refusal: str) -> Iterator[None]:
    """Holds one of the slots. If none comes free in time, the caller is told that the service is overloaded."""
    if not slots.acquire(timeout=wait_seconds):
        raise UnavailableError(refusal, "overloaded")
    try:
        yield
    finally:
        slots.release()


class Throttle:
    def __init__(self, stopping: threading.Event) -> None:
        self._stopping = stopping
        self._busy_seconds = 0.0

    def check(self) -> None:
        if self._stopping.is_set():
            raise StoppingError

    def rest(self, seconds: float) -> None:
        """For work that times its own rests."""
        if self._stopping.wait(seconds):
            raise StoppingError

    @contextmanager
    def step(self) -> Iterator[None]:
        """Rests first, in proportion to the time that earlier steps took."""
        if self._busy_seconds > _LONGEST_STRETCH_SECONDS:
            self.rest(self._busy_seconds * _REST_FACTOR)
            self._busy_seconds = 0
        self.check()
        started = time.monotonic()
        yield
        self._busy_seconds += time.monotonic() - started

    def each(self, items: Iterable[T]) -> Iterator[T]:
        """Making an item and using it are one step."""
        remaining = iter(items)
        while True:
            with self.step():
                try:
                    item = next(remaining)
                except StopIteration:
                    return
                yield item
