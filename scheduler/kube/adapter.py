"""Puts the adapter's parts together, for one worker."""

from functools import partial

from scheduler.kube.asking import Ask
from scheduler.kube.binding import Binder
from scheduler.kube.connection import Connection, load_configuration
from scheduler.kube.explaining import Explainer
from scheduler.kube.extender import Extender
from scheduler.kube.names import SOURCE
from scheduler.kube.routes import kube_blueprint
from scheduler.kube.source import follow_cluster
from scheduler.managers.scheduler import SchedulerManager
from scheduler.model.errors import InvalidError
from scheduler.settings import KubernetesSettings


class KubernetesAdapter:
    """The routes are always there. Binding and the cluster's inventory come with a kubeconfig or `in_cluster`."""

    def __init__(self, manager: SchedulerManager, settings: KubernetesSettings) -> None:
        ask_of = partial(Ask, policies=manager.policies, default_policy=settings.policy)
        if cluster := _connect(settings):
            follow_cluster(manager, cluster)
        extender = Extender(manager, manager.followers.get(SOURCE))
        binder = Binder(manager, cluster, ask_of) if cluster else None
        self.blueprint = kube_blueprint(extender, binder, Explainer(manager, cluster, ask_of), ask_of)


def check_settings(manager: SchedulerManager, settings: KubernetesSettings) -> None:
    """Before there are workers, which could report a mistake only by crashing."""
    if settings.policy not in manager.policies:
        raise InvalidError({"kubernetes.policy": f"must be one of {', '.join(manager.policies)}"})
    if cluster := _connect(settings):
        cluster.close()


def _connect(settings: KubernetesSettings) -> Connection | None:
    if not settings.is_set:
        return None
    if settings.kubeconfig and settings.in_cluster:
        raise InvalidError({"kubernetes.in_cluster": "cannot be set together with kubeconfig"})
    setting = "kubernetes.kubeconfig" if settings.kubeconfig else "kubernetes.in_cluster"
    configuration = load_configuration(settings.kubeconfig, settings.context, setting=setting)
    return Connection(configuration, timeout_seconds=settings.timeout_seconds)
