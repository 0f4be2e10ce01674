"""Where the sockets and checkpoints are. Under the default root, the first three are where Katalyst has them."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from scheduler.model.errors import InvalidError

_CHECKPOINT_NAME = "kubelet_qrm_checkpoint"


class Directories(NamedTuple):
    root: Path

    @property
    def registration(self) -> Path:
        return self.root / "resource-plugins"

    @property
    def watched(self) -> Path:
        return self.root / "plugin-socks"

    @property
    def pod_resources_socket(self) -> Path:
        return self.root / "pod-resources" / "kubelet.sock"

    @property
    def registration_socket(self) -> Path:
        return self.registration / "kubelet.sock"

    @property
    def checkpoint(self) -> Path:
        return self.registration / _CHECKPOINT_NAME

    def plugin_socket(self, resource: str) -> Path:
        return self.watched / f"region-scheduler-{resource}.sock"

    def plugin_checkpoint(self, resource: str) -> Path:
        return self.root / "plugin-state" / resource / "checkpoint"


def make(directory: Path) -> None:
    """Whoever can reach a socket here can hand out cores, so only the owner may."""
    try:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise InvalidError({str(directory): f"cannot be made: {error.strerror}"}) from None


@contextmanager
def locked(directory: Path, holder: str) -> Iterator[None]:
    """The lock is on the directory itself, so it needs no file, and ends with the process however that ends."""
    make(directory)
    if directory.is_symlink():
        raise InvalidError({str(directory): "must be a directory of its own, and not a link to one"})
    try:
        descriptor = os.open(directory, os.O_RDONLY | os.O_DIRECTORY)
    except OSError as error:
        raise InvalidError({str(directory): f"cannot be opened: {error.strerror}"}) from None
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InvalidError({str(directory): f"is in use by another {holder}"}) from None
        yield
    finally:
        os.close(descriptor)


def clear_registrations(directories: Directories) -> None:
    """A plugin that registers itself takes the loss of its socket as the sign to do so again."""
    try:
        for path in directories.registration.iterdir():
            if path != directories.checkpoint and not path.is_dir():
                path.unlink(missing_ok=True)
    except OSError as error:
        raise InvalidError({str(error.filename): f"cannot be removed: {error.strerror}"}) from None
