"""The types of a source that the service follows."""

from typing import TypedDict


class HeldRemoval(TypedDict):
    since: str
    reason: str
    counts: dict[str, int]
    examples: dict[str, list[str]]


class Source(TypedDict):
    name: str
    age_seconds: float | None
    failing: bool
    error: str | None
    problem_count: int
    problems: list[str]
    held_count: int
    held: HeldRemoval | None
