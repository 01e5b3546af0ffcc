"""The verdict on one condition against the baseline, and whether it is stable."""

from collections.abc import Iterator, Mapping, Sequence
from fractions import Fraction
from typing import Literal

from memkit.analysis.exact import ALPHA, Counts, SignFlip
from memkit.analysis.intervals import over_tasks

Verdict = Literal["helps", "harms", "no-meaningful-difference", "inconclusive", "withheld"]
FEWEST_REPETITIONS = 3
FEWEST_UNTIED = 6  # with fewer, 2 / 2**n is never under 0.05


def has_enough(counts: Counts) -> bool:
    return min(counts.graded, counts.baseline_graded) >= FEWEST_REPETITIONS


def verdict_of(differences: Sequence[float], significant: bool, margin: float) -> Verdict:
    """The test decides whether there is an effect. If there is none, the interval says if it could matter."""
    if not differences:
        return "withheld"
    if significant:
        return "helps" if sum(differences) > 0 else "harms"
    low, high = over_tasks(differences)
    return "no-meaningful-difference" if -margin < low and high < margin else "inconclusive"


def unadjusted_verdict(differences: Sequence[Fraction], margin: float) -> Verdict:
    return verdict_of(list(map(float, differences)), SignFlip(differences).p < ALPHA, margin)


def instabilities(
    tasks: Mapping[str, Counts], ungraded: Mapping[str, tuple[int, int]], test: SignFlip, margin: float
) -> Iterator[str]:
    """What would change the verdict. `ungraded` counts the condition's and the baseline's runs of a task."""
    differences = {task: counts.difference for task, counts in tasks.items() if has_enough(counts)}
    plain = list(map(float, differences.values()))
    verdict = verdict_of(plain, test.p < ALPHA, margin)
    # Tasks with equal differences give the same result, so try one of each, the largest first.
    places = {difference: (place, task) for place, (task, difference) in enumerate(differences.items())}
    for difference in sorted(places, key=abs, reverse=True):
        place, task = places[difference]
        other = verdict_of(plain[:place] + plain[place + 1 :], test.significant_without(difference), margin)
        if other != verdict:
            yield f"without the task {task} it would be '{other}'"
            break
    if not any(map(any, ungraded.values())):
        return
    for in_favour in (False, True):
        counted = (_with_ungraded(counts, *ungraded[task], in_favour) for task, counts in tasks.items())
        other = unadjusted_verdict([counts.difference for counts in counted if has_enough(counts)], margin)
        if other != verdict:
            yield (
                f"if the ungraded runs had gone {'in favour of' if in_favour else 'against'} the condition, "
                f"it would be '{other}'"
            )


def _with_ungraded(counts: Counts, ungraded: int, baseline_ungraded: int, in_favour: bool) -> Counts:
    """Counts the ungraded runs as passes on one side and as failures on the other."""
    passed, baseline_passed = counts.passed, counts.baseline_passed
    if in_favour:
        passed += ungraded
    else:
        baseline_passed += baseline_ungraded
    return Counts(
        passed, counts.graded + ungraded, baseline_passed, counts.baseline_graded + baseline_ungraded
    )
