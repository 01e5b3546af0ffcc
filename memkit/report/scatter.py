"""Computes the chart of pass rate against tokens. Positions are percentages, so it fits any width."""

import math
import statistics
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from memkit.analysis.cells import Cell
from memkit.analysis.rates import Spread

MOST_TASK_POINTS = 150  # more would hide each other


@dataclass(frozen=True)
class Point:
    series: int
    title: str
    x: float
    y: float
    x_range: tuple[float, float]
    y_range: tuple[float, float]


@dataclass(frozen=True)
class Scatter:
    ticks: list[tuple[float, str]]
    logarithmic: bool
    cells: list[Point]
    conditions: list[Point]
    unknown: int  # graded runs without a value
    left_out: int  # cells


def scatter_of(cells: Sequence[Cell], conditions: Sequence[str], key: str = "tokens") -> Scatter | None:
    known: list[tuple[Cell, Spread, float]] = [
        (cell, getattr(cell, key), (cell.passed or 0) / cell.graded)
        for cell in cells
        if getattr(cell, key) and key not in cell.incomparable
    ]
    if not known:
        return None
    least, most = min(tokens.min for _, tokens, _ in known), max(tokens.max for _, tokens, _ in known)
    logarithmic = least > 0 and most > 30 * least
    place, ticks = axis(least, most, logarithmic)
    small, large = [], []
    # A condition's mean covers only the tasks that every condition has, so that the means are comparable.
    present, conditions_of = {cell.condition for cell, *_ in known}, Counter(cell.task for cell, *_ in known)
    for series, condition in enumerate(conditions):
        own = [entry for entry in known if entry[0].condition == condition]
        if len(known) <= MOST_TASK_POINTS:
            for cell, tokens, rate in own:
                title = (
                    f"{cell.task}, {condition}: {cell.passed}/{cell.graded} passed, "
                    f"median {tokens.median:.0f} tokens"
                )
                # Pass rates take few values, so shift each condition slightly to keep its points visible.
                y = height(rate) + 1.6 * (series - (len(conditions) - 1) / 2)
                x_range = (place(tokens.min), place(tokens.max))
                small.append(Point(series, title, place(tokens.median), y, x_range, (y, y)))
        if own := [entry for entry in own if conditions_of[entry[0].task] == len(present)]:
            # The geometric mean agrees with the report's ratios, where a median of medians may not.
            medians, rates = [tokens.median for _, tokens, _ in own], [rate for *_, rate in own]
            median = statistics.geometric_mean(max(n, 1) for n in medians) if any(medians) else 0.0
            mean = statistics.fmean(rates)
            title = (
                f"{condition}: mean pass rate {mean:.0%}, about {median:,.0f} tokens, over {len(own)} tasks"
            )
            x_range, y_range = (
                (place(min(medians)), place(max(medians))),
                (height(min(rates)), height(max(rates))),
            )
            large.append(Point(series, title, place(median), height(mean), x_range, y_range))
    unknown = sum(cell.graded - (getattr(cell, key).n if getattr(cell, key) else 0) for cell in cells)
    left_out = sum(bool(cell.graded) for cell in cells) - len(known)
    return Scatter(
        [(place(tick), short_number(tick)) for tick in ticks], logarithmic, small, large, unknown, left_out
    )


def height(rate: float) -> float:
    return round(100 - 100 * rate, 2)


def axis(
    least: float, most: float, logarithmic: bool, span: float = 5
) -> tuple[Callable[[float], float], list[float]]:
    """`span` is the least that the axis covers."""
    if logarithmic:
        low, high = math.floor(math.log10(least)), math.ceil(math.log10(most))
        return lambda n: round(100 * (math.log10(n) - low) / (high - low), 2), [
            10.0**n for n in range(low, high + 1)
        ]
    fifth = max(most - least, most / 4, span) / 5
    unit = 10 ** math.floor(math.log10(fifth))
    step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= fifth)
    first = math.floor(least / step)
    last = max(math.ceil(most / step), first + 1)
    ticks = [float(step * n) for n in range(first, last + 1)]
    return lambda n: round(100 * (n / step - first) / (last - first), 2), ticks


def short_number(number: float) -> str:
    size, suffix = next(
        unit for unit in ((1e6, "M"), (1e3, "k"), (1, "")) if number >= unit[0] or unit[0] == 1
    )
    return f"{number / size:g}{suffix}"
