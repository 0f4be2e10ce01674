"""What the engine decided, and why."""

from collections.abc import Mapping
from typing import Annotated, Literal

from scheduler.model.fields import Spec
from scheduler.model.inventory.numa import Pin
from scheduler.model.load import Measurement
from scheduler.model.placement.parts import DeviceUse, DiskUse, NicUse, Volume
from scheduler.model.placement.shortfall import NearMiss, Reason, Shortfall
from scheduler.model.record import Record

Weights = Mapping[str, float]
"""A policy: how much each score counts, by name."""

Outcome = Literal["placed", "partial", "refused", "queued"]


class Assignment(Record, frozen=True, kw_only=True):
    id: str
    host: str
    devices: tuple[DeviceUse, ...] = ()
    disks: Annotated[tuple[DiskUse, ...], Spec("In request order.")] = ()
    nics: Annotated[tuple[NicUse, ...], Spec("In request order.")] = ()
    volumes: tuple[Volume, ...] = ()
    numa: Annotated[tuple[Pin, ...], Spec("With `numa_policy`.")] = ()
    standby_host: str | None = None
    standby_numa: tuple[Pin, ...] = ()
    standby_devices: tuple[DeviceUse, ...] = ()
    standby_volumes: tuple[Volume, ...] = ()
    standby_disks: tuple[DiskUse, ...] = ()

    def chosen_host(self, *, for_standby: bool) -> str:
        """The host that the search chose. Where only the standby moves, the workload's own host was given."""
        return self.standby_host if for_standby and self.standby_host else self.host


class ScoredHost(Record, frozen=True, kw_only=True):
    host: str
    score: Annotated[float, Spec("The weighted mean of the parts.")]
    parts: Annotated[dict[str, float], Spec("Each score, from 0 to 1.")]
    load: Measurement | None = None


class Choice(Record, frozen=True, kw_only=True):
    """How one workload's host won."""

    workload: str
    candidates: Annotated[int, Spec("The hosts that fitted.")]
    weights: Annotated[dict[str, float], Spec("Of the scores that applied.")]
    winner: ScoredHost
    runners_up: tuple[ScoredHost, ...]
    notes: Annotated[
        tuple[str, ...], Spec("The conditions that ruled hosts out because they could not be evaluated.")
    ] = ()


class Refusal(Record, frozen=True, kw_only=True):
    """Why a workload found no host. Those of the same kind that follow it have the same cause."""

    workload: Annotated[str, Spec("The first workload that found no host.")]
    fits: Annotated[int, Spec("How many of the workloads could be placed.")]
    reasons: Annotated[tuple[Reason, ...], Spec("The rule that came nearest to a fit first.")]
    near_misses: tuple[NearMiss, ...]
    notes: Annotated[
        tuple[str, ...], Spec("What turned hosts away that the request does not show, such as a setting.")
    ] = ()
    search_exhausted: Annotated[bool, Spec("The search stopped at its bound, so a fit may exist.")] = False


class Decision(Record, frozen=True, kw_only=True):
    workloads: tuple[Assignment, ...] = ()
    unplaced: tuple[str, ...] = ()
    choices: Annotated[tuple[Choice, ...], Spec("How the first few workloads' hosts won.")] = ()
    refusal: Refusal | None = None
    other_refusals: Annotated[
        tuple[Refusal, ...], Spec("With `best_effort`, for the next few kinds of workload that found no host.")
    ] = ()
    repacked: Annotated[bool, Spec("The policy's order left a workload out, and tight packing fitted all.")] = False
    rearranged: Annotated[bool, Spec("A search chose the hosts for the request as a whole, and not by score.")] = False
    superseded: Annotated[
        tuple[Assignment, ...], Spec("First choices whose capacity other writes took before the commit.")
    ] = ()
    queued: Annotated[bool, Spec("It did not fit, and was put in the queue.")] = False

    def first_choices(self) -> dict[str, Assignment]:
        """By workload. These follow from the fleet at the decision's position, so a replay makes them again."""
        return {each.id: each for each in (*self.workloads, *self.superseded)}

    @property
    def outcome(self) -> Outcome:
        if not self.workloads:
            return "queued" if self.queued else "refused"
        return "partial" if self.unplaced else "placed"


class Stage(Record, frozen=True, kw_only=True):
    rule: str
    is_shortage: Annotated[bool, Spec("The hosts lacked capacity. Otherwise they were of the wrong kind.")]
    removed: Annotated[int, Spec("The hosts that no earlier stage had removed.")]


class Funnel(Record, frozen=True, kw_only=True):
    """The hosts that there were, and those that each rule in turn removed."""

    hosts: Annotated[int, Spec("The size of the fleet.")]
    stages: tuple[Stage, ...]


class Verdict(Record, frozen=True, kw_only=True):
    """One host's result for one workload: its shortfalls, or its score."""

    workload: str
    host: str
    shortfalls: tuple[Shortfall, ...]
    scored: ScoredHost | None
    choice: Choice | None
    funnel: Funnel
    placed_before: Annotated[int, Spec("The request's own workloads that went first. They count as pending.")] = 0
    approximate: Annotated[bool, Spec("Load reports that the decision saw have been pruned.")] = False
