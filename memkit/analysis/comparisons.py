"""Compares each condition with the baseline. The unit is the task or the chain, and splits stay apart."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Literal, get_args

from pydantic import BaseModel, Field

from memkit.analysis.chain_tests import chain_differences, p_of_series
from memkit.analysis.differences import Differences
from memkit.analysis.effort import Effort, EffortVerdict, correct_efforts, efforts_of, judge, leading
from memkit.analysis.effort_values import Measure
from memkit.analysis.exact import ALPHA, Counts, SignFlip, holm, stratified
from memkit.analysis.groups import Group
from memkit.analysis.intervals import Interval, over_tasks
from memkit.analysis.practice_cost import effort_pairs
from memkit.analysis.ratios import Gap, Ratio, gaps_of, ratios_of
from memkit.analysis.stability import effort_upsets, pass_rate_upsets
from memkit.analysis.unfinished import Driver, driver_of
from memkit.analysis.verdicts import FEWEST_UNTIED, Rule, Verdict, verdict_of
from memkit.models.deciding import DecideOn, StopReason
from memkit.words import plural


class Comparison(BaseModel, arbitrary_types_allowed=True):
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
    fewest_runs: int  # the graded runs that a task needed on each side
    decide_on: DecideOn = "pass-rate"
    efforts: list[Effort] = Field(default_factory=list)
    effort_measure: Measure | None = None  # the one of them that `effort_verdict` is about
    effort_verdict: EffortVerdict = "withheld"
    # The JSON has these only if the study may stop early.
    rounds: int | None = Field(default=None, exclude_if=lambda value: value is None)
    stopped: StopReason | None = Field(default=None, exclude_if=lambda value: not value)
    # The JSON has these only if memory accumulates. The unit is then the chain: a series in one repetition.
    chains: int | None = Field(default=None, exclude_if=lambda value: value is None)
    series: int | None = Field(default=None, exclude_if=lambda value: value is None)
    covers: Literal["these-series", "similar-series"] | None = Field(
        default=None, exclude_if=lambda value: not value
    )
    # These are not part of the JSON.
    rule: Rule = Field(exclude=True, repr=False)
    data: Differences = Field(exclude=True, repr=False)

    @property
    def unit(self) -> str:
        return "chain" if self.chains else "task"

    @property
    def size_unknown(self) -> bool:
        return self.verdict in ("helps", "harms") and bool(
            self.interval and self.interval[0] <= 0 <= self.interval[1]
        )

    @property
    def is_no_worse(self) -> bool:
        """Whether the pass rate is shown to be no worse than the margin allows."""
        return bool(self.interval and self.interval[0] > -self.rule.margin)

    @property
    def shows_harm(self) -> bool:
        """Whether the pass rate fell clearly, or by the margin or more."""
        return self.verdict == "harms" or (self.difference or 0) <= -self.rule.margin

    @property
    def effort(self) -> Effort | None:
        return self.effort_in(self.effort_measure)

    @property
    def other_rises(self) -> list[Effort]:
        """What the condition clearly uses more of, although its verdict on effort does not say so."""
        found = (self.effort_in(name) for name in ("cost", "uncached-cost", "tokens"))
        rises = [one for one in found if one and one.verdict == "costs"]
        return (
            []
            if self.effort_verdict == "costs" and self.effort_measure == "cost"
            else [one for one in rises[:1] if one is not self.effort]
        )

    def effort_in(self, measure: Measure | None) -> Effort | None:
        return next((one for one in self.efforts if one.measure == measure), None)

    def upsets(self) -> list[str]:
        """What would change the result that the study decides on."""
        if not self.tasks:
            return []
        if self.decide_on == "pass-rate":
            return list(pass_rate_upsets(self.data, self.verdict, self.rule))
        return list(effort_upsets(self.data, self.effort, self.rule)) if self.effort else []


def compare(group: Group, margin: float) -> list[Comparison]:
    comparisons = []
    for split in (name for name in ("holdout", "dev") if name in group.splits.values()):
        measured = [_measure(group, split, condition, margin) for condition in group.compared]
        tested = [one for one in measured if one.tasks]
        _correct([one for one in tested if not one.primary])
        for one in tested:
            _judge(one, is_futile=one.stopped == "futility" and split == group.deciding_split)
        comparisons += measured
    return comparisons


def coverage(one: Comparison) -> str:
    """What a verdict on chains is about."""
    these = "this series" if one.series == 1 else f"these {one.series} series"
    if one.covers == "similar-series":
        return f"The verdict also covers others like {these}, though the interval is for these alone."
    if (one.series or 0) < FEWEST_UNTIED:
        return f"The verdict covers {these} only, since a claim about others needs at least six series."
    return f"The verdict covers {these} only, since they do not agree enough for a claim about others."


def _correct(family: Sequence[Comparison]) -> None:
    for one, adjusted in zip(family, holm([one.p_adjusted or 1 for one in family]), strict=True):
        one.rule = replace(one.rule, alpha=one.rule.alpha * (one.p_adjusted or 1) / adjusted)
        one.p_adjusted = adjusted
    wider = [one for one in family if one.covers]
    for one, adjusted in zip(wider, holm([one.p_similar_tasks or 1 for one in wider]), strict=True):
        one.covers = "similar-series" if adjusted < ALPHA else "these-series"
    for measure in get_args(Measure):
        correct_efforts(one.effort_in(measure) for one in family)


def _judge(one: Comparison, is_futile: bool) -> None:
    one.verdict = verdict_of(one.data.plain, (one.p_adjusted or 1) < ALPHA, one.rule)
    for effort in one.efforts:
        effort.verdict = judge(effort, one.rule.margin)
    lead = leading(one.efforts, one.decide_on)
    if is_futile:
        one.notes.append(
            f"It was stopped after round {one.rounds}, since a clear effect had become unlikely."
        )
        if one.decide_on == "pass-rate":
            one.verdict = "inconclusive"
        elif lead:
            lead.verdict = "inconclusive"
    if lead:
        one.effort_measure, one.effort_verdict = lead.measure, lead.verdict
    if one.covers:
        one.covers = one.covers if one.verdict in ("helps", "harms") else "these-series"
        one.notes.append(coverage(one))
    if one.size_unknown:
        one.notes.append("The interval includes zero, so the size of the effect is not established.")
    if one.primary:
        one.upset_by = one.upsets()
        one.stable = not one.upset_by


def _measure(group: Group, split: str, condition: str, margin: float) -> Comparison:
    baseline = group.conditions[0]
    data = Differences(group.between(baseline, condition), split)
    pair, kept = data.pair, data.kept
    level = data.test.level() if data.units else ALPHA
    one = Comparison(
        split=split,
        baseline=baseline,
        condition=condition,
        primary=condition == group.primary,
        left_out=[task for task in data.tasks if task not in kept],
        source=group.source,
        group=group.label,
        fewest_runs=data.fewest,
        # A stale condition is there to show harm, whatever the study decides on.
        decide_on="pass-rate" if group.has_stale(condition) else group.decide_on,
        rounds=pair.rounds if group.planned_looks else None,
        stopped=group.stops[condition][1] if condition in group.stops else None,
        rule=Rule(margin, data.fewest, level, level),
        data=data,
    )
    if not data.units:
        one.notes.append("There is no verdict, because no task has a graded run under both conditions.")
        return one
    differences = [counts.difference for counts in kept.values()]
    one.tasks, one.better, one.worse = (
        len(kept),
        sum(d > 0 for d in differences),
        sum(d < 0 for d in differences),
    )
    one.difference, one.interval, one.p_adjusted = data.mean, over_tasks(data.plain, level), data.p

    def with_looks(p: float | None) -> float | None:
        return p and min(1.0, p * (ALPHA / level))

    if pair.series:
        by_chain = chain_differences(pair, kept, condition)
        one.chains, one.series = len(by_chain), len({series for series, _ in by_chain})
        one.p_these_tasks, one.p_similar_tasks = data.p, with_looks(p_of_series(by_chain))
        one.covers = "similar-series" if (one.p_similar_tasks or 1) < ALPHA else "these-series"
    else:
        one.p_these_tasks, one.p_similar_tasks = with_looks(stratified(kept.values())), data.p
    pairs = effort_pairs(pair, list(kept), condition)
    one.ratios = ratios_of(pairs, pair.series, data.fewest, level)
    one.gaps, one.efforts = gaps_of(pairs, (condition, baseline), data.fewest), efforts_of(data)
    if driver := driver_of(pair, list(data.tasks), condition, one.rule):
        one.driven_by = driver
        one.notes.append(driver.explanation)
    _note_limits(one)
    return one


def _note_limits(one: Comparison) -> None:
    totals = Counts(*map(sum, zip(*one.data.kept.values(), strict=True)))
    passes, test = totals.passed + totals.baseline_passed, SignFlip(one.data.units.values())
    if passes in (0, totals.graded + totals.baseline_graded):
        one.no_room = True
        too = f"these tasks are too {'easy' if passes else 'hard'} for this agent to show"
        one.notes.append(
            f"Every run {'passed' if passes else 'failed'} under both conditions, so "
            f"{'these runs cannot show' if one.driven_by else too} a difference in pass rate."
        )
    if test.untied < FEWEST_UNTIED:
        one.notes.append(
            f"The pass rates differ on {plural(test.untied, one.unit)}, but a significant result (p < 0.05) "
            f"needs at least six {one.unit}s that differ."
        )
    if not (test.exact or one.rounds):
        one.notes.append(
            "The p-value for similar tasks is a close upper bound, not exact, because the number of graded "
            "runs varies so much between tasks."
        )
    one.notes += [gap.explanation for gap in one.gaps]
