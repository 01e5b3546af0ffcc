"""The verdict on effort: whether a condition saves or costs tokens, money, time or tool calls."""

import math
import statistics
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import Literal, get_args

from pydantic import BaseModel

from memkit.analysis.differences import Differences
from memkit.analysis.effort_values import Measure, Used, used_on
from memkit.analysis.exact import ALPHA, SignFlip, holm
from memkit.analysis.intervals import Interval, t_interval
from memkit.analysis.sequential import Looks, OneLook, significance_of
from memkit.analysis.verdicts import FEWEST_UNTIED
from memkit.models.deciding import DecideOn

EffortVerdict = Literal["saves", "costs", "no-meaningful-difference", "inconclusive", "withheld"]
Sides = tuple[Sequence[Used], Sequence[Used]]  # one task's runs, under the condition and under the baseline
MOST_MISSING = 0.1  # of the runs on either side
MEASURE_NAMES = {
    "tokens": "tokens",
    "cost": "cost",
    "uncached-cost": "cost at uncached prices",
    "time": "running time",
    "tool-calls": "tool calls",
}
STEPS = 200  # the test rounds each logarithm to this many steps of the largest


class Effort(BaseModel):
    """One measure. `ratio` is the geometric mean of the condition's medians divided by the baseline's."""

    measure: Measure
    verdict: EffortVerdict = "withheld"
    ratio: float | None = None
    interval: Interval | None = None
    units: int = 0  # tasks, or chains
    passing_ratio: float | None = None  # of the runs that passed
    total_ratio: float | None = None  # of the sums of the tasks' means
    p: float | None = None
    p_adjusted: float | None = None  # also allows for failed runs, missing values and further comparisons
    missing: int  # graded runs under the condition whose value is unknown or incomplete
    baseline_missing: int
    note: str = ""  # why there is no verdict, if the figures do not show it

    @property
    def total_differs(self) -> bool:
        """Whether the ratio on a typical task would give a wrong idea of the bill."""
        return bool(self.ratio and self.total_ratio and abs(math.log(self.total_ratio / self.ratio)) > 0.1)


@dataclass(frozen=True)
class Sample:
    """One measure of two conditions. A unit has one task, or all the tasks of a chain."""

    measure: Measure
    units: Mapping[Hashable, Sequence[Sides]]
    planned_looks: int
    rounds: int

    @staticmethod
    def of(differences: Differences, measure: Measure) -> "Sample":
        pair = differences.pair
        units: dict[Hashable, list[Sides]] = {}
        for task in differences.kept:
            own, baseline = (used_on(pair, task, name, measure) for name in reversed(pair.conditions))
            if not pair.series:
                units[task] = [(own, baseline)]
            for run in own if pair.series else ():
                if same := [one for one in baseline if one.repetition == run.repetition]:
                    units.setdefault((pair.series_of(task), run.repetition), []).append(([run], same))
        return Sample(measure, units, pair.planned_looks, pair.rounds)

    def side(self, place: int) -> list[Used]:
        return [run for tasks in self.units.values() for sides in tasks for run in sides[place]]

    def without(self, unit: Hashable) -> "Sample":
        return replace(self, units={name: own for name, own in self.units.items() if name != unit})

    def logs(
        self, *, up_to: float = math.inf, passing: bool = False, fill: Sequence[float | None] = (None, None)
    ) -> dict[Hashable, float]:
        """The logarithm of each unit's ratio. `fill` has what an unknown value counts as, on each side."""

        def median(runs: Sequence[Used], unknown: float | None) -> float | None:
            chosen = (run for run in runs if run.repetition <= up_to and (run.passed or not passing))
            known = [
                one for run in chosen if (one := unknown if run.value is None else run.value) is not None
            ]
            return statistics.median(known) if known else None

        found = {}
        for unit, tasks in self.units.items():
            medians = ((median(own, fill[0]), median(baseline, fill[1])) for own, baseline in tasks)
            if logs := [_log_ratio(a, b) for a, b in medians if a is not None and b is not None]:
                found[unit] = statistics.fmean(logs)
        return found

    @cached_property
    def latest(self) -> dict[Hashable, float]:
        return self.logs()

    @cached_property
    def test(self) -> OneLook | Looks:
        earlier = range(1, self.rounds) if self.planned_looks else ()
        history = [*(self.logs(up_to=round) for round in earlier), self.latest]
        return significance_of(_rounded(history), self.planned_looks)


def efforts_of(differences: Differences) -> list[Effort]:
    """One for each measure that some run has. `judge` gives them their verdicts."""
    measured = (measure(Sample.of(differences, name)) for name in get_args(Measure))
    return [one for one in measured if one]


