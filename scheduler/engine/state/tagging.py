"""Which tags a request requires, excludes, prefers or avoids, and which resources carry them."""

from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from operator import attrgetter
from typing import Any, get_args

import numpy as np

from scheduler.engine import effort
from scheduler.engine.arrays import EVERY_HOST, Bools, Ints, Rows
from scheduler.engine.conditions.evaluation import holds
from scheduler.engine.conditions.scopes import BOOKED_FIELDS, read
from scheduler.engine.conditions.syntax import Node, Path, parse
from scheduler.engine.conditions.tables import Bound, Test, distinct_states, meeting, profiles_of
from scheduler.engine.fleet import Fleet
from scheduler.engine.state.table import Table
from scheduler.model.inventory.governance import Strategy, Tag, Taggable
from scheduler.model.placement.parts import Selector
from scheduler.model.record import Record

Variables = Mapping[str, Record]
"""The request's side of a condition: `workload`, plus `disk` or `nic` when choosing a storage or network."""

Carriers = Bools | Callable[[Rows], Bools]
"""Which resources carry a tag: an array, or a function of rows if that depends on the hosts' workloads."""

TAG_LISTS = ("require_tags", "exclude_tags", "prefer_tags", "avoid_tags", "allow_tags")

tags_of = attrgetter("tags")
zone_of = attrgetter("zone")


def strategies(fleet: Fleet, resource: Taggable, selector: Selector, request: Variables) -> list[tuple[str, Strategy]]:
    """An operator's rule for requests outranks the request, which outranks the tag's default."""
    stated: list[tuple[str, Strategy]] = [
        (tag, strategy) for strategy in get_args(Strategy) for tag in getattr(selector, f"{strategy}_tags")
    ]
    named = {tag for tag, _ in stated}.union(selector.allow_tags)
    for tag in fleet.derived(_tags_with_strategies, resource):
        rules = (rule for rule in reversed(tag.requests) if _holds_for(parse(rule.condition), request))
        if tag.requests and (imposed := next(rules, None)):
            stated = [each for each in stated if each[0] != tag.id] + [(tag.id, imposed.strategy)]
        elif tag.default_strategy and tag.id not in named:
            stated.append((tag.id, tag.default_strategy))
    return list(dict.fromkeys(stated))


def carriers(fleet: Fleet, resource: Taggable, tag_id: str, request: Variables, test: Test = holds) -> Carriers:
    """The resources that list the tag, and those on which its condition passes the test."""
    tag = fleet.tags.get(tag_id)
    if not tag or not tag.condition or tag.resource != resource:
        return fleet.derived(listing, resource, tag_id)
    known = fleet.derived(_known_carriers, resource, test)
    if (found := known.get(tag_id)) is not None:
        return found
    listed, (fixed, booked, of_request) = listing(fleet, resource, tag_id), _paths_of(tag.condition, resource)
    request_values = tuple((path, read(request[path[0]], path)) for path in of_request)
    if booked:
        meets = _meeting_now(fleet, parse(tag.condition), fixed, booked, request_values, test)
        return lambda rows: listed[rows] | meets(rows)
    found = listed | meeting(fleet.tables[f"{resource}s"], tag.condition, fixed, request_values, test)
    if not request_values:
        known[tag_id] = found
    return found


def others(carrying: Carriers) -> Carriers:
    if callable(carrying):
        return lambda rows: ~carrying(rows)
    return ~carrying


def listing(fleet: Fleet, resource: Taggable, tag: str) -> Bools:
    """The resources that list the tag, and for hosts those whose zone does."""
    table = fleet.tables[f"{resource}s"]
    listed = np.zeros(len(table), np.bool_)
    if tag in table.derived(_listed_tags):
        listed |= table.facet(tags_of).where(lambda tags: tag in tags)
    if resource == "host" and tag in fleet.zones.derived(_listed_tags):
        listed |= fleet.hosts.facet(zone_of).where(lambda zone: bool(zone) and tag in fleet.zones.need(zone).tags)
    return listed


def host_tags(fleet: Fleet) -> list[str]:
    """The tags that any host or zone lists, sorted."""
    return sorted(fleet.hosts.derived(_listed_tags) | fleet.zones.derived(_listed_tags))


def conditions_of(fleet: Fleet) -> list[str]:
    return [text for tag in fleet.tags for text in (tag.condition, *(each.condition for each in tag.requests)) if text]


def read_by_conditions(fleet: Fleet) -> set[str]:
    """The workload's fields that the condition of any tag reads."""
    paths = (node.value for text in conditions_of(fleet) for node in parse(text).paths())
    return {path[1] for path in paths if path[0] == "workload"}


def _tags_with_strategies(fleet: Fleet, resource: Taggable) -> list[Tag]:
    return [tag for tag in fleet.tags if tag.resource == resource and (tag.default_strategy or tag.requests)]


def _holds_for(condition: Node, request: Variables) -> bool:
    return holds(condition, {node.value: read(request[node.value[0]], node.value) for node in condition.paths()})


def _known_carriers(fleet: Fleet, resource: Taggable, test: Test) -> dict[str, Bools]:
    """A cache for conditional tags that read only inventory. There may be more of them than `derived` can hold."""
    return {}


def _listed_tags(table: Table[Any]) -> set[str]:
    return {tag for tags in table.facet(tags_of).values for tag in tags}


@lru_cache(maxsize=4096)
def _paths_of(condition: str, resource: Taggable) -> tuple[tuple[Path, ...], ...]:
    """The paths that the condition reads: of the resource's inventory, of its usage, and of the request."""
    paths = list(dict.fromkeys(node.value for node in parse(condition).paths()))
    booked = tuple(path for path in paths if path[0] == "host" and path[1] in BOOKED_FIELDS)
    fixed = tuple(path for path in paths if path[0] == resource and path not in booked)
    return fixed, booked, tuple(path for path in paths if path[0] != resource)


def _meeting_now(
    fleet: Fleet, condition: Node, fixed: tuple[Path, ...], booked: Sequence[Path], request_values: Bound, test: Test
) -> Callable[[Rows], Bools]:
    profiles = fleet.hosts.derived(profiles_of, fixed)
    readers = [BOOKED_FIELDS[path[1]] for path in booked]

    def meets_one(profile: int, *amounts: int) -> bool:
        values = dict([*zip(fixed, profiles.values[profile], strict=True), *request_values])
        values |= {path: amount / unit for path, amount, (_, unit) in zip(booked, amounts, readers, strict=True)}
        return test(condition, values)

    def states_of(rows: Rows) -> tuple[list[tuple[int, ...]], Ints]:
        return _states(
            *(column.tobytes() for column in [profiles.codes[rows], *(of(fleet, rows) for of, _ in readers)])
        )

    def meets(rows: Rows) -> Bools:
        states, state_of = states_of(rows)
        return np.array([meets_one(*state) for state in states], np.bool_)[state_of]

    # Every new ranking pays this, so it counts as search.
    effort.current().steps += 5 + len(states_of(EVERY_HOST)[0]) // 2
    effort.prepare(0)
    return meets


@lru_cache(maxsize=8)
def _states(*columns: bytes) -> tuple[list[tuple[int, ...]], Ints]:
    """The distinct combinations, and each row's. Remembered, since many tags read the same fields."""
    arrays = [np.frombuffer(column, np.int64) for column in columns]
    firsts, state_of = distinct_states(arrays)
    return list(zip(*(array[firsts].tolist() for array in arrays), strict=True)), state_of
