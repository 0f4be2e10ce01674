"""Keeps the histories of use, and this process's copy of the recommendations that follow from them."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import Literal, NamedTuple

from scheduler.config.settings import UsageSettings, WebhookSettings
from scheduler.ledger.writer import Writer
from scheduler.model.errors import InvalidError, NotFoundError, UnavailableError
from scheduler.model.page import Page, Window
from scheduler.model.usage import (
    BYTES_PER_MIB,
    PUSHED,
    Census,
    Histograms,
    Profile,
    Recommendation,
    Sample,
    UsageFilter,
    UsageKey,
)
from scheduler.model.values import limits
from scheduler.store.database import Database
from scheduler.store.queries import usage
from scheduler.store.transaction import Stamp, Transaction, read
from scheduler.telemetry import usage_writes
from scheduler.telemetry.advice.observations import Observations
from scheduler.telemetry.advice.reclaim import Reclaimable, reclaimable
from scheduler.telemetry.advice.recommendation import raised_for_trouble
from scheduler.throttle import StoppingError, Throttle

Order = Literal["name", "cpus", "memory"]

# Long enough for a sender that reports once a day.
_PUSHED_CENSUS_MS = 25 * 3_600_000


class Receipt(NamedTuple):
    accepted: int
    too_old: int
    evicted: int


class Advice(NamedTuple):
    profile: Profile
    advised: Recommendation
    copies: int
    """Those that are known to run now."""
    reclaimable: Reclaimable


class UsageManager:
    def __init__(self, database: Database, writer: Writer, settings: UsageSettings, webhooks: WebhookSettings) -> None:
        self.settings = settings
        self._database = database
        self._writer = writer
        self._webhooks = webhooks
        self._catching_up = threading.Lock()
        self._profiles: dict[str, Profile] = {}
        """Replaced and never changed, so that it is read without a lock."""
        self._stamp = Stamp()

    def recommendation(self, key: UsageKey) -> Recommendation | None:
        """From memory, with no I/O. It is already the larger of what measured and ordinary pods used."""
        profile = self._profiles.get(usage.id_of(key))
        return profile.recommendation if profile else None

    def refresh(self) -> None:
        """If the ledger is unavailable, the old recommendations stay."""
        self._catch_up()

    def record(self, samples: Sequence[Sample]) -> Receipt:
        """All or nothing."""
        with read(self._database) as transaction:
            now_ms = transaction.now_ms
        observations, too_old = Observations(self.settings, now_ms), 0
        for index, sample in enumerate(samples):
            at_ms = now_ms if sample.at_ms is None else sample.at_ms
            if at_ms > now_ms + limits.CLOCK_SKEW_SECONDS * 1000:
                raise InvalidError({f"samples[{index}].at": "must not be in the future"})
            too_old += at_ms < now_ms - self.settings.max_age_ms
            _observe(observations, sample, min(at_ms, now_ms))
        additions = observations.by_key
        evicted = self._writer.run(lambda uow: usage_writes.add(uow.transaction, additions, PUSHED, self.settings))
        # The samples are committed. A caller that heard of a failure now would send them again.
        with suppress(UnavailableError):
            self.refresh()
        return Receipt(len(samples) - too_old, too_old, evicted)

    def list_advice(self, wanted: UsageFilter, window: Window, order: Order) -> tuple[Page[Advice], Reclaimable]:
        """With the sum over all pages."""
        profiles, now_ms = self._catch_up()
        found = [
            self._advice(profile, now_ms)
            for profile in profiles.values()
            if all(name in (None, own) for name, own in zip(wanted, profile.key, strict=True))
        ]
        found.sort(key=lambda each: each.profile.key)
        if order != "name":
            found.sort(key=lambda each: -each.reclaimable[order == "memory"])
        total = Reclaimable(*map(sum, zip(*(each.reclaimable for each in found), strict=True)))
        return Page(found[window.span], len(found)), total

    @property
    def buffer_percent(self) -> float:
        return self._webhooks.buffer_percent

    def get(self, key: UsageKey) -> tuple[Advice, Histograms]:
        id = usage.id_of(key)
        with read(self._database) as transaction:
            history = usage.histories(transaction, [id]).get(id)
        if not history:
            raise NotFoundError("history of use for", "/".join(key))
        return self._advice(history.profile, transaction.now_ms), history.totals

    def age(self, stopping: threading.Event) -> None:
        throttle = Throttle(stopping)
        with suppress(StoppingError):
            while self._is_ageing_due():
                with throttle.step():
                    self._writer.run(lambda uow: usage_writes.age(uow.transaction, self.settings))
                self.refresh()

    def _is_ageing_due(self) -> bool:
        with read(self._database) as transaction:
            return usage_writes.is_ageing_due(transaction, self.settings)

    def _advice(self, profile: Profile, now_ms: int) -> Advice:
        copies = profile.census.copies if profile.census and now_ms <= profile.census.trusted_until_ms else ()
        advised = raised_for_trouble(profile.recommendation, self._webhooks.escalation_factor)
        room = reclaimable(copies, advised, self.buffer_percent)
        return Advice(profile, advised, sum(each.count for each in copies), room)

    def _catch_up(self) -> tuple[dict[str, Profile], int]:
        """Every profile, with each write that was answered before now; and the ledger's time."""
        # Wait for a connection before taking the lock. The first query fixes the revision, so it runs under the lock.
        with self._database.reading() as session, self._catching_up:
            transaction, profiles, since = Transaction(session), self._profiles, self._stamp.revision
            if not transaction.continues(self._stamp):
                profiles, since = {}, 0
            if transaction.revision > since:
                if changed := usage.profiles_since(transaction, since):
                    profiles = profiles | changed
                if since and (survivors := usage.survivors_since(transaction, since)) is not None:
                    profiles = {id: profile for id, profile in profiles.items() if id in survivors}
            self._profiles, self._stamp = profiles, transaction.stamp
            return profiles, transaction.now_ms


def _observe(observations: Observations, sample: Sample, at_ms: int) -> None:
    key = sample.key
    if sample.cpus is not None:
        observations.add_use(key, "cpu", [(at_ms, sample.cpus)], measured=sample.measured)
    if sample.memory_mib is not None:
        observations.add_use(key, "memory", [(at_ms, sample.memory_mib * BYTES_PER_MIB)], measured=sample.measured)
    observations.add_oom_kills(key, [(at_ms, sample.oom_killed)])
    observations.add_oom_limits(key, [(at_ms, sample.limit_memory_mib * BYTES_PER_MIB)] if sample.oom_killed else [])
    observations.add_throttling(key, [(at_ms, sample.throttled_share)])
    if sample.copies:
        census = Census(at_ms=at_ms, trusted_until_ms=at_ms + _PUSHED_CENSUS_MS, copies=(sample.copies,))
        observations.add_census(key, census)
