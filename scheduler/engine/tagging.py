"""Which tags a request has an opinion of, and which resources carry them."""

from collections.abc import Callable, Mapping, Sequence
from operator import attrgetter
from typing import Any, get_args

import numpy as np

from scheduler.engine.arrays import Bools, Ints, Rows
from scheduler.engine.conditions.evaluation import Values, holds
from scheduler.engine.conditions.scopes import BOOKED_FIELDS, read, read_all
from scheduler.engine.conditions.syntax import Node, Path, parse
from scheduler.engine.fleet import Fleet
from scheduler.model.governance import Strategy, Tag, Taggable
from scheduler.model.parts import Selector
from scheduler.model.record import Record

Asker = Mapping[str, Record]
"""The request's side of a condition: `workload`, and `disk` or `nic` where one is choosing."""

Carriers = Bools | Callable[[Rows], Bools]
"""A function where it depends on what is booked on the hosts."""

Test = Callable[[Node, Values], bool]

tags_of = attrgetter("tags")
zone_of = attrgetter("zone")
_Bound = tuple[tuple[Path, Any], ...]


def strategies(fleet: Fleet, resource: Taggable, selector: Selector, asker: Asker) -> list[tuple[str, Strategy]]:
    """An operator's rule for requests outranks the request, which outranks the tag's default."""
    stated: list[tuple[str, Strategy]] = [
        (tag, strategy) for strategy in get_args(Strategy) for tag in getattr(selector, f"{strategy}_tags")
    ]
    named = {tag for tag, _ in stated}.union(selector.allow_tags)
    for tag in fleet.derived(_opinionated_tags, resource):
        rules = (rule for rule in reversed(tag.requests) if _holds_for(parse(rule.condition), asker))
        if imposed := next(rules, None):
            stated = [each for each in stated if each[0] != tag.id] + [(tag.id, imposed.strategy)]
        elif tag.default_strategy and tag.id not in named:
            stated.append((tag.id, tag.default_strategy))
    return list(dict.fromkeys(stated))


def carriers(fleet: Fleet, resource: Taggable, tag_id: str, asker: Asker, test: Test = holds) -> Carriers:
    """The resources that list the tag, and those on which its condition passes the test."""
    listed = fleet.derived(listing, resource, tag_id)
    tag = fleet.tags.get(tag_id)
    if not tag or not tag.condition or tag.resource != resource:
        return listed
    condition = parse(tag.condition)
    paths = list(dict.fromkeys(node.value for node in condition.paths()))
    asked = tuple((path, read(asker[path[0]], path)) for path in paths if path[0] != resource)
    booked = [path for path in paths if path[0] == "host" and path[1] in BOOKED_FIELDS]
    fixed = tuple(path for path in paths if path[0] == resource and path not in booked)
    if not booked:
        return listed | fleet.derived(_meeting, resource, tag.condition, fixed, asked, test)
    meets = _meeting_now(fleet, condition, fixed, booked, asked, test)
    return lambda rows: listed[rows] | meets(rows)


def others(carrying: Carriers) -> Carriers:
    if callable(carrying):
        return lambda rows: ~carrying(rows)
    return ~carrying


def listing(fleet: Fleet, resource: Taggable, tag: str) -> Bools:
    """The resources that list the tag, and for hosts those whose zone does."""
    listed = fleet.tables[f"{resource}s"].facet(tags_of).where(lambda tags: tag in tags)
    if resource == "host":
        listed |= fleet.hosts.facet(zone_of).where(lambda zone: bool(zone) and tag in fleet.zones.need(zone).tags)
    return listed


def conditions_of(fleet: Fleet) -> list[str]:
    return [text for tag in fleet.tags for text in (tag.condition, *(each.condition for each in tag.requests)) if text]


def reads_names(fleet: Fleet) -> bool:
    """Unless a condition reads it, a workload's name can stay out of its shape."""
    return any(node.value == ("workload", "name") for text in conditions_of(fleet) for node in parse(text).paths())


def _opinionated_tags(fleet: Fleet, resource: Taggable) -> list[Tag]:
    return [tag for tag in fleet.tags if tag.resource == resource and (tag.default_strategy or tag.requests)]


def _holds_for(condition: Node, asker: Asker) -> bool:
    return holds(condition, {node.value: read(asker[node.value[0]], node.value) for node in condition.paths()})


def _meeting(fleet: Fleet, resource: Taggable, text: str, paths: tuple[Path, ...], asked: _Bound, test: Test) -> Bools:
    profiles = fleet.tables[f"{resource}s"].facet(read_all, paths)
    return profiles.where(lambda values: test(parse(text), dict([*zip(paths, values, strict=True), *asked])))


def _meeting_now(
    fleet: Fleet, condition: Node, fixed: tuple[Path, ...], booked: Sequence[Path], asked: _Bound, test: Test
) -> Callable[[Rows], Bools]:
    profiles = fleet.hosts.facet(read_all, fixed)
    readers = [BOOKED_FIELDS[path[1]] for path in booked]

    def meets_one(profile: int, *amounts: int) -> bool:
        values = dict([*zip(fixed, profiles.values[profile], strict=True), *asked])
        values |= {path: amount / unit for path, amount, (_, unit) in zip(booked, amounts, readers, strict=True)}
        return test(condition, values)

    def meets(rows: Rows) -> Bools:
        columns = [profiles.codes[rows], *(reader(fleet, rows) for reader, _ in readers)]
        firsts, state_of = _distinct_states(columns)
        states = zip(*(column[firsts].tolist() for column in columns), strict=True)
        return np.array([meets_one(*state) for state in states], np.bool_)[state_of]

    return meets


def _distinct_states(columns: Sequence[Ints]) -> tuple[Ints, Ints]:
    """A row for each distinct combination of values, and for each row the number of its combination."""
    firsts = state_of = np.zeros(len(columns[0]), np.int64)
    for column in columns if len(state_of) > 1 else ():
        values, ranks = np.unique(column, return_inverse=True)
        _, firsts, state_of = np.unique(state_of * len(values) + ranks, return_index=True, return_inverse=True)
    return firsts, state_of
