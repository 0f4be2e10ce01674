"""The wall clock of the replicas and the database server, which libfaketime lets the run set."""

import tempfile
from pathlib import Path

# Each process looks at the setting this often, so for that long they disagree.
NOTICED_WITHIN_SECONDS = 1


def find_library():
    return next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)


class WallClock:
    def __init__(self):
        if not (library := find_library()):
            raise RuntimeError("libfaketime is absent: install it, or leave the fault `clock` out")
        self._directory = tempfile.TemporaryDirectory()
        self._file = Path(self._directory.name, "offset")
        # A database server runs as another user.
        self._file.parent.chmod(0o755)
        self.set(0)
        self.environment = {
            "LD_PRELOAD": str(library),
            "FAKETIME_TIMESTAMP_FILE": str(self._file),
            "FAKETIME_CACHE_DURATION": str(NOTICED_WITHIN_SECONDS),
            "FAKETIME_DONT_FAKE_MONOTONIC": "1",
            "FAKETIME_FORCE_MONOTONIC_FIX": "0",
            "NO_FAKE_STAT": "1",
        }

    def set(self, offset_seconds):
        draft = self._file.with_suffix(".new")
        draft.write_text(f"{offset_seconds:+d}\n")
        draft.chmod(0o644)
        draft.replace(self._file)

    def close(self):
        self._directory.cleanup()


def clear_up_after(pid):
    """libfaketime leaves these behind when its process is killed."""
    for name in (f"faketime_shm_{pid}", f"sem.faketime_sem_{pid}"):
        Path("/dev/shm", name).unlink(missing_ok=True)
