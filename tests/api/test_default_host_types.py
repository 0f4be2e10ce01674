import msgspec
import pytest

from scheduler.config.settings import load_settings
from scheduler.model.errors import InvalidError
from scheduler.model.history import HistoryEntry
from scheduler.model.placement.request import WorkloadRequest
from scheduler.model.placement.rule_settings import RuleSettings
from scheduler.model.plan import Capacity
from tests.support.api import hosts_of
from tests.support.builders import host, vm

HOSTS = (host("kube", cpus=64, type="container"), host("kvm", cpus=4), host("metal", type="baremetal"))
BOTH = ["hypervisor", "container"]


def capacity(api):
    return api.post("/v1/plans", {"kind": "capacity", "workload": vm(cpus=4)}).json


def test_workload_without_a_type_goes_to_a_hypervisor(api):
    api.apply(*HOSTS)

    assert capacity(api)["fits"] == 1
    assert "default_host_types" in capacity(api)["message"]
    assert hosts_of(api.place(vm(cpus=1), dry_run=True)) == ["kvm"]
    assert hosts_of(api.place(vm(cpus=1))) == ["kvm"]
    assert hosts_of(api.place(vm(cpus=1, host_type="container"))) == ["kube"]


def test_refusal_names_the_setting_only_if_it_ruled_out_a_shared_host_with_room(api):
    api.apply(*HOSTS)

    refusal = api.place(vm(cpus=8), id="big").json

    [note] = refusal["notes"]
    assert "default_host_types; ask for host_type container" in note
    assert note in refusal["message"]
    assert note in api.get("/v1/history/big").json["explanation"]
    assert api.place(vm(cpus=8, host_type="hypervisor")).json["notes"] == []
    assert api.place(vm(cpus=65)).json["notes"] == []
    api.delete("/v1/hosts/kube")
    assert api.place(vm(cpus=8)).json["notes"] == []


def test_setting_reaches_placements_and_plans_in_a_process_of_their_own(start_replica):
    api = start_replica(default_host_types=BOTH)
    api.apply(*HOSTS)

    assert api.manager.planner._plan_in_process(Capacity(workload=WorkloadRequest(cpus=4))).fits == 17
    assert hosts_of(api.place(vm(cpus=8))) == ["kube"]


def test_decision_replays_under_the_setting_of_its_time(start_replica):
    earlier, later = start_replica(default_host_types=BOTH), start_replica()
    earlier.apply(*HOSTS)
    earlier.place(vm(cpus=8), id="then")

    assert later.get("/v1/history/then").json["default_host_types"] == BOTH
    assert later.post("/v1/history/then/replay", {}).json["same"]
    assert later.place(vm(cpus=8)).status_code == 409


def test_decision_that_recorded_no_settings_has_the_first_rules_and_both_shared_types(api):
    api.apply(*HOSTS)
    api.place(vm(cpus=1), id="then")
    stored = msgspec.to_builtins(api.manager.history.get("then"))
    del stored["rule_settings"]

    read = msgspec.convert(stored, HistoryEntry).rule_settings

    assert read == RuleSettings(default_host_types=tuple(BOTH), version=0)


def test_workload_on_a_container_host_can_move_though_it_states_no_type(api):
    kubes = [host(id, type="container") for id in ("kube-1", "kube-2")]
    api.apply(*kubes, workloads=[vm(id="pod", host="kube-1", cpus=1)])

    assert hosts_of(api.place({"move": "pod"})) == ["kube-2"]


def test_variable_lists_the_types_with_commas():
    settings = load_settings(None, {"SCHEDULER_DEFAULT_HOST_TYPES": "hypervisor, container"}, {})

    assert settings.rule_settings.default_host_types == tuple(BOTH)


@pytest.mark.parametrize("types", ["[]", '["baremetal"]', '["kvm"]'])
def test_setting_needs_a_type_of_shared_host(tmp_path, types):
    (file := tmp_path / "scheduler.toml").write_text(f"default_host_types = {types}")

    with pytest.raises(InvalidError, match="default_host_types"):
        load_settings(file, {}, {})
