"""Tests a difference in pass rate when memory accumulates.

The tasks of one chain share a store, so the unit is the chain: one series in one repetition.
"""

import statistics
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from fractions import Fraction

from memkit.analysis.exact import SignFlip
from memkit.analysis.groups import Group
from memkit.analysis.intervals import p_over_tasks
from memkit.analysis.verdicts import FEWEST_UNTIED, Rule, Verdict, verdict_of
from memkit.models.run import Run

Chain = tuple[str, int]  # series and repetition
# Whether a run counts as passed, or None to leave it out. The flag is set for a run of the baseline.
Reading = Callable[[Run, bool], bool | None]


def as_graded(run: Run, is_baseline: bool) -> bool | None:
    return bool(run.passed) if run.graded else None


def chain_differences(
    group: Group, tasks: Collection[str], condition: str, reading: Reading = as_graded
) -> dict[Chain, Fraction]:
    """For each chain, the mean over those of its tasks that have a result on both sides."""
    gains: dict[Chain, list[int]] = {}
    for task in tasks:
        own, baseline = (
            {
                run.repetition: reading(run, side)
                for run in (*group.lost(task, name), *group.graded(task, name))
            }
            for name, side in ((condition, False), (group.conditions[0], True))
        )
        for repetition, passed in own.items():
            if passed is not None and (other := baseline.get(repetition)) is not None:
                gains.setdefault((group.series_of(task), repetition), []).append(passed - other)
    return {chain: Fraction(sum(own), len(own)) for chain, own in gains.items()}


def chain_rates(group: Group, tasks: Collection[str], condition: str) -> list[float]:
    passes: dict[Chain, list[bool]] = {}
    for run in (run for task in tasks for run in group.graded(task, condition)):
        passes.setdefault((group.series_of(run.task), run.repetition), []).append(bool(run.passed))
    return list(map(statistics.fmean, passes.values()))


def p_of(differences: Collection[Fraction]) -> float:
    """The larger of two p-values.

    The sign-flip test is exact if memory does nothing. If a rare fault spoils a whole chain and the other
    chains gain a little, the differences are skewed and that test claims too much. The test behind the
    interval guards against that.
    """
    return max(SignFlip(differences).p, p_over_tasks(list(map(float, differences))))


def p_of_series(differences: Mapping[Chain, Fraction]) -> float | None:
    """With the series as the unit. None if there are too few for any result to be significant."""
    by_series: dict[str, list[Fraction]] = {}
    for (series, _), difference in differences.items():
        by_series.setdefault(series, []).append(difference)
    means = [sum(own, Fraction()) / len(own) for own in by_series.values()]
    if len(means) < FEWEST_UNTIED:
        return None
    # Series with more graded chains weigh more in the verdict, so the two could point in opposite ways.
    return SignFlip(means).p if sum(means) * sum(differences.values()) > 0 else 1.0


def chain_verdict(differences: Collection[Fraction], rule: Rule) -> Verdict:
    return verdict_of(
        list(map(float, differences)), bool(differences) and p_of(differences) < rule.alpha, rule
    )


def chain_instabilities(
    verdict: Verdict, group: Group, kept: Sequence[str], tasks: Sequence[str], condition: str, rule: Rule
) -> Iterator[str]:
    """What would change the verdict. `kept` are those of the tasks that have enough graded runs."""
    differences = chain_differences(group, kept, condition)
    without = {
        f"the task {task}": chain_differences(group, {*kept} - {task}, condition).values() for task in kept
    } | {
        f"repetition {chain[1]} of {chain[0]}": {
            one: own for one, own in differences.items() if one != chain
        }.values()
        for chain in differences
    }
    for what, rest in without.items():
        if (other := chain_verdict(rest, rule)) != verdict:
            yield f"without {what} it would be '{other}'"
            break
    if not any(group.lost(task, name) for task in tasks for name in (condition, group.conditions[0])):
        return
    for in_favour in (False, True):
        counted = chain_differences(group, tasks, condition, assuming(in_favour, lambda run: not run.graded))
        if (other := chain_verdict(counted.values(), rule)) != verdict:
            yield (
                f"if the ungraded runs had gone {'in favour of' if in_favour else 'against'} the condition, "
                f"it would be '{other}'"
            )


def assuming(in_favour: bool, is_open: Callable[[Run], bool]) -> Reading:
    """Counts each open run as a pass on one side and as a failure on the other."""
    return lambda run, is_baseline: in_favour != is_baseline if is_open(run) else as_graded(run, is_baseline)
