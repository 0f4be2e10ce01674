"""Puts the adapter's parts together, for one worker."""

from scheduler.managers.scheduler import SchedulerManager
from scheduler.prometheus.connection import Connection
from scheduler.prometheus.history import HistoryFollower
from scheduler.prometheus.load import LoadFollower
from scheduler.settings import PrometheusSettings


def follow_prometheus(manager: SchedulerManager, settings: PrometheusSettings) -> None:
    """Each under a lease of its own, so that a long reading of history never lets the load go stale."""
    if settings.url and settings.history_seconds:
        manager.follow(HistoryFollower(manager, settings))
    if settings.url and settings.load_seconds:
        manager.follow(LoadFollower(manager, settings))


def check_prometheus_settings(settings: PrometheusSettings) -> None:
    """Before there are workers, which could report a mistake only by crashing. It asks the server nothing."""
    if settings.url:
        Connection(settings).token()
