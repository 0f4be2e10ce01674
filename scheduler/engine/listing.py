"""Chooses and orders hosts for a list."""

from operator import attrgetter

import numpy as np

from scheduler.engine.arrays import Ints
from scheduler.engine.fleet import Fleet
from scheduler.engine.pools import NETWORKS, STORAGES
from scheduler.engine.rules.baremetal import is_bare_metal
from scheduler.engine.rules.identity import type_of
from scheduler.engine.tagging import listing, zone_of
from scheduler.engine.usage import available_hosts, overcommitted_hosts
from scheduler.model.inventory import HostFilter

_names_of = attrgetter("id", "name")


def select_hosts(fleet: Fleet, wanted: HostFilter, *, bare_metal_last: bool) -> Ints:
    """Rows, in order of id."""
    hosts = fleet.hosts
    chosen = np.ones(len(hosts), np.bool_)
    if wanted.types:
        chosen &= hosts.facet(type_of).where(lambda type: type in wanted.types)
    if wanted.zone:
        chosen &= hosts.facet(zone_of).where(lambda zone: zone == wanted.zone)
    if wanted.available is not None:
        chosen &= available_hosts(fleet) == wanted.available
    if wanted.overcommitted is not None:
        chosen &= overcommitted_hosts(fleet) == wanted.overcommitted
    if wanted.tag:
        chosen &= listing(fleet, "host", wanted.tag)
    if wanted.storage:
        chosen &= hosts.facet(STORAGES.listed_by).where(lambda ids: wanted.storage in ids)
    if wanted.network:
        chosen &= hosts.facet(NETWORKS.listed_by).where(lambda ids: wanted.network in ids)
    if names := set(wanted.names):
        chosen &= np.array([not names.isdisjoint(_names_of(host)) for host in hosts], np.bool_)
    rows = np.flatnonzero(chosen)
    return rows[hosts.column(is_bare_metal)[rows].argsort(kind="stable")] if bare_metal_last else rows
