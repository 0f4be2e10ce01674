"""Runs the service under gunicorn."""

import errno
import ipaddress
import logging
import os
import signal
import socket
import sys
import time
from collections.abc import Callable
from itertools import count
from pathlib import Path
from typing import Any

import flask
from gunicorn.app.base import BaseApplication

from scheduler.app import create_app
from scheduler.config.settings import Settings, TlsSettings, ignored_variables
from scheduler.managers.scheduler import SchedulerManager
from scheduler.metrics import count_in_slot, vacate_slot
from scheduler.model.errors import InvalidError, SchedulerError
from scheduler.runtime.logs.queue_handler import BoundedQueueHandler
from scheduler.runtime.logs.setup import GunicornLogger, log_through
from scheduler.runtime.tls import Certificates
from scheduler.runtime.tuning import allow_open_files, core_for_worker, pin_to_core, tune_interpreter
from scheduler.runtime.worker import DeadlineThreadWorker, exit_on_early_sigterm

log = logging.getLogger(__name__)

# How long to retry a busy port. The workers of a killed master hold its port until they notice.
_PORT_WAIT_SECONDS = 4


def listen(bind: str, *, is_guarded: bool) -> socket.socket:
    """Binds before gunicorn starts, to report a busy port in one line and to learn which port 0 became."""
    host, _, port = bind.rpartition(":")
    if not (host and port.isascii() and port.isdigit() and len(port) < 6 and int(port) < 2**16):
        raise InvalidError({"bind": f"{bind!r} is not HOST:PORT, such as 127.0.0.1:8897"})
    try:
        address = ipaddress.ip_address("127.0.0.1" if host == "localhost" else host.strip("[]"))
    except ValueError:
        raise InvalidError({"bind": f"{host!r} is neither an IP address nor localhost"}) from None
    if not (address.is_loopback or is_guarded):
        raise InvalidError({"bind": f"{host} is not a loopback address, and there are neither tokens nor Keystone"})
    family = socket.AF_INET6 if address.version == 6 else socket.AF_INET
    deadline = time.monotonic() + _PORT_WAIT_SECONDS
    while True:
        try:
            return socket.create_server((str(address), int(port)), family=family, backlog=2048)
        except OSError as error:
            if error.errno != errno.EADDRINUSE or time.monotonic() > deadline:
                reason = os.strerror(error.errno or 0).lower()
                advice = "; stop what listens there, or give another --bind" * (error.errno == errno.EADDRINUSE)
                raise SchedulerError("cannot_listen", f"cannot listen on {bind}: {reason}{advice}") from None
            time.sleep(0.1)


def url_of(listener: socket.socket, tls: TlsSettings) -> str:
    host, port = listener.getsockname()[:2]
    return f"{'https' if tls.certificate_file else 'http'}://{f'[{host}]' if ':' in host else host}:{port}"


class Server(BaseApplication):  # type: ignore[misc]
    """Each worker makes its own manager after the fork, and stops it when its last request is answered."""

    def __init__(
        self,
        settings: Settings,
        listener: socket.socket,
        on_ready: Callable[[], None],
        *,
        metrics_directory: Path,
        add_jobs: Callable[[SchedulerManager], None] | None,
    ) -> None:
        self._settings = settings
        self._metrics_directory = metrics_directory
        self._add_jobs = add_jobs
        self._manager: SchedulerManager | None = None
        self._options = {
            "bind": f"fd://{listener.detach()}",
            "workers": settings.workers,
            "worker_class": DeadlineThreadWorker,
            "threads": settings.connections,
            "worker_connections": settings.connections,
            "keepalive": 75,
            # Generous, because loading a large fleet or inventory is slow and must not look like a hung worker.
            "timeout": 300,
            "limit_request_line": 8190,
            "control_socket_disable": True,
            "logger_class": GunicornLogger,
            "proc_name": "scheduler",
            "when_ready": lambda arbiter: on_ready(),
            "pre_fork": lambda arbiter, worker: self._assign_core_and_slot(worker, list(arbiter.WORKERS.values())),
            "post_fork": lambda arbiter, worker: self._set_up_worker(arbiter, worker),
            "post_worker_init": lambda worker: self._end_waits_on_stop(worker),
            "child_exit": lambda arbiter, worker: vacate_slot(metrics_directory, worker.slot),
            "worker_exit": lambda arbiter, worker: self._stop_manager(),
        }
        if settings.tls != TlsSettings():
            context = Certificates(settings.tls).context
            # `certfile` turns gunicorn's TLS on. `ssl_context` stops it rereading the files for each connection.
            self._options |= {
                "certfile": settings.tls.certificate_file,
                "ssl_context": lambda config, default: context(),
            }
        allow_open_files(2 * settings.connections + 256)
        log_through(logging.StreamHandler(), settings)
        if ignored := ignored_variables(os.environ):
            log.warning("these variables are no settings, and are ignored: %s", ", ".join(ignored))
        super().__init__()

    def load_config(self) -> None:
        for name, value in self._options.items():
            self.cfg.set(name, value)

    def load(self) -> flask.Flask:
        self._manager = SchedulerManager(self._settings)
        # If the writer thread dies, stop this worker so that the master replaces it.
        self._manager.writer.on_death = lambda: os.kill(os.getpid(), signal.SIGTERM)
        app = create_app(self._manager, self._settings)
        if self._add_jobs:
            self._add_jobs(self._manager)
        tune_interpreter()
        self._manager.start()
        return app

    def _assign_core_and_slot(self, worker: Any, others: list[Any]) -> None:
        # On SIGHUP `others` includes the old workers. They are spread evenly, so they do not skew the choice.
        worker.core = core_for_worker(self._settings.workers, [each.core for each in others])
        worker.slot = next(slot for slot in count() if all(each.slot != slot for each in others))

    def _set_up_worker(self, arbiter: Any, worker: Any) -> None:
        exit_on_early_sigterm(arbiter)
        pin_to_core(worker.core)
        log_through(BoundedQueueHandler(sys.stderr.fileno()), self._settings)
        count_in_slot(self._metrics_directory, worker.slot)

    def _end_waits_on_stop(self, worker: DeadlineThreadWorker) -> None:
        assert self._manager
        worker.on_stopping = self._manager.events.feed.close

    def _stop_manager(self) -> None:
        if self._manager:
            self._manager.stop()
