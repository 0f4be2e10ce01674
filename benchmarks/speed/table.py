"""The lines of the table, and their Markdown."""

import statistics
from typing import NamedTuple


class Figure(NamedTuple):
    """What one side measured in each round."""

    rounds: list[float]
    unit: str

    @property
    def median(self):
        return statistics.median(self.rounds)

    def __str__(self):
        spread = f" ({number(min(self.rounds))} to {number(max(self.rounds))})" if len(self.rounds) > 1 else ""
        return f"{number(self.median)}{self.unit}{spread}"


class Line(NamedTuple):
    """The bounds are on the ratio or, with nothing to compare against, on the figure itself."""

    measure: str
    figure: Figure
    against: Figure | None = None
    at_least: float | None = None
    at_most: float | None = None
    void: str | None = None
    """Why the figures do not show what they should."""

    @property
    def value(self):
        return self.figure.median / (self.against.median if self.against else 1)

    @property
    def result(self):
        if self.void:
            return f"void: {self.void}"
        if self.at_least is not None:
            return "met" if self.value >= self.at_least else "**missed**"
        if self.at_most is not None:
            return "met" if self.value <= self.at_most else "**missed**"
        return ""

    def cells(self):
        unit = "" if self.against else self.figure.unit
        bounds = (("≥", self.at_least), ("≤", self.at_most))
        target = "".join(f"{sign} {bound:,g}{unit}" for sign, bound in bounds if bound is not None)
        ratio = number(self.value) if self.against else ""
        return [self.measure, str(self.figure), str(self.against or ""), ratio, target, self.result]


def number(value):
    return f"{value:,.0f}" if value >= 99.95 else f"{value:.1f}" if value >= 9.995 else f"{value:.2f}"


def markdown_row(cells):
    return f"| {' | '.join(cells)} |"


def markdown(lines):
    headings = ["Measure", "Ours", "Against", "Ratio", "Target", "Result"]
    return "\n".join([markdown_row(headings), "|---|--:|--:|--:|--:|---|", *(markdown_row(x.cells()) for x in lines)])
