"""What each release stored. The files are backups that it wrote of its demo, and are never made again."""

import threading
from contextlib import closing, suppress
from pathlib import Path

import pytest
import sqlalchemy as sa

from scheduler.store import tables
from scheduler.store.backup import _load
from scheduler.store.backup_format import BackupReader
from scheduler.store.database import Database
from scheduler.store.schema import create_old_schema, prepare_schema
from tests.support.api import Api, Clock, hosts_of
from tests.support.builders import GIB, vm
from tests.support.loads import report

BACKUP = Path(__file__).parent / "released" / "0001.backup"
# After more work: a pending move and resize on measured hosts, overrides, an agent, a sign-in, and some pruning.
IN_USE = BACKUP.with_name("0001-in-use.backup")


@pytest.fixture
def serve(command):
    """Starts the service at the moment of the backup, when its reservations had not yet expired."""
    started = []

    def serve(url, backup, **settings):
        assert command("check", "--database", url)[0] == 0
        with backup.open("rb") as file:
            (clock := Clock()).now_seconds = BackupReader(file, backup.name).header().at_ms / 1000
        started.append(Api(url, clock, **settings))
        started[-1].manager._jobs.pause()
        return started[-1]

    yield serve
    for api in started:
        api.manager.stop()


@pytest.fixture
def restored(database_server, command, serve):
    url = database_server.create()
    assert command("db", "restore", BACKUP, "--database", url)[0] == 0
    return serve(url, BACKUP)


def write_as_released(url):
    """Gives the database the first release's schema and rows. Returns that schema."""
    # The types are SQLite's, since MariaDB describes a boolean as a number.
    with closing(Database("scratch.db")) as scratch:
        schema = create_old_schema(scratch, "0001")
    with closing(Database(url)) as database, IN_USE.open("rb") as file:
        own_schema = create_old_schema(database, "0001")
        # PostgreSQL's driver casts each value to its column's type, and SQLite's integers would be 32 bits there.
        schema = own_schema if url.startswith("postgres") else schema
        with database.writing() as session:
            _load(session.execute, BackupReader(file, IN_USE.name).rows(schema))
    return schema


def row_counts(url, schema):
    with closing(Database(url)) as database, database.reading() as session:
        count = sa.select(sa.func.count())
        return {name: session.execute(count.select_from(table)).scalar() for name, table in schema.tables.items()}


def prune(api):
    api.clock.advance(10)
    for job in (api.manager.history.prune, api.manager.loads.prune):
        job(threading.Event())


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


def test_first_release_s_ledger_is_upgraded_in_place_and_opens_whole(database_server, command, serve):
    schema = write_as_released(url := database_server.create())
    before = row_counts(url, schema)
    assert "scheduler db upgrade" in command("check", "--database", url)[1]

    assert "upgraded from schema 0001" in command("db", "upgrade", "--database", url)[1]

    # The two keys more are the sources of its two moves.
    assert row_counts(url, schema) | {"facts": 3} == before | {"decision_keys": before["decision_keys"] + 2}
    api = serve(url, IN_USE)
    totals = [api.get(f"/v1/{name}").json["total"] for name in ("hosts", "workloads", "recommendations", "history")]
    assert totals == [64, 474, 5, 40]
    sourced, with_agent = (api.get(f"/v1/hosts/{id}").json for id in ("sourced", "with-agent"))
    assert (sourced["enabled"], sourced["labels"]) == (False, {"rack": "r1", "owner": "ops"})
    assert (with_agent["enabled"], with_agent["held_cpus"], with_agent["agent"]["silent"]) == (False, 2, False)
    assert api.get("/v1/hosts/m1").json["load"]["cpus"]["used"] == 12

    api.put("/v1/hosts/with-agent/agent", {"cpus": 24, "memory_mib": 64 * GIB})
    report(api, "m1", {"t0": 8})
    prune(api)
    with_agent = api.get("/v1/hosts/with-agent").json
    assert (with_agent["cpus"], with_agent["enabled"], with_agent["held_cpus"]) == (24, False, 2)
    replays = {id: api.post(f"/v1/history/{id}/replay").json for id in api.ids("/v1/history")}
    assert [id for id, each in replays.items() if each["approximate"] or not each["same"]] == []
    assert [id for id in ("grow", "leave", "stretch") if replays[id]["result"] != replays[id]["original"]] == []
    for id in ("grow", "leave", "stretch"):
        assert api.post(f"/v1/placements/{id}/confirm").json["state"] == "confirmed"
    assert (api.get("/v1/workloads/t0").json["cpus"], api.get("/v1/workloads/t1").json["host"]) == (10, "m2")
    assert command("check", "--database", url)[0] == 0


