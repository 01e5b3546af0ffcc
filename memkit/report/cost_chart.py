"""Computes the chart of each condition's pass rate against its cost, with the intervals of both."""

from dataclasses import dataclass

from memkit.analysis.ranking import MeanEffort
from memkit.report.figures import percent_between
from memkit.report.model import Report
from memkit.report.scatter import Point, Scatter, axis, height, short_number
from memkit.words import few

SHAPES = 8  # with more conditions, two would look alike


@dataclass(frozen=True)
class CostChart:
    title: str
    legend: str
    unit: str
    chart: Scatter


def cost_chart(report: Report) -> CostChart | None:
    """It shows tokens if fewer conditions have a cost."""
    ranked = [one for one in report.ranking if one.pass_rate is not None]
    if len(ranked) > SHAPES:
        ranked = [one for one in ranked if one.candidate or one.verdict == "baseline"]
    costs, tokens = ([getattr(one, key) for one in ranked] for key in ("cost_usd", "tokens"))
    is_priced = sum(map(bool, costs)) >= sum(map(bool, tokens)) and any(one and one.mean for one in costs)
    means: list[MeanEffort | None] = costs if is_priced else tokens
    known = [(one, mean) for one, mean in zip(ranked, means, strict=True) if mean]
    if not (most := max(((mean.interval or (0, mean.mean))[1] for _, mean in known), default=0)):
        return None
    place, ticks = axis(0, most, logarithmic=False, span=most)
    spell = "${:#.3g}".format if is_priced else "{:,.0f} tokens".format
    shown = {one.condition for one in ranked}
    order = [name for name in report.groups[0].conditions if name in shown]
    points = []
    for one, mean in known:
        rate, ends = one.pass_rate or 0, mean.interval or (mean.mean, mean.mean)
        low, high = one.pass_rate_interval or (rate, rate)
        between = f" ({spell(ends[0])} to {spell(ends[1])})" if mean.interval else ""
        passed = f"{rate:.0%} passed ({percent_between((low, high))})"
        title = f"{one.condition}: {passed}, {spell(mean.mean)} a run{between}"
        x_range, y_range = (place(ends[0]), place(ends[1])), (height(low), height(high))
        points.append(
            Point(order.index(one.condition), title, place(mean.mean), height(rate), x_range, y_range)
        )
    legend = (
        "Each mark is one condition's mean over tasks, and its lines are 95% intervals. Up and to the left "
        "is better. The effort includes any sessions in which the agent wrote the memory. The lines include "
        "the differences between tasks, so two conditions whose lines overlap may still differ: the tables "
        "compare them task by task."
    )
    if unknown := [one.condition for one, mean in zip(ranked, means, strict=True) if not mean]:
        legend += f" The figure is unknown for too many runs of {few(unknown)}."
    labels = [(place(tick), f"${tick:g}" if is_priced else short_number(tick)) for tick in ticks]
    title, unit = ("cost", "US dollars per run") if is_priced else ("tokens", "tokens per run")
    return CostChart(f"Pass rate against {title}", legend, unit, Scatter(labels, False, [], points, 0, 0))
