"""Whether time-outs, errors and other runs without a result of their own drive a comparison."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from fractions import Fraction

from pydantic import BaseModel

from memkit.analysis.chain_tests import assuming, chain_differences, chain_verdict
from memkit.analysis.exact import Counts
from memkit.analysis.groups import Group
from memkit.analysis.verdicts import Rule, Verdict, has_enough, task_verdict
from memkit.models.run import Run
from memkit.words import points

SLIGHT = 0.05  # a smaller shift in pass rate only tips a verdict that was on the edge anyway
FEWEST_RUNS = 3  # fewer unfinished runs matter only if they change the verdict
CAUSES = {  # by status: what such runs are called, and what they did
    "timeout": ("time-outs", "timed out"),
    "agent-error": ("errors", "ended in an agent error"),
    "infra-error": ("errors", "ended in an infrastructure error"),
    "invalid": ("errors", "became invalid"),
    "interrupted": ("ungraded runs", "got interrupted"),
    "pending": ("ungraded runs", "had no result"),
}
Result = tuple[float, Verdict]  # the difference in pass rate, and the verdict on it


class Driver(BaseModel, frozen=True):
    """What the comparison would be if its unfinished runs had all gone one way."""

    runs: dict[str, int]  # the unfinished runs under the condition, by status
    baseline_runs: dict[str, int]
    difference: float
    verdict: Verdict  # not corrected for testing several conditions
    explanation: str

    @property
    def causes(self) -> str:
        return _causes({*self.runs, *self.baseline_runs})


@dataclass(frozen=True)
class _Cell:
    """A cell's passed and graded runs: as they are, and if its unfinished runs had all passed or failed."""

    actual: tuple[int, int]
    best: tuple[int, int]
    worst: tuple[int, int]
    unfinished: Counter[str]


def driver_of(group: Group, tasks: Sequence[str], condition: str, rule: Rule) -> Driver | None:
    """None if the result would stand however the unfinished runs had ended. Some task needs enough runs."""
    baseline = group.conditions[0]
    own, other = ([_cell(group, task, name) for task in tasks] for name in (condition, baseline))
    runs, baseline_runs = (sum((cell.unfinished for cell in side), Counter[str]()) for side in (own, other))
    if not (count := runs.total() + baseline_runs.total()):
        return None
    pairs = list(zip(own, other, strict=True))
    actual = _result([Counts(*a.actual, *b.actual) for a, b in pairs], rule)
    extremes = {
        "against": _result([Counts(*a.worst, *b.best) for a, b in pairs], rule),
        "in favour of": _result([Counts(*a.best, *b.worst) for a, b in pairs], rule),
    }
    if group.series:
        kept = [
            task
            for task, (a, b) in zip(tasks, pairs, strict=True)
            if has_enough(Counts(*a.actual, *b.actual), rule.fewest)
        ]
        actual = _chain_result(chain_differences(group, kept, condition).values(), rule)
        for way in extremes:
            counted = chain_differences(group, tasks, condition, assuming(way != "against", _is_unfinished))
            extremes[way] = _chain_result(counted.values(), rule)
    if not (ways := [way for way, extreme in extremes.items() if _matters(actual, extreme, count, rule)]):
        return None
    way = max(ways, key=lambda way: abs(extremes[way][0] - actual[0]))
    difference, verdict = extremes[way]
    listed = "; ".join(
        f"{_counts(counts, sum(cell.worst[1] for cell in side))} under {name}"
        for name, counts, side in ((condition, runs, own), (baseline, baseline_runs, other))
        if counts
    )
    outcome = f"the difference would be {points(difference)} points instead of {points(actual[0])}"
    if condition == group.primary and verdict != actual[1]:
        outcome += f", and the verdict would be '{verdict}'"
    return Driver(
        runs=runs,
        baseline_runs=baseline_runs,
        difference=difference,
        verdict=verdict,
        explanation=(
            f"{_causes({*runs, *baseline_runs}).capitalize()} may drive this result: {listed}. If those runs "
            f"had gone {way} {condition}, {outcome}."
        ),
    )


def _result(tasks: Sequence[Counts], rule: Rule) -> Result:
    differences = [counts.difference for counts in tasks if has_enough(counts, rule.fewest)]
    return float(sum(differences) / len(differences)), task_verdict(differences, rule)


def _chain_result(differences: Collection[Fraction], rule: Rule) -> Result:
    return float(sum(differences) / len(differences)), chain_verdict(differences, rule)


def _matters(actual: Result, extreme: Result, runs: int, rule: Rule) -> bool:
    (difference, verdict), (other_difference, other_verdict) = actual, extreme
    shift = round(abs(other_difference - difference), 9)
    large = shift >= rule.margin and runs >= FEWEST_RUNS
    overturned = other_verdict != verdict and shift >= SLIGHT
    if verdict not in ("helps", "harms"):
        return large or overturned
    if (other_difference - difference) * difference >= 0:  # the effect would only be larger
        return False
    return overturned or (shift > abs(difference) / 2 and (large or other_verdict != verdict))


def _cell(group: Group, task: str, condition: str) -> _Cell:
    graded = group.graded(task, condition)
    passed = sum(bool(run.passed) for run in graded)
    stopped = [run.status for run in graded if _is_unfinished(run)]
    ungraded = [run.status for run in group.lost(task, condition) if _is_unfinished(run)]
    total = len(graded) + len(ungraded)
    return _Cell(
        actual=(passed, len(graded)),
        best=(passed + len(stopped) + len(ungraded), total),
        worst=(passed, total),
        unfinished=Counter([*stopped, *ungraded]),
    )


def _is_unfinished(run: Run) -> bool:
    if run.graded:  # one that passed although it was cut short has its result
        return not run.passed and run.status != "completed"
    # A run that is under way or awaits a review has a warning of its own.
    return not run.undecided and (run.status != "pending" or run.source == "import")


def _causes(statuses: Collection[str]) -> str:
    return " and ".join(dict.fromkeys(name for status, (name, _) in CAUSES.items() if status in statuses))


def _counts(counts: Counter[str], runs: int) -> str:
    (first, did), *others = ((counts[status], did) for status, (_, did) in CAUSES.items() if counts[status])
    return " and ".join([f"{first} of {runs} runs {did}", *(f"{count} {did}" for count, did in others)])
