"""Ranks the conditions of one group on its deciding tasks, and compares the candidates head to head."""

import statistics
from collections.abc import Sequence
from itertools import combinations
from typing import Literal

from pydantic import BaseModel

from memkit.analysis import effort
from memkit.analysis.chain_tests import chain_rates
from memkit.analysis.comparisons import Comparison
from memkit.analysis.differences import Differences
from memkit.analysis.effort import MOST_MISSING, Effort, EffortVerdict, Sample
from memkit.analysis.effort_values import Measure, used_on
from memkit.analysis.exact import ALPHA, holm
from memkit.analysis.groups import Group
from memkit.analysis.intervals import Interval, over_tasks, rate_over_tasks, t_interval
from memkit.analysis.verdicts import Rule, Verdict, verdict_of


class MeanEffort(BaseModel, frozen=True):
    """What one run uses, averaged over tasks, with its share of writing the memory."""

    mean: float
    interval: Interval | None
    missing: int  # graded runs whose value is unknown or incomplete


class Ranked(BaseModel, frozen=True):
    condition: str
    candidate: bool  # False for the baseline, and for a condition that only tests another
    split: str
    tasks: int
    graded: int
    passed: int
    pass_rate: float | None  # the mean over tasks, or over chains
    pass_rate_interval: Interval | None
    difference: float | None
    interval: Interval | None
    verdict: Verdict | Literal["baseline"]
    effort_verdict: EffortVerdict | Literal["baseline"]
    tokens_ratio: float | None
    cost_ratio: float | None
    uncached_cost_ratio: float | None
    time_ratio: float | None
    tool_calls_ratio: float | None
    tokens: MeanEffort | None
    cost_usd: MeanEffort | None


class Pairwise(BaseModel):
    """The first minus the second. The first ranks higher, and the verdicts speak of it."""

    first: str
    second: str
    split: str
    tasks: int
    difference: float | None = None
    interval: Interval | None = None  # the intervals of all pairs hold together, by Bonferroni's method
    p: float | None = None
    p_adjusted: float | None = None  # by Holm's method, over all pairs
    verdict: Verdict = "withheld"
    effort: Effort | None = None
    effort_verdict: EffortVerdict = "withheld"
    winner: str | None = None  # None if the two cannot be told apart, or were not compared


def rank(group: Group, comparisons: Sequence[Comparison]) -> list[Ranked]:
    """Best first, by what the study decides on."""
    split = group.deciding_split
    own = {one.condition: one for one in comparisons if (one.group, one.split) == (group.label, split)}

    def place(ranked: Ranked) -> tuple[float, ...]:
        one, gain = own.get(ranked.condition), round(ranked.difference or 0, 9)
        if group.decide_on == "pass-rate":
            ratio = one.effort.ratio if one and one.effort else None
            return ranked.difference is None, -gain, -round(ranked.pass_rate or 0, 9), ratio or 1
        if not one:
            return 0, 1, 0
        if not ((used := one.effort_in(group.decide_on)) and used.ratio):
            return 2, 1, -gain
        # Failing quickly is no saving, so a condition that lost more than the margin comes after the rest.
        is_worse = one.verdict == "harms" or gain <= -one.rule.margin
        return is_worse, max(used.ratio, used.passing_ratio or 0), -gain

    return sorted((_ranked(group, name, own.get(name)) for name in group.conditions if own), key=place)


