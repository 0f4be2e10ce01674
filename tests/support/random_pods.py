"""Random pods and LimitRanges, and which of them the API server takes. It shares no code with the webhook."""

import copy

from kubernetes.utils import parse_quantity

from tests.support.admission import container, new_pod, resources_of, seen

AMOUNTS = {
    "cpu": ["0", "1m", "50m", "0.25", "700m", "1", "2", "7500m", "8", "12"],
    "memory": ["0", "4Mi", "100M", "128Mi", "129e6", "1Gi", "1.1Gi", "4Gi", "32Gi"],
}
NAMES = ("a", "b", "c", "d", "e")

# As the API server stores them, with the defaults that follow from `min` and `max`.
LIMIT_RANGES = [
    [],
    [
        {
            "type": "Container",
            "min": {"cpu": "50m"},
            "max": {"cpu": "2", "memory": "4Gi"},
            "default": {"cpu": "1", "memory": "4Gi"},
            "defaultRequest": {"cpu": "250m", "memory": "128Mi"},
        }
    ],
    [{"type": "Container", "maxLimitRequestRatio": {"memory": "1.1", "cpu": "4"}}],
    [{"type": "Pod", "min": {"memory": "128Mi"}, "max": {"cpu": "8", "memory": "5Gi"}}],
    [{"type": "Pod", "maxLimitRequestRatio": {"cpu": "3"}}],
    [{"type": "Container", "default": {"cpu": "700m"}, "defaultRequest": {"cpu": "50m"}}],
]


def random_pod(chance):
    """Not always a valid one."""
    style = chance.choice(["guaranteed", "bounded", "any", "any"])
    containers = [_container(chance, name, style) for name in NAMES[: chance.choice([1, 1, 2, 3, 5])]]
    first_app = chance.randrange(len(containers))
    pod = new_pod(*containers[first_app:])
    if first_app:
        always = {"restartPolicy": "Always"}
        pod["spec"]["initContainers"] = [each | chance.choice([{}, always]) for each in containers[:first_app]]
    if chance.random() < 0.1:
        pod["spec"]["resources"] = {"requests": {"cpu": "8"}, "limits": {"cpu": chance.choice(["8", "12"])}}
    if chance.random() < 0.2:
        term = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "web"}}}
        pod["spec"]["affinity"] = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    return pod


def _container(chance, name, style):
    requests, limits = {}, {}
    for resource, amounts in AMOUNTS.items():
        low = chance.randrange(style != "any", len(amounts))
        high = (
            low if style == "guaranteed" else min(max(low + chance.choice([-1, *[0, 1, 2] * 6]), 0), len(amounts) - 1)
        )
        if style != "any" or chance.random() < 0.7:
            requests[resource] = amounts[low]
        if style != "any" or chance.random() < 0.5:
            limits[resource] = amounts[high]
    return container(name, limits, **requests)


def random_recommendation(chance):
    millicores, memory_mib = chance.choice([None, 12, 535, 1500, 30_000]), chance.choice([None, 3, 300, 3000, 50_000])
    return seen(
        millicores,
        memory_mib,
        peak_millicores=millicores and millicores * chance.choice([1, 3, 20]),
        peak_memory_mib=memory_mib and memory_mib * chance.choice([1, 2]),
        cpu_level=chance.choice([0, 0, 0, 1, 10]),
        memory_level=chance.choice([0, 0, 0, 2]),
    )


def with_defaults(pod, limit_items):
    pod = copy.deepcopy(pod)
    for each in [*pod["spec"].get("initContainers", ()), *pod["spec"]["containers"]]:
        limits = each["resources"].get("limits", {})
        requests = limits | each["resources"].get("requests", {})
        for item in limit_items:
            requests, limits = item.get("defaultRequest", {}) | requests, item.get("default", {}) | limits
        each["resources"] = {"requests": requests, "limits": limits}
    return pod


def amounts_of(pod, kind, resource):
    return [parse_quantity(each[resource]) if resource in each else None for each in resources_of(pod, kind)]


def is_valid(pod, limit_items):
    pod = with_defaults(pod, limit_items)
    return all(_is_valid_in(resource, pod, limit_items) for resource in AMOUNTS)


def is_guaranteed(pod):
    pairs = [pair for name in AMOUNTS for pair in _pairs(pod, name)]
    return all(request and request == limit for request, limit in pairs)


def _pairs(pod, resource):
    return list(zip(amounts_of(pod, "requests", resource), amounts_of(pod, "limits", resource), strict=True))


def _is_valid_in(resource, pod, limit_items):
    pairs = _pairs(pod, resource)
    if any(limit is not None and request > limit for request, limit in pairs):
        return False
    whole = [_total(pod, amounts_of(pod, kind, resource)) for kind in ("requests", "limits")]
    if resource in (own := pod["spec"].get("resources", {})).get("limits", {}):
        request, limit = (parse_quantity(own[kind][resource]) for kind in ("requests", "limits"))
        if (whole[0] or 0) > request or any((each or 0) > limit for each in amounts_of(pod, "limits", resource)):
            return False
        whole = [request, limit]
    return all(
        _obeys(item, resource, *pair) for item in limit_items for pair in ([whole] if item["type"] == "Pod" else pairs)
    )


def _total(pod, amounts):
    if all(each is None for each in amounts):
        return None
    amounts = [each or 0 for each in amounts]
    stays = ["restartPolicy" in each for each in pod["spec"].get("initContainers", ())]
    starts = [amounts[at] + sum(amounts[n] for n in range(at) if stays[n]) for at in range(len(stays))]
    return max([*starts, sum(each for at, each in enumerate(amounts) if at >= len(stays) or stays[at])])


def _obeys(item, resource, request, limit):
    least, most, ratio = (
        parse_quantity(item[key][resource]) if resource in item.get(key, {}) else None
        for key in ("min", "max", "maxLimitRequestRatio")
    )
    stated = [each for each in (request, limit) if each is not None]
    return (
        (least is None or (request is not None and min(stated) >= least))
        and (most is None or (limit is not None and max(stated) <= most))
        and (ratio is None or bool(request and limit and float(limit) / float(request) * 1000 <= ratio * 1000))
    )
