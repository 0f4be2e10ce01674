"""Calls as a Cloudpods region makes them."""

import json

# The Go client always writes zeros and falses.
_FALSES = ("backup", "best_effort", "change_config", "details", "has_isolated_device", "live_migrate")
_FALSES += ("record_to_history", "reset_cpu_numa_pin", "reuse_network", "suggestion", "suggestion_all")
_ZEROS = ("count", "extra_cpu_count", "host_mem_page_size", "suggestion_limit")
_UNSET = dict.fromkeys(_FALSES, False) | dict.fromkeys(_ZEROS, 0)


def guest(cpus=2, memory_mib=4096, **fields):
    owner = {"project_id": "p1", "domain_id": "default"}
    return _UNSET | owner | {"hypervisor": "kvm", "vcpu_count": cpus, "vmem_size": memory_mib} | fields


def strict_json(raw):
    """As the Go client reads it: a whole number with a fraction is an error."""

    def decimal(text):
        assert float(text) % 1, f"{text} is a whole number with a fraction"
        return float(text)

    return json.loads(raw, parse_float=decimal)


def call(api, action, body=None, status=200, **options):
    reply = api.post(f"/scheduler{'/' if action else ''}{action}", body, **options)
    assert reply.status_code == status, reply.text
    document = strict_json(reply.data)
    if status >= 400:
        assert (document["code"], bool(document["class"]), bool(document["details"])) == (status, True, True)
    return document


def schedule(api, body, **options):
    entries = call(api, "", body, **options)["candidates"]
    assert len(entries) == max(body["count"], 1)
    return entries


def refusal(api, body, status=400, **options):
    return call(api, "", body, status, **options)["details"]


def filtered(api, body):
    return {each["id"]: each["filter_name"] for each in call(api, "forecast", body)["filtered_candidates"]}
