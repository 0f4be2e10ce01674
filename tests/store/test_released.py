"""What each release stored. The files are backups of its demo, and are never made again."""

from pathlib import Path

import pytest

from scheduler.store.backup_format import BackupReader
from tests.support.api import Api, Clock, hosts_of
from tests.support.builders import GIB, vm

BACKUP = Path(__file__).parent / "released" / "0001.backup"


@pytest.fixture
def restored(database_server, command):
    """The service at the moment of the backup, when its reservations had not yet expired."""
    url, clock = database_server.create(), Clock()
    assert command("db", "restore", str(BACKUP), "--database", url)[0] == 0
    assert command("check", "--database", url)[0] == 0
    with BACKUP.open("rb") as file:
        clock.now_seconds = BackupReader(file, BACKUP.name).header().at_ms / 1000
    api = Api(url, clock)
    yield api
    api.manager.stop()


def test_first_release_s_backup_opens_whole(restored):
    totals = {name: restored.get(f"/v1/{name}").json["total"] for name in ("hosts", "workloads", "recommendations")}
    decisions = [restored.get(f"/v1/history/{id}").json for id in restored.ids("/v1/history")]

    assert totals == {"hosts": 60, "workloads": 470, "recommendations": 5}
    assert restored.usage("south-highmem-2")["free"] == 472 * GIB
    assert len(decisions) == 41
    assert {each["id"] for each in decisions if each["outcome"] == "refused"} == {"warehouse", "big-training-run"}
    assert restored.post("/v1/history/warehouse/replay").json["same"]
    retry = restored.place(vm(cpus=2, memory_mib=4 * GIB, nics=[{}]), id="retried")
    assert (retry.status_code, hosts_of(retry)) == (200, ["east-arm-1"])


def test_host_that_the_first_release_had_disabled_stays_disabled(restored):
    [host] = (each for each in restored.get("/v1/inventory").json["hosts"] if each["id"] == "east-general-8")
    del host["enabled"], host["cordon"]

    restored.apply(host)

    assert restored.get("/v1/hosts/east-general-8").json["enabled"] is False
