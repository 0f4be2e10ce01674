"""Keeps the histograms of use, and this process's copy of the recommendations that follow from them."""

from scheduler.model.usage import Recommendation, UsageKey


class UsageManager:
    def __init__(self) -> None:
        self._recommendations: dict[UsageKey, Recommendation] = {}

    def recommendation(self, key: UsageKey) -> Recommendation | None:
        """From memory, with no I/O. It is already the larger of what measured and ordinary pods used."""
        return self._recommendations.get(key)
