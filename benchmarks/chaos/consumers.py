"""Consumers that keep a copy of the ledger from its events, and the verdict on that copy."""

import itertools
import time
from collections import Counter
from typing import NamedTuple

import msgspec
import urllib3

from benchmarks.chaos.clients import AUTHORIZATION, TIMEOUT_SECONDS, AbortedError
from benchmarks.chaos.verdict import Violation
from scheduler.model.placement.workload import Workload
from scheduler.model.record import as_document
from tests.support.events import rebuilt, without_empty

# No one listing has both the pending workloads and the other collections, so each has its consumer.
LISTINGS = {
    "/v1/workloads?limit=10000": ("workload", "placement"),
    "/v1/inventory": ("zone", "tag", "storage", "network", "group", "quota", "host", "source"),
}
# Some are small, so that pages often end within a row of the log.
_PAGE_SIZES = (1000, 50, 7, 1000)


class Stretch(NamedTuple):
    """The events that followed a listing, until a 410 or the end of the run."""

    listed: dict
    """By noun and id. The first stretch starts from nothing."""
    events: list
    began: float = 0


class Consumer:
    """Asks the next replica at every call."""

    def __init__(self, wire, replicas, listing):
        self.stretches = [Stretch({}, [])]
        self._wire = wire
        self._replicas = itertools.cycle(replicas)
        self._listing = listing
        self._page_sizes = itertools.cycle(_PAGE_SIZES)
        self._cursor = None
        self._http = urllib3.PoolManager(retries=False, timeout=TIMEOUT_SECONDS, headers=AUTHORIZATION)

    def run(self):
        while not self._wire.finishing.is_set():
            self._read(wait_seconds=TIMEOUT_SECONDS / 4)

    def finish(self):
        """Once the ledger is at rest: reads the remaining events, and returns what the ledger lists."""
        while self._read():
            pass
        return self._list()[0]

    def _read(self, **query):
        """Returns whether there may be more."""
        query |= {"kind": ",".join(LISTINGS[self._listing]), "limit": next(self._page_sizes)}
        reply = self._get("/v1/events", query | ({"after": self._cursor} if self._cursor else {}))
        if reply.status == 410:
            began = time.time()
            listed, self._cursor = self._list()
            self.stretches.append(Stretch(listed, [], began))
            return True
        page = reply.json()
        self.stretches[-1].events.extend(page["items"])
        self._cursor = page["cursor"]
        return page["has_more"]

    def _list(self):
        reply, nouns = self._get(self._listing), LISTINGS[self._listing]
        document = reply.json()
        lists = {"workloads": map(_with_defaults, document["items"])} if "items" in document else document
        objects = {(noun, each["id"]): without_empty(each) for noun in nouns for each in lists.get(f"{noun}s", ())}
        return objects, reply.headers["X-Event-Cursor"]

    def _get(self, path, query=None):
        while not self._wire.aborted.is_set():
            if url := next(self._replicas).url:
                try:
                    reply = self._http.request("GET", url + path, fields=query)
                except urllib3.exceptions.HTTPError:
                    pass
                else:
                    if reply.status in (200, 410):
                        return reply
                    if reply.status != 503:
                        raise RuntimeError(f"GET {path}: {reply.status} {reply.data.decode()}")
            time.sleep(0.02)
        raise AbortedError


def _with_defaults(workload):
    """The list leaves out the defaults within a workload's parts, and events spell them out."""
    return workload | msgspec.json.decode(msgspec.json.encode(as_document(msgspec.convert(workload, Workload))))


def judge(stretches, ledger, forks):
    """`ledger` is what was listed at the end."""
    return [Violation("events", detail) for detail in _faults(stretches, ledger, forks)]


def _faults(stretches, ledger, forks):
    for earlier, later in itertools.pairwise(stretches):
        if not any(earlier.began < fork.ended and fork.began < later.began for fork in forks):
            yield f"a cursor expired at {later.began:.3f}, though the database had lost nothing"
    events = [event for stretch in stretches for event in stretch.events]
    seen = Counter(event["cursor"] for event in events)
    yield from (f"{cursor} was seen {count} times" for cursor, count in seen.items() if count > 1)
    yield from (f"{event['kind']} {event['id']} has no cause" for event in events if not event["cause"])
    for stretch in stretches:
        try:
            copy = rebuilt(stretch.events, stretch.listed | _overdue(stretch))
        except AssertionError as error:
            yield f"an event does not follow from those before it: {error}"
            continue
        for key in sorted(copy.keys() | ledger.keys()) if stretch is stretches[-1] else ():
            if copy.get(key) != ledger.get(key):
                yield f"events leave {' '.join(key)} as {copy.get(key)}, and the ledger has {ledger.get(key)}"


def _overdue(stretch):
    """A listing leaves out reservations that are overdue, though their expiry is not logged yet. Events show them."""
    firsts = {event["id"]: event for event in reversed(stretch.events) if event["kind"].startswith("workload.")}
    found = {}
    for id, event in firsts.items() if stretch.began else ():
        before = (event["object"] or {}) | {name: change["before"] for name, change in event["changes"].items()}
        listed, before = stretch.listed.get(("workload", id)), without_empty(before) or {}
        lapsed = None if before.get("state") == "pending" else without_empty(before | {"change": None})
        if before and listed == lapsed:
            found["workload", id] = before
    return found
