"""Something that is done again and again while a load is measured."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager


@contextmanager
def repeating(action, every_seconds):
    """On a thread, for as long as the `with` block lasts. One that takes longer is followed at once by the next."""
    ended = threading.Event()

    def repeat():
        while not ended.is_set():
            due = time.monotonic() + every_seconds
            action()
            ended.wait(due - time.monotonic())

    with ThreadPoolExecutor(1) as pool:
        repeated = pool.submit(repeat)
        try:
            yield
        finally:
            ended.set()
        repeated.result()
