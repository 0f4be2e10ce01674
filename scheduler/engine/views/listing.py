"""Chooses and orders hosts for a list."""

import re
from collections import defaultdict
from collections.abc import Sequence
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from scheduler.engine.arrays import EVERY_HOST, Bools, Ints
from scheduler.engine.fleet import Fleet
from scheduler.engine.rules.baremetal import is_bare_metal
from scheduler.engine.rules.identity import type_of
from scheduler.engine.rules.selectors import label_matches
from scheduler.engine.rules.status import open_hosts
from scheduler.engine.state.pools import NETWORKS, STORAGES
from scheduler.engine.state.resources import CPUS, MEMORY
from scheduler.engine.state.table import Table
from scheduler.engine.state.tagging import host_tags, listing, zone_of
from scheduler.engine.views.overview import fullness
from scheduler.engine.views.usage import available_hosts, free_to_any, overcommitted_hosts
from scheduler.model.errors import InvalidError
from scheduler.model.inventory.objects import Host, HostFilter, HostOrder, Zone
from scheduler.model.values.suggestions import nearest

_FREE = {"free_cpus": CPUS, "free_memory": MEMORY}
_names_of = attrgetter("id", "name")
_PART_OF_MODEL = re.compile(r"[^\W_]+")


class FilterChoices(NamedTuple):
    tags: Sequence[str]
    device_models: Sequence[str]


def select_hosts(fleet: Fleet, wanted: HostFilter, *, bare_metal_last: bool = False) -> Ints:
    """Rows, in order of id."""
    hosts = fleet.hosts
    chosen = np.ones(len(hosts), np.bool_)
    if wanted.types:
        chosen &= hosts.facet(type_of).where(lambda type: type in wanted.types)
    if wanted.zone:
        chosen &= hosts.facet(zone_of).where(lambda zone: zone == wanted.zone)
    if wanted.available is not None:
        chosen &= available_hosts(fleet) == wanted.available
    if wanted.closed is not None:
        chosen &= open_hosts(fleet) != wanted.closed
    if wanted.overcommitted is not None:
        chosen &= overcommitted_hosts(fleet) == wanted.overcommitted
    if wanted.tag:
        chosen &= listing(fleet, "host", wanted.tag)
    if wanted.device_model:
        chosen &= _with_model(fleet, wanted.device_model)
    for word in wanted.search.casefold().split():
        chosen &= _matching(fleet, word)
    if wanted.storage:
        chosen &= hosts.facet(STORAGES.listed_by).where(lambda ids: wanted.storage in ids)
    if wanted.network:
        chosen &= hosts.facet(NETWORKS.listed_by).where(lambda ids: wanted.network in ids)
    for match in label_matches(fleet, "host", wanted.labels, {}):
        chosen &= match.at(EVERY_HOST)
    if names := set(wanted.names):
        chosen &= np.array([not names.isdisjoint(_names_of(host)) for host in hosts], np.bool_)
    rows = np.flatnonzero(chosen)
    return rows[hosts.column(is_bare_metal)[rows].argsort(kind="stable")] if bare_metal_last else rows


def ordered(fleet: Fleet, rows: Ints, order: HostOrder) -> Ints:
    """The rows as they are, or else in descending order of the figure that a host's `usage` shows."""
    if order == "id":
        return rows
    amounts = fullness(fleet, "booked") if order == "fullness" else free_to_any(fleet, _FREE[order])
    return rows[np.argsort(-np.nan_to_num(amounts[rows]), kind="stable")]


def filter_choices(fleet: Fleet) -> FilterChoices:
    models = {kind.model for kind in fleet.devices.kinds.values if kind.model}
    return FilterChoices(host_tags(fleet), sorted(models))


def check_device_model(fleet: Fleet, model: str | None) -> None:
    """Refuse a model that no device has, because an empty list would hide the misspelling."""
    if model and not _with_model(fleet, model).any():
        near = nearest(model, known := {each.casefold(): each for each in filter_choices(fleet).device_models})
        advice = f"; did you mean {known[near]!r}?" if near else ""
        raise InvalidError({"device_model": f"no device has the model {model!r}{advice}"})


def _with_model(fleet: Fleet, model: str) -> Bools:
    devices = fleet.devices
    return devices.members.any_per_owner(
        devices.kinds.where(lambda kind: (kind.model or "").casefold() == model.casefold())
    )


def _matching(fleet: Fleet, word: str) -> Bools:
    """A word that is a property of some host matches only in full, so that `ssd` does not find the tag `no-ssd`."""
    hosts = fleet.hosts
    zones = {zone.id for zone in fleet.zones if word in _properties(zone, zone.id, zone.name)}
    found = hosts.facet(zone_of).where(zones.__contains__)
    found[hosts.derived(_rows_by_property).get(word, [])] = True
    names = hosts.derived(_folded_names)
    if found.any():
        return found | np.array([word in each for each in names], np.bool_)
    return np.array([word in id or word in name for id, name in names], np.bool_)


def _properties(item: Host | Zone, *others: str | None) -> set[str]:
    labels = (each for key, value in item.labels.items() for each in (f"{key}={value}", value))
    return {each.casefold() for each in (*item.tags, *labels, *others) if each}


def _rows_by_property(hosts: Table[Host]) -> dict[str, list[int]]:
    """Each part of a model counts too, so that `a100` finds `NVIDIA-A100-SXM4`."""
    rows = defaultdict[str, list[int]](list)
    for row, host in enumerate(hosts):
        models = {device.model for device in host.devices if device.model}
        for word in _properties(host, host.arch, *models, *_PART_OF_MODEL.findall(" ".join(models))):
            rows[word].append(row)
    return rows


def _folded_names(hosts: Table[Host]) -> list[tuple[str, str]]:
    return [(host.id.casefold(), (host.name or "").casefold()) for host in hosts]