@pytest.mark.parametrize("database_kind", ["sqlite"])
def test_move_and_resize_that_are_retried_across_the_upgrade_are_known_again(database_server, command, serve):
    command("db", "restore", IN_USE, "--database", url := database_server.create())
    api = serve(url, IN_USE)

    retries = api.place({"resize": "t0", "cpus": 10}, id="grow"), api.place({"move": "t1", "hosts": ["m2"]}, id="leave")

    assert [(each.status_code, hosts_of(each)) for each in retries] == [(200, ["m1"]), (200, ["m2"])]


@pytest.mark.parametrize("has_history", [True, False])
def test_first_release_s_placements_are_listed_by_kind_host_and_project(database_server, command, serve, has_history):
    write_as_released(url := database_server.create())
    with closing(Database(url)) as database, database.writing() as session:
        session.execute(sa.text(f"DELETE FROM decisions WHERE {not has_history}"))
    command("db", "upgrade", "--database", url)
    api = serve(url, IN_USE)

    assert api.ids("/v1/placements?kind=resize") == ["grow"]
    assert api.ids("/v1/placements?kind=move&host=m1&state=pending") == ["leave"]
    assert ("leave" in api.ids("/v1/history?host=m1")) == has_history
    projects = {each["id"]: each["projects"] for each in api.get("/v1/placements").json["items"]}
    owned = [each for each in api.get("/v1/workloads?limit=999").json["items"] if each["placement"] and each["project"]]
    assert owned
    assert all(each["project"] in projects[each["placement"]] for each in owned)


@pytest.mark.parametrize("database_kind", ["mariadb"])
def test_first_release_s_decisions_count_towards_the_bound_in_bytes(database_server, command, serve):
    write_as_released(url := database_server.create())
    command("db", "upgrade", "--database", url)
    api = serve(url, IN_USE, history={"max_mib": 0.1})

    prune(api)

    page = api.get("/v1/history").json
    assert 5 < page["total"] == len(page["items"]) < 40
    assert api.rows_in(tables.decisions) == page["total"]


@pytest.mark.parametrize("database_kind", ["sqlite"])
def test_key_that_signed_the_first_release_s_cookies_is_not_restored(database_server, command):
    url = database_server.create()

    command("db", "restore", IN_USE, "--database", url)

    with closing(Database(url)) as database, database.reading() as session:
        kept = session.execute(sa.select(tables.facts.c.id)).scalars().all()
    assert ("recent-demand" in kept, "console-key" in kept) == (True, False)


@pytest.mark.parametrize("database_kind", ["mariadb"])
def test_upgrade_that_is_cut_short_at_any_step_can_be_run_again(database_server, command):
    """MariaDB commits each change of schema by itself. Here every one is followed by a crash."""
    write_as_released(url := database_server.create())
    done = set()

    def die_once(connection, cursor, statement, *_):
        if statement.split()[0] in ("CREATE", "ALTER", "DROP") and statement not in done:
            done.add(statement)
            raise InterruptedError

    with closing(Database(url)) as database:
        sa.event.listen(database.engine, "after_cursor_execute", die_once)
        while True:
            with suppress(InterruptedError):
                prepare_schema(database, upgrade=True)
                break

    assert len(done) > 3
    assert command("check", "--database", url)[0] == 0
