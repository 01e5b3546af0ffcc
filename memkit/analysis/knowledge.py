"""Counts the tasks of each kind of knowledge apart. No kind gets a verdict."""

import statistics
from collections.abc import Iterator, Sequence
from typing import get_args

from pydantic import BaseModel

from memkit.analysis.chain_tests import chain_differences, chain_rates
from memkit.analysis.comparisons import Comparison
from memkit.analysis.differences import counts_of
from memkit.analysis.exact import ALPHA
from memkit.analysis.groups import Group
from memkit.analysis.intervals import Interval, over_tasks, rate_over_tasks
from memkit.analysis.practice_cost import effort_pairs
from memkit.analysis.ratios import Ratio, ratios_of
from memkit.fixtures.definition import Knowledge
from memkit.words import plural, points, points_between

TOLD = (
    "A gain on told tasks measures the memory system, since the agent has no other way to learn what they "
    "need. It says nothing of how common such tasks are."
)


class KnowledgeCounts(BaseModel, frozen=True):
    """The tasks of one kind and one split, under one condition."""

    knowledge: str | None  # None: their fixtures do not say
    split: str
    condition: str
    baseline: str
    task_names: list[str]  # those that can run under the condition
    tasks: int  # those of them that have a graded run
    graded: int
    passed: int
    ungraded: int
    pass_rate: float | None  # the mean over tasks
    pass_rate_interval: Interval | None
    compared: int  # the tasks with enough graded runs on both sides; the figures below rest on them
    better: int
    worse: int
    difference: float | None
    interval: Interval | None
    ratios: list[Ratio]
    group: str


def count_by_knowledge(group: Group, comparisons: Sequence[Comparison]) -> list[KnowledgeCounts]:
    """Empty if no task names its kind."""
    found: list[KnowledgeCounts] = []
    whole = {(one.split, one.condition): one for one in comparisons if one.group == group.label}
    for split in ("holdout", "dev") if group.knowledge else ():
        for kind in (*get_args(Knowledge), None):
            own = [task for task in group.splits if group.splits[task] == split]
            if tasks := [task for task in own if group.knowledge.get(task) == kind]:
                found += [
                    _count(group, kind, tasks, name, whole.get((split, name))) for name in group.conditions
                ]
    return found


def _count(
    group: Group, kind: str | None, tasks: Sequence[str], condition: str, whole: Comparison | None
) -> KnowledgeCounts:
    """`whole` is the comparison over all kinds. A kind has the same rounds, tasks and error rate."""
    baseline, level = group.conditions[0], whole.rule.level if whole else ALPHA
    group = whole.data.pair if whole else group
    counts = {task: counts_of(group, task, condition) for task in tasks if condition in group.available[task]}
    rates = [one.passed / one.graded for one in counts.values() if one.graded]
    compared = [task for task in counts if whole and task in whole.data.kept]
    differences = [counts[task].difference for task in compared]
    units, rate_units = differences, rates
    if group.series:
        units = list(chain_differences(group, compared, condition).values())
        rate_units = chain_rates(group, counts, condition)
    graded = sum(one.graded for one in counts.values())
    return KnowledgeCounts(
        knowledge=kind,
        split=group.splits[tasks[0]],
        condition=condition,
        baseline=baseline,
        task_names=list(counts),
        tasks=len(rates),
        graded=graded,
        passed=sum(one.passed for one in counts.values()),
        ungraded=sum(len(group.attempts(task, condition)) for task in counts) - graded,
        pass_rate=statistics.fmean(rate_units) if rates else None,
        pass_rate_interval=rate_over_tasks(rate_units, level) if rates else None,
        compared=len(compared),
        better=sum(one > 0 for one in differences),
        worse=sum(one < 0 for one in differences),
        difference=float(sum(units) / len(units)) if units else None,
        interval=over_tasks(list(map(float, units)), level) if units else None,
        ratios=ratios_of(
            effort_pairs(group, compared, condition), group.series, whole.fewest_runs if whole else 1, level
        ),
        group=group.label,
    )


def parts_of_verdict(counts: Sequence[KnowledgeCounts], deciding: Comparison | None) -> list[KnowledgeCounts]:
    """The kinds that the deciding comparison is made of."""
    key = deciding and (deciding.group, deciding.split, deciding.condition)
    return [one for one in counts if one.compared and (one.group, one.split, one.condition) == key]


def knowledge_warnings(counts: Sequence[KnowledgeCounts], deciding: Comparison | None) -> Iterator[str]:
    parts = parts_of_verdict(counts, deciding)
    for one in (one for one in parts if one.knowledge == "unrelated"):
        if one.interval and one.interval[0] > 0:
            yield (
                f"{one.condition} also raised the pass rate on {plural(one.compared, 'unrelated task')}, "
                f"by {points(one.difference or 0)} points ({points_between(one.interval)}). Their lessons "
                "are of no use, so the gain may not come from what the memory says."
            )
        elif (
            deciding
            and deciding.verdict == "helps"
            and not any((other.difference or 0) > 0 for other in parts if other is not one)
        ):
            yield "The whole gain is on unrelated tasks, whose lessons are of no use."
