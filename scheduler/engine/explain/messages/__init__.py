"""Decisions in words that an operator can act on. Start at `decisions`."""

from scheduler.engine.explain.messages.amounts import tell_change, tell_size
from scheduler.engine.explain.messages.decisions import (
    APPROXIMATE,
    OWN_WORKLOADS,
    refusal_message,
    tell_circumstances,
    tell_conclusion,
    tell_decision,
    tell_exhaustion,
    tell_verdict,
    why_refused,
)
from scheduler.engine.explain.messages.reasons import tell_failure, tell_reasons
from scheduler.engine.explain.messages.shortfalls import nearest_miss, tell_advice, tell_shortfall, tell_workings

__all__ = [
    "APPROXIMATE",
    "OWN_WORKLOADS",
    "nearest_miss",
    "refusal_message",
    "tell_advice",
    "tell_change",
    "tell_circumstances",
    "tell_conclusion",
    "tell_decision",
    "tell_exhaustion",
    "tell_failure",
    "tell_reasons",
    "tell_shortfall",
    "tell_size",
    "tell_verdict",
    "tell_workings",
    "why_refused",
]
