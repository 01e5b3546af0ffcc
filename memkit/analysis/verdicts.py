"""The verdict on one condition against the baseline, and whether it is stable."""

import statistics
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal

from memkit.analysis.exact import ALPHA, Counts, SignFlip
from memkit.analysis.intervals import over_tasks

Verdict = Literal["helps", "harms", "no-meaningful-difference", "inconclusive", "withheld"]
FEWEST_REPETITIONS = 3
FEWEST_UNTIED = 6  # with fewer, 2 / 2**n is never under 0.05


@dataclass(frozen=True)
class Rule:
    """How one comparison is judged. Looks lower both error rates, and further comparisons lower `alpha`."""

    margin: float
    fewest: int = FEWEST_REPETITIONS  # the graded runs that a task needs on each side
    level: float = ALPHA  # the error rate of the interval
    alpha: float = ALPHA  # what an uncorrected p-value must be under


def has_enough(counts: Counts, fewest: int = FEWEST_REPETITIONS) -> bool:
    return min(counts.graded, counts.baseline_graded) >= fewest


def fewest_runs(tasks: Iterable[Counts]) -> int:
    """Three, unless the typical task has fewer."""
    sizes = [size for counts in tasks if (size := min(counts.graded, counts.baseline_graded))]
    return min(statistics.median_high(sizes or [1]), FEWEST_REPETITIONS)


def verdict_of(differences: Sequence[float], significant: bool, rule: Rule) -> Verdict:
    """The test decides whether there is an effect. If there is none, the interval says if it could matter."""
    if not differences:
        return "withheld"
    if significant:
        return "helps" if sum(differences) > 0 else "harms"
    low, high = over_tasks(differences, rule.level)
    return "no-meaningful-difference" if -rule.margin < low and high < rule.margin else "inconclusive"


def task_verdict(differences: Sequence[Fraction], rule: Rule) -> Verdict:
    return verdict_of(list(map(float, differences)), SignFlip(differences).p < rule.alpha, rule)


def instabilities(
    verdict: Verdict, tasks: Mapping[str, Counts], ungraded: Mapping[str, tuple[int, int]], rule: Rule
) -> Iterator[str]:
    """What would change the verdict. `ungraded` counts the condition's and the baseline's runs of a task."""
    differences = {task: one.difference for task, one in tasks.items() if has_enough(one, rule.fewest)}
    plain, test = list(map(float, differences.values())), SignFlip(differences.values())
    # Tasks with equal differences give the same result, so try one of each, the largest first.
    places = {difference: (place, task) for place, (task, difference) in enumerate(differences.items())}
    for difference in sorted(places, key=abs, reverse=True):
        place, task = places[difference]
        significant = test.significant_without(difference, rule.alpha)
        if (other := verdict_of(plain[:place] + plain[place + 1 :], significant, rule)) != verdict:
            yield f"without the task {task} it would be '{other}'"
            break
    if not any(map(any, ungraded.values())):
        return
    for in_favour in (False, True):
        counted = (with_ungraded(counts, *ungraded[task], in_favour) for task, counts in tasks.items())
        other = task_verdict([one.difference for one in counted if has_enough(one, rule.fewest)], rule)
        if other != verdict:
            yield (
                f"if the ungraded runs had gone {'in favour of' if in_favour else 'against'} the condition, "
                f"it would be '{other}'"
            )


def with_ungraded(counts: Counts, ungraded: int, baseline_ungraded: int, in_favour: bool) -> Counts:
    """Counts the ungraded runs as passes on one side and as failures on the other."""
    passed, baseline_passed = counts.passed, counts.baseline_passed
    if in_favour:
        passed += ungraded
    else:
        baseline_passed += baseline_ungraded
    return Counts(
        passed, counts.graded + ungraded, baseline_passed, counts.baseline_graded + baseline_ungraded
    )