def _ranked(group: Group, condition: str, one: Comparison | None) -> Ranked:
    split = group.deciding_split
    cells = {task: runs for task in group.tasks_of(split) if (runs := group.graded(task, condition))}
    rates = [statistics.fmean(bool(run.passed) for run in runs) for runs in cells.values()]
    units = chain_rates(group, cells, condition) if group.series else rates

    def ratio(measure: Measure) -> float | None:
        if not one:
            return 1.0 if _mean(group, list(cells), condition, measure) else None
        return found.ratio if (found := one.effort_in(measure)) else None

    return Ranked(
        condition=condition,
        candidate=condition in group.candidates,
        split=split,
        tasks=len(cells),
        graded=sum(map(len, cells.values())),
        passed=sum(bool(run.passed) for runs in cells.values() for run in runs),
        pass_rate=statistics.fmean(units) if units else None,
        pass_rate_interval=rate_over_tasks(units, one.rule.level if one else ALPHA) if units else None,
        difference=one.difference if one else 0.0,
        interval=one.interval if one else None,
        verdict=one.verdict if one else "baseline",
        effort_verdict=one.effort_verdict if one else "baseline",
        tokens_ratio=ratio("tokens"),
        cost_ratio=ratio("cost"),
        uncached_cost_ratio=ratio("uncached-cost"),
        time_ratio=ratio("time"),
        tool_calls_ratio=ratio("tool-calls"),
        tokens=_mean(group, list(cells), condition, "tokens"),
        cost_usd=_mean(group, list(cells), condition, "cost"),
    )


def _mean(group: Group, tasks: Sequence[str], condition: str, measure: Measure) -> MeanEffort | None:
    values = {task: [run.value for run in used_on(group, task, condition, measure)] for task in tasks}
    missing = sum(own.count(None) for own in values.values())
    if not values or missing > MOST_MISSING * sum(map(len, values.values())):
        return None
    means: dict[str, list[float]] = {}  # the tasks of one series are not independent
    for task, own in values.items():
        if known := [value for value in own if value is not None]:
            means.setdefault(group.series_of(task), []).append(statistics.fmean(known))
    interval = t_interval(units := list(map(statistics.fmean, means.values())))
    return MeanEffort(
        mean=statistics.fmean(units),
        interval=interval and (max(interval[0], 0), interval[1]),
        missing=missing,
    )


def head_to_head(group: Group, ranking: Sequence[Ranked], margin: float) -> list[Pairwise]:
    names = list(combinations([one.condition for one in ranking if one.candidate], 2))
    pairs, tested = [], []
    for first, second in names:
        data = Differences(group.between(second, first), group.deciding_split)
        pairs.append(one := Pairwise(first=first, second=second, split=data.split, tasks=len(data.kept)))
        if data.units:
            rule = Rule(margin, level=data.test.level(ALPHA / len(names)))
            one.difference, one.interval, one.p = data.mean, over_tasks(data.plain, rule.level), data.p
            one.effort = _effort_between(data, ALPHA / len(names))
            tested.append((one, data, rule))
    for (one, data, rule), adjusted in zip(tested, holm([data.p for _, data, _ in tested]), strict=True):
        one.p_adjusted, one.verdict = adjusted, verdict_of(data.plain, adjusted < ALPHA, rule)
    effort.correct_efforts(one.effort for one in pairs)
    for one in pairs:
        if one.effort:
            one.effort.verdict = one.effort_verdict = effort.judge(one.effort, margin)
        one.winner = _winner(one, margin, on_effort=group.decide_on != "pass-rate")
    return pairs


def _winner(one: Pairwise, margin: float, on_effort: bool) -> str | None:
    """A higher pass rate wins in any study."""
    if one.verdict in ("helps", "harms"):
        return one.first if one.verdict == "helps" else one.second
    if on_effort and one.effort_verdict == "saves" and (one.difference or 0) > -margin:
        return one.first
    if on_effort and one.effort_verdict == "costs" and (one.difference or 0) < margin:
        return one.second
    return None


def _effort_between(data: Differences, alpha: float) -> Effort | None:
    """In the measure that the study decides on, or else in cost, which is what a choice comes down to."""
    decide_on = data.pair.decide_on
    measures: list[Measure] = ["cost", "tokens"] if decide_on == "pass-rate" else [decide_on]
    found = [one for name in measures if (one := effort.measure(Sample.of(data, name), alpha))]
    chosen = next((one for one in found if one.ratio), next(iter(found), None))
    if chosen and chosen.ratio and chosen.ratio > 1:
        # That is a saving of the second, so it must meet the rules for one.
        swapped = Differences(data.pair.between(data.condition, data.baseline), data.split)
        if saving := effort.measure(Sample.of(swapped, chosen.measure), alpha):
            chosen.p_adjusted, chosen.note = saving.p_adjusted, saving.note
    return chosen
