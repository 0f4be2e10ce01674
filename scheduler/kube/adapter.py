"""Puts the adapter's parts together, for one worker."""

from functools import partial

import flask

from scheduler.kube.asking import Ask
from scheduler.kube.binding import Binder
from scheduler.kube.connection import Connection, load_configuration
from scheduler.kube.explaining import Explainer
from scheduler.kube.extender import Extender
from scheduler.kube.names import SOURCE
from scheduler.kube.node_tokens import NodeTokens
from scheduler.kube.routes import kube_blueprint
from scheduler.kube.source import follow_cluster
from scheduler.kube.webhooks.cluster_rules import ClusterRules
from scheduler.kube.webhooks.node_classes import NodeClasses
from scheduler.kube.webhooks.nodes import NodeWebhook
from scheduler.kube.webhooks.pods import PodWebhook
from scheduler.kube.webhooks.routes import webhook_blueprint
from scheduler.managers.scheduler import SchedulerManager
from scheduler.model.errors import InvalidError
from scheduler.settings import KubernetesSettings, Settings

_WEBHOOK_REFRESH_SECONDS = 2


class KubernetesAdapter:
    """The routes are always there. Binding and the cluster's inventory come with a kubeconfig or `in_cluster`."""

    def __init__(self, manager: SchedulerManager, settings: Settings) -> None:
        ask_of = partial(Ask, policies=manager.policies, default_policy=settings.kubernetes.policy)
        if cluster := _connect(settings.kubernetes):
            follow_cluster(manager, cluster)
        account = settings.kubernetes.agent_account
        self.verifiers = [NodeTokens(cluster, account).verify] if cluster and account else []
        extender = Extender(manager, manager.followers.get(SOURCE))
        binder = Binder(manager, cluster, ask_of) if cluster else None
        self.blueprint = kube_blueprint(extender, binder, Explainer(manager, cluster, ask_of), ask_of)
        self.blueprint.register_blueprint(_webhooks(manager, settings, cluster))


def _webhooks(manager: SchedulerManager, settings: Settings, cluster: Connection | None) -> flask.Blueprint:
    node_classes = NodeClasses(manager.candidates, settings.webhooks.class_label)
    manager.every(_WEBHOOK_REFRESH_SECONDS, "node-classes", node_classes.refresh)
    if rules := ClusterRules(cluster) if cluster else None:
        manager.every(_WEBHOOK_REFRESH_SECONDS, "cluster-rules", rules.catch_up)
        manager.on_stop.callback(rules.close)
    pods, nodes = PodWebhook(manager, settings, node_classes, rules), NodeWebhook(manager.candidates)
    return webhook_blueprint({"pods": pods, "nodes": nodes}, manager.metrics, is_open=settings.webhooks.open)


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