def measure(sample: Sample, alpha: float = ALPHA) -> Effort | None:
    """`alpha` is the error rate of the interval."""
    own, baseline = sample.side(0), sample.side(1)
    if not (known := [run.value for run in (*own, *baseline) if run.value is not None]):
        return None
    missing = [sum(run.value is None for run in side) for side in (own, baseline)]
    one = Effort(measure=sample.measure, missing=missing[0], baseline_missing=missing[1])
    if missing[0] > MOST_MISSING * len(own) or missing[1] > MOST_MISSING * len(baseline):
        one.note = f"the figure is unknown or incomplete in {sum(missing)} of {len(own) + len(baseline)} runs"
        return one
    logs, passing = list(sample.latest.values()), sample.logs(passing=True)
    interval, is_less = t_interval(logs, sample.test.level(alpha)), sum(logs) < 0
    one.units, one.ratio, one.total_ratio = len(logs), _mean_ratio(logs), _total_ratio(sample)
    one.interval = interval and (math.exp(interval[0]), math.exp(min(interval[1], 700)))
    one.passing_ratio = _mean_ratio(list(passing.values())) if passing else None
    # The effect must also show in each of these readings.
    readings, fill = {}, (max(known), min(known)) if is_less else (min(known), max(known))
    if any(missing):
        readings["it depends on the runs whose figure is unknown"] = sample.logs(fill=fill)
    if is_less and not all(run.passed for run in own):
        unshown = "it is not shown among the runs that passed, and failing quickly is no saving"
        readings[unshown] = sample.logs(passing=True, fill=fill)
    one.p = one.p_adjusted = sample.test.p
    for note, reading in readings.items():
        agrees = (sum(reading.values()) < 0) == is_less
        p = SignFlip(_rounded([reading])[0].values()).p * ALPHA / sample.test.level() if agrees else 1.0
        one.p_adjusted = min(1.0, max(one.p_adjusted, p))
        if one.p < ALPHA <= p:
            one.note = note
    if one.p < ALPHA and not one.note and (one.total_ratio < 1) != is_less:
        one.p_adjusted, one.note = 1.0, "a few large runs reverse it in the total"
    return one


def correct_efforts(family: Iterable[Effort | None]) -> None:
    """Holm's correction, among those that have a p-value."""
    tested = [one for one in family if one and one.p_adjusted]
    for one, adjusted in zip(tested, holm([one.p_adjusted or 1 for one in tested]), strict=True):
        one.p_adjusted = adjusted


def judge(one: Effort, margin: float) -> EffortVerdict:
    if one.ratio is None:
        return "withheld"

    def is_slight(ratio: float) -> bool:
        return 1 - margin < ratio < 1 / (1 - margin)

    # Units that all have the same ratio give no interval.
    ends = one.interval or ((one.ratio,) if one.units >= FEWEST_UNTIED else ())
    if ends and all(map(is_slight, (*ends, one.passing_ratio or 1, one.total_ratio or 1))):
        return "no-meaningful-difference"
    if (one.p_adjusted or 1) < ALPHA:
        return "saves" if one.ratio < 1 else "costs"
    return "inconclusive"


def leading(efforts: Sequence[Effort], decide_on: DecideOn) -> Effort | None:
    """The measure that the protocol names. Otherwise tokens, unless the cost tells more or has risen."""
    found = {one.measure: one for one in efforts}
    if decide_on != "pass-rate":
        return found.get(decide_on)
    tokens, cost = found.get("tokens"), found.get("cost")
    if not (tokens and cost):
        return tokens or cost or found.get("tool-calls") or found.get("time")
    return cost if cost.verdict == "costs" or tokens.verdict == "withheld" != cost.verdict else tokens


def effort_text(one: Effort) -> str:
    """Such as: took 0.50 times the tokens (95% interval 0.45 to 0.55)."""
    interval = " (95% interval {:.2f} to {:.2f})".format(*one.interval) if one.interval else ""
    if one.total_differs:
        interval = f" on a typical task{interval} and {one.total_ratio:.2f} times in total"
    verb = "had" if "cost" in one.measure else "took"
    return f"{verb} {one.ratio:.2f} times the {MEASURE_NAMES[one.measure]}{interval}"


def _log_ratio(own: float, baseline: float) -> float:
    # Only a count of tool calls can be zero.
    return math.log(own / baseline if own and baseline else (own + 0.5) / (baseline + 0.5))


def _mean_ratio(logs: Sequence[float]) -> float:
    return math.exp(statistics.fmean(logs))


def _total_ratio(sample: Sample) -> float:
    totals = [0.0, 0.0]
    for sides in (sides for tasks in sample.units.values() for sides in tasks):
        known = [[run.value for run in side if run.value is not None] for side in sides]
        if all(known):
            totals = [total + statistics.fmean(values) for total, values in zip(totals, known, strict=True)]
    return math.exp(_log_ratio(*totals))


def _rounded(history: Sequence[Mapping[Hashable, float]]) -> list[dict[Hashable, Fraction]]:
    largest = max((abs(log) for look in history for log in look.values()), default=0)
    scale = STEPS / max(largest, 1e-6)
    return [{unit: Fraction(round(log * scale)) for unit, log in look.items()} for look in history]
