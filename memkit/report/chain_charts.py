"""Computes the charts of a series' steps. Positions are percentages, so they fit any width."""

from collections.abc import Sequence
from dataclasses import dataclass

from memkit.analysis.growth import ChainGrowth
from memkit.report.scatter import axis, short_number

TITLES = {
    "notes": "Notes in the store",
    "store_tokens_estimate": "Store size, estimated tokens",
    "context_tokens_estimate": "Context used, estimated tokens",
    "duplicates": "Duplicate notes",
    "stale_left": "Stale problems whose notes are left",
    "stale_changed": "Stale problems whose notes were changed",
    "tokens_saved": "Tokens saved so far, with practice",
}


@dataclass(frozen=True)
class Line:
    series: int  # its colour and shape
    condition: str
    title: str
    points: list[tuple[float, float]]


@dataclass(frozen=True)
class Chart:
    title: str
    lines: list[Line]
    levels: list[tuple[float, str]]
    steps: list[tuple[float, str]]
    tasks: list[tuple[float, float]]  # the left edge and width of each step that is a task


def charts_of(chains: Sequence[ChainGrowth], conditions: Sequence[str]) -> list[Chart]:
    """A measure that no step has gets no chart."""
    last = max(step.step for one in chains for step in one.steps)

    def across(step: float) -> float:
        return round(100 * (step - 0.5) / last, 2)

    marked = [step for step in range(1, last + 1) if step == 1 or step % (5 * (last // 40 + 1)) == 0]
    numbers = sorted({step.step for one in chains for step in one.steps if step.work == "task"})
    tasks = [(across(step - 0.5), round(100 / last + 0.05, 2)) for step in numbers]
    charts = []
    for key, title in TITLES.items():
        known = {
            one.condition: own
            for one in chains
            if (
                own := [(step.step, value) for step in one.steps if (value := getattr(step, key)) is not None]
            )
        }
        if not (values := [value for own in known.values() for _, value in own]):
            continue
        place, ticks = axis(min(0, *values), max(0, *values), logarithmic=False)
        lines = [
            Line(
                conditions.index(name),
                name,
                f"{name}: {round(own[-1][1], 1):,g} at step {own[-1][0]}",
                [(across(step), 100 - place(value)) for step, value in own],
            )
            for name, own in known.items()
        ]
        levels = [(100 - place(tick), ("-" if tick < 0 else "") + short_number(abs(tick))) for tick in ticks]
        charts.append(Chart(title, lines, levels, [(across(step), str(step)) for step in marked], tasks))
    return charts
