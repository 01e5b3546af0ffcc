"""The differences in pass rate between two conditions, unit by unit and look by look."""

from collections.abc import Hashable, Sequence
from fractions import Fraction
from functools import cached_property

from memkit.analysis.chain_tests import chain_differences
from memkit.analysis.exact import ALPHA, Counts
from memkit.analysis.groups import Group
from memkit.analysis.intervals import p_over_tasks
from memkit.analysis.sequential import History, Looks, OneLook, significance_of
from memkit.analysis.verdicts import fewest_runs, has_enough


def counts_of(group: Group, task: str, condition: str) -> Counts:
    own, baseline = group.graded(task, condition), group.graded(task, group.conditions[0])
    return Counts(
        sum(bool(run.passed) for run in own),
        len(own),
        sum(bool(run.passed) for run in baseline),
        len(baseline),
    )


class Differences:
    """`pair` is a group of two conditions, from `Group.between`. The unit is the task, or else the chain."""

    def __init__(self, pair: Group, split: str) -> None:
        self.pair, self.split = pair, split
        self.baseline, self.condition = pair.conditions
        self.tasks = {task: counts_of(pair, task, self.condition) for task in pair.tasks_of(split)}
        self.fewest = fewest_runs(self.tasks.values())
        self.kept = {task: one for task, one in self.tasks.items() if has_enough(one, self.fewest)}
        self.units = self.among(list(self.kept))
        self.plain = list(map(float, self.units.values()))

    def among(self, tasks: Sequence[str], pair: Group | None = None) -> dict[Hashable, Fraction]:
        pair = pair or self.pair
        if self.pair.series:
            return dict(chain_differences(pair, tasks, self.condition).items())
        counts = {task: counts_of(pair, task, self.condition) for task in tasks}
        return {task: one.difference for task, one in counts.items() if has_enough(one, 1)}

    @property
    def mean(self) -> float:
        return float(sum(self.units.values()) / len(self.units))

    @cached_property
    def history(self) -> History:
        earlier = range(1, self.pair.rounds) if self.pair.planned_looks else ()
        return [*(self.among(list(self.kept), self.pair.up_to(round)) for round in earlier), self.units]

    @cached_property
    def test(self) -> OneLook | Looks:
        return significance_of(self.history, self.pair.planned_looks)

    @cached_property
    def p(self) -> float:
        """It allows for the looks. `chain_tests.p_of` says why chains take the larger of two."""
        if not self.pair.series:
            return self.test.p
        return min(1.0, max(self.test.p, p_over_tasks(self.plain) * ALPHA / self.test.level()))
