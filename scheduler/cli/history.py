"""`scheduler history`, `explain` and `replay`."""

from typing import Any, cast, get_args

import click

from scheduler.cli.display import changes_text, first_few, parts_of, state_text, to_the_second
from scheduler.cli.mistaken_ids import advice_on_id
from scheduler.cli.options import limit_option, offset_option, with_client
from scheduler.cli.output import print_json, print_lines, print_table
from scheduler.cli.pages import print_page, read_pages
from scheduler.cli.parsers import parse_last_moment, parse_moment
from scheduler.client import Assignment, Client, Decision, HistoryItem, Verdict
from scheduler.model.placement.decision import Outcome
from scheduler.model.values.units import format_mib


@click.command()
@click.option("--since", type=parse_moment, metavar="WHEN", help="An age such as 2h, or a time (UTC by default).")
@click.option(
    "--until", type=parse_last_moment, metavar="WHEN", help="An age, or the last day, minute or second to include."
)
@click.option("--outcome", type=click.Choice(get_args(Outcome)), help="Only those with this outcome.")
@click.option("--dry-run/--no-dry-run", default=None, help="Only dry runs, or none of them.")
@click.option("--project", metavar="NAME", help="Requests with a workload of this project.")
@click.option("--host", metavar="ID", help="Decisions that chose this host, or changed a workload on it.")
@click.option("--workload", metavar="ID", help="Decisions about this workload.")
@click.option("--name", metavar="NAME", help="Decisions about a workload of this name, such as a pod's.")
@click.option("--request-id", metavar="ID", help="Decisions made for the call with this X-Request-Id.")
@limit_option(default=20, show_default=True, help="At most N.")
@offset_option(help="Skip the newest N.")
@with_client
def history(client: Client, as_json: bool, **query: Any) -> None:
    """List decisions, newest first."""
    print_page(read_pages(client.history, **query), "decisions", _record, ("PLACED", "CPUS", "MEMORY"), as_json)


def _record(item: HistoryItem) -> dict[str, object]:
    hosts = first_few(item["hosts"])
    return {
        "ID": item["id"],
        "NAME": item["name"] or first_few(item["names"]),
        "TIME": to_the_second(item["at"]),
        "OUTCOME": item["outcome"] + (" (dry)" if item["dry_run"] else ""),
        "PLACED": f"{item['placed']}/{item['requested']}",
        "CPUS": item["cpus"] or None,
        "MEMORY": format_mib(item["memory_mib"]) if item["memory_mib"] else None,
        "HOSTS OR RULE": "; ".join(filter(None, [hosts, item["rule"]])),
        "STATE": _state(item),
        "CHANGES": changes_text(item["changes"]),
    }


def _state(item: HistoryItem) -> str | None:
    state, until = item["state"], item["expires_at"]
    return f"{state} until {to_the_second(until)}" if until and state in ("queued", "pending") else state


@click.command()
@click.argument("id")
@click.option("--host", metavar="HOST", help="Say why the host with this id or name was not chosen.")
@click.option("--workload", metavar="WORKLOAD", help="An id or a name; by default the refused one, or the first.")
@with_client
def explain(client: Client, id: str, host: str | None, workload: str | None, as_json: bool) -> None:
    """Say why a request was placed where it was, is waiting, or was refused. For a pod, ID may be NAMESPACE/NAME."""
    answer: Decision | Verdict
    with advice_on_id(client, id):
        if "/" in id and (host, workload) != (None, None):
            id = client.explain(id)["id"]
        if host is not None:
            answer = client.explain_host(id, host, workload=workload)
        elif workload is not None:
            answer = _explain_workload(client, id, workload)
        else:
            answer = client.explain(id)
    if as_json:
        print_json(answer)
        return
    print_lines(*answer["explanation"])
    if "state" in answer and (decision := cast(Decision, answer))["state"]:
        print_lines("", state_text(decision["id"], str(decision["state"]), decision["expires_at"]))


def _explain_workload(client: Client, id: str, workload: str) -> Decision | Verdict:
    """The verdict on the workload's host or, if it was refused, on the host that came nearest."""
    decision = client.explain(id)
    result = decision["result"]
    hosts = [each["host"] for each in result["workloads"] if each["id"] == workload]
    hosts += [each["host"] for each in (*result.get("near_misses", ()), *result["workloads"])]
    return client.explain_host(id, hosts[0], workload=workload) if hosts else decision


@click.command()
@click.argument("id")
@click.option("--policy", metavar="NAME", help="Any that `place` takes; by default the decision's own weights.")
@with_client
def replay(client: Client, id: str, policy: str | None, as_json: bool) -> None:
    """Decide a past request again, on the fleet as it then was.

    Nothing is reserved or recorded.
    """
    with advice_on_id(client, id):
        again = client.replay(id, policy=policy)
    if as_json:
        print_json(again)
        return
    print_lines(f"Under {again['policy']}, the result is {'the same' if again['same'] else 'different'}.")
    then = {each["id"]: _place(each) for each in again["original"]["workloads"]}
    now = {each["id"]: _place(each) for each in again["result"]["workloads"]}
    if then or now:
        print_table(("WORKLOAD", "THEN", "REPLAYED"), [(id, then.get(id), now.get(id)) for id in then | now])
    print_lines("", *again["explanation"])


def _place(assignment: Assignment) -> str:
    parts = parts_of(assignment)
    standby = parts.pop("STANDBY")
    details = "; ".join(filter(None, [*parts.values(), standby and f"standby on {standby}"]))
    return f"{assignment['host']} ({details})" if details else assignment["host"]
