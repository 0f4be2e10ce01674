"""The types of past decisions, their explanations and their replays."""

from typing import Any, Literal, NotRequired, TypedDict

from scheduler.client.hosts import Measurement
from scheduler.client.placements import Assignment, Shortfall, Why

Outcome = Literal["placed", "partial", "refused"]


class ScoredHost(TypedDict):
    load: NotRequired[Measurement]
    host: str
    score: float
    parts: dict[str, float]


class Choice(TypedDict):
    workload: str
    candidates: int
    weights: dict[str, float]
    winner: ScoredHost
    runners_up: list[ScoredHost]
    notes: NotRequired[list[str]]


class Result(Why):
    outcome: Outcome
    workloads: list[Assignment]
    unplaced: list[str]
    choices: list[Choice]
    repacked: bool
    superseded: list[Assignment]


class HistoryItem(TypedDict):
    id: str
    at: str
    outcome: Outcome
    dry_run: bool
    policy: str
    requested: int
    placed: int
    cpus: float
    memory_mib: int
    projects: list[str]
    hosts: list[str]
    rule: str | None
    name: str | None
    actor: str | None
    request_id: str | None


class Decision(HistoryItem):
    request: dict[str, Any]
    result: Result
    weights: dict[str, float]
    default_host_types: list[str]
    timings: dict[str, float]
    explanation: list[str]


class Stage(TypedDict):
    rule: str
    is_shortage: bool
    removed: int


class Funnel(TypedDict):
    hosts: int
    stages: list[Stage]


class Verdict(TypedDict):
    approximate: bool
    workload: str
    host: str
    shortfalls: list[Shortfall]
    scored: ScoredHost | None
    choice: Choice | None
    funnel: Funnel
    explanation: list[str]


class Replay(TypedDict):
    same: bool
    approximate: bool
    policy: str
    result: Result
    original: Result
    explanation: list[str]
