"""Compares each condition with the baseline. The unit is the task or the chain, and splits stay apart."""

from collections.abc import Sequence
from typing import Literal

from pydantic import BaseModel, Field

from memkit.analysis.chain_tests import chain_differences, chain_instabilities, p_of, p_of_series
from memkit.analysis.exact import ALPHA, Counts, SignFlip, holm, stratified
from memkit.analysis.groups import Group
from memkit.analysis.intervals import Interval, over_tasks
from memkit.analysis.practice_cost import effort_pairs
from memkit.analysis.ratios import Gap, Ratio, gaps_of, ratios_of
from memkit.analysis.unfinished import Driver, driver_of
from memkit.analysis.verdicts import FEWEST_UNTIED, Verdict, has_enough, instabilities, verdict_of
from memkit.words import plural


class Comparison(BaseModel):
    split: str
    baseline: str
    condition: str
    primary: bool
    difference: float | None = None
    interval: Interval | None = None
    p_these_tasks: float | None = None
    p_similar_tasks: float | None = None
    p_adjusted: float | None = None  # decides the verdict; Holm-corrected unless this comparison is primary
    verdict: Verdict = "withheld"
    tasks: int = 0
    better: int = 0  # tasks
    worse: int = 0
    left_out: list[str]
    whole_system: bool | None = None  # more than the records differ; unknown for imported runs
    no_room: bool = False  # every run passed, or every run failed
    stable: bool | None = None  # None unless this comparison is primary
    upset_by: list[str] = Field(default_factory=list)
    ratios: list[Ratio] = Field(default_factory=list)
    gaps: list[Gap] = Field(default_factory=list)
    driven_by: Driver | None = None
    notes: list[str] = Field(default_factory=list)
    source: str
    group: str
    # The JSON has these only if memory accumulates. The unit is then the chain: a series in one repetition.
    chains: int | None = Field(default=None, exclude_if=lambda value: value is None)
    series: int | None = Field(default=None, exclude_if=lambda value: value is None)
    covers: Literal["these-series", "similar-series"] | None = Field(
        default=None, exclude_if=lambda value: not value
    )

    @property
    def unit(self) -> str:
        return "chain" if self.chains else "task"

    @property
    def size_unknown(self) -> bool:
        return self.verdict in ("helps", "harms") and bool(
            self.interval and self.interval[0] <= 0 <= self.interval[1]
        )


def compare(group: Group, margin: float) -> list[Comparison]:
    comparisons = []
    for split in (name for name in ("holdout", "dev") if name in group.splits.values()):
        measured = [_measure(group, split, condition, margin) for condition in group.compared]
        tested = [(one, differences) for one, differences in measured if differences]
        family = [one for one, _ in tested if not one.primary]
        for one, adjusted in zip(family, holm([one.p_adjusted or 1 for one in family]), strict=True):
            one.p_adjusted = adjusted
        wider = [one for one in family if one.covers]
        for one, adjusted in zip(wider, holm([one.p_similar_tasks or 1 for one in wider]), strict=True):
            one.covers = "similar-series" if adjusted < ALPHA else "these-series"
        for one, differences in tested:
            one.verdict = verdict_of(differences, (one.p_adjusted or 1) < ALPHA, margin)
            if one.covers:
                one.covers = one.covers if one.verdict in ("helps", "harms") else "these-series"
                one.notes.append(coverage(one))
            if one.size_unknown:
                one.notes.append("The interval includes zero, so the size of the effect is not established.")
        comparisons += [one for one, _ in measured]
    return comparisons


def coverage(one: Comparison) -> str:
    """What a verdict on chains is about."""
    these = "this series" if one.series == 1 else f"these {one.series} series"
    if one.covers == "similar-series":
        return f"The verdict also covers others like {these}, though the interval is for these alone."
    if (one.series or 0) < FEWEST_UNTIED:
        return f"The verdict covers {these} only, since a claim about others needs at least six series."
    return f"The verdict covers {these} only, since they do not agree enough for a claim about others."


def counts_of(group: Group, task: str, condition: str) -> Counts:
    own, baseline = group.graded(task, condition), group.graded(task, group.conditions[0])
    return Counts(
        sum(bool(run.passed) for run in own),
        len(own),
        sum(bool(run.passed) for run in baseline),
        len(baseline),
    )


def _measure(group: Group, split: str, condition: str, margin: float) -> tuple[Comparison, Sequence[float]]:
    baseline = group.conditions[0]
    tasks = {task: counts_of(group, task, condition) for task in group.splits if group.splits[task] == split}
    kept = {task: counts for task, counts in tasks.items() if has_enough(counts)}
    one = Comparison(
        split=split,
        baseline=baseline,
        condition=condition,
        primary=condition == group.primary,
        left_out=[task for task in tasks if task not in kept],
        source=group.source,
        group=group.label,
    )
    by_chain = chain_differences(group, kept, condition) if group.series else None
    if not kept or by_chain == {}:
        one.notes.append(
            "There is no verdict, because no task has at least three graded runs under both conditions."
        )
        return one, []
    differences = [counts.difference for counts in kept.values()]
    one.tasks, one.better, one.worse = (
        len(kept),
        sum(d > 0 for d in differences),
        sum(d < 0 for d in differences),
    )
    units = list(by_chain.values()) if by_chain else differences
    test, plain = SignFlip(units), list(map(float, units))
    one.difference, one.interval = float(sum(units) / len(units)), over_tasks(plain)
    if by_chain:
        one.chains, one.series = len(by_chain), len({series for series, _ in by_chain})
        one.p_these_tasks = one.p_adjusted = p_of(units)
        one.p_similar_tasks = p_of_series(by_chain)
        one.covers = "similar-series" if (one.p_similar_tasks or 1) < ALPHA else "these-series"
    else:
        one.p_these_tasks, one.p_similar_tasks, one.p_adjusted = stratified(kept.values()), test.p, test.p
    pairs = effort_pairs(group, list(kept), condition)
    one.ratios, one.gaps = ratios_of(pairs, group.series), gaps_of(pairs, (condition, baseline))
    if driver := driver_of(group, list(tasks), condition, margin):
        one.driven_by = driver
        one.notes.append(driver.explanation)
    if one.primary:
        ungraded = {
            task: (len(group.lost(task, condition)), len(group.lost(task, baseline))) for task in tasks
        }
        one.upset_by = list(
            chain_instabilities(group, list(kept), list(tasks), condition, margin)
            if by_chain
            else instabilities(tasks, ungraded, test, margin)
        )
        one.stable = not one.upset_by
    totals = Counts(*map(sum, zip(*kept.values(), strict=True)))
    passes = totals.passed + totals.baseline_passed
    if passes in (0, totals.graded + totals.baseline_graded):
        one.no_room = True
        too = f"these tasks are too {'easy' if passes else 'hard'} for this agent to show"
        one.notes.append(
            f"Every run {'passed' if passes else 'failed'} under both conditions, so "
            f"{'these runs cannot show' if driver else too} a difference in pass rate."
        )
    if test.untied < FEWEST_UNTIED:
        one.notes.append(
            f"The pass rates differ on {plural(test.untied, one.unit)}, but a significant result (p < 0.05) "
            f"needs at least six {one.unit}s that differ."
        )
    if not test.exact:
        one.notes.append(
            "The p-value for similar tasks is a close upper bound, not exact, because the number of graded "
            "runs varies so much between tasks."
        )
    one.notes += [gap.explanation for gap in one.gaps]
    return one, plain
