"""Exact two-sided tests."""

import math
import sys
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

import numpy as np

ALPHA = 0.05
SMALLEST = sys.float_info.min  # a p-value is never zero
GRID_POINTS = 2_000_000
ENUMERATED_TASKS = 32
HALVINGS = 512  # _on_grid rescales after this many steps, well before a float would overflow
Tail = Callable[[Fraction], float]


class Counts(NamedTuple):
    """One task under a condition and under the baseline."""

    passed: int
    graded: int
    baseline_passed: int
    baseline_graded: int

    @property
    def difference(self) -> Fraction:
        return Fraction(self.passed, self.graded) - Fraction(self.baseline_passed, self.baseline_graded)


def stratified(tasks: Iterable[Counts]) -> float:
    """The exact Cochran-Mantel-Haenszel test: the sum of probabilities no larger than the observed one."""
    chances, observed = np.ones(1), 0
    for task in tasks:
        passes, n, baseline_n = task.passed + task.baseline_passed, task.graded, task.baseline_graded
        fewest, total = max(0, passes - baseline_n), math.comb(n + baseline_n, passes)
        ways = (
            math.comb(n, k) * math.comb(baseline_n, passes - k) for k in range(fewest, min(n, passes) + 1)
        )
        chances = np.convolve(chances, [count / total for count in ways])
        observed += task.passed - fewest
    return _probability(float(chances[chances <= chances[observed] * (1 + 1e-7)].sum()))


class SignFlip:
    """The sign-flip test: how often randomly signed differences give a sum as large as the observed one.

    It is exact unless there are many tasks with many different cell sizes. Then `exact` is false and `p` is
    a close upper bound.
    """

    def __init__(self, differences: Iterable[Fraction]) -> None:
        self._differences = [difference for difference in differences if difference]
        self._sizes = sorted(map(abs, self._differences))
        self._sum = sum(self._differences, Fraction())
        self._scale = math.lcm(*(size.denominator for size in self._sizes))
        self._fits_grid = sum(self._sizes) * self._scale <= GRID_POINTS
        self.untied = len(self._sizes)
        self.exact = self._fits_grid or self.untied <= ENUMERATED_TASKS

    @cached_property
    def p(self) -> float:
        return self._as_large_as(abs(self._sum))

    def significant_without(self, difference: Fraction, alpha: float = ALPHA) -> bool:
        if not difference:
            return self.p < alpha
        # Removing a task shifts any sum by at most that task's size. The two bounds that follow from this
        # nearly always decide the answer, which saves computing a new distribution.
        rest = abs(self._sum - difference)
        if self._as_large_as(rest - abs(difference)) < alpha:
            return True
        if self._as_large_as(rest + abs(difference)) >= alpha:
            return False
        others = list(self._differences)
        others.remove(difference)
        return SignFlip(others).p < alpha

    def _as_large_as(self, size: Fraction) -> float:
        # The sum reaches `size` when the positive terms add up to (total + size) / 2. Both tails are equal.
        return _probability(2 * self._tail((self._total + size) / 2)) if size > 0 else 1.0

    @cached_property
    def _total(self) -> Fraction:
        return sum(self._sizes, Fraction())

    @cached_property
    def _tail(self) -> Tail:
        if self._fits_grid:
            return _on_grid(self._sizes, self._scale)
        if self.exact:
            return _by_halves(self._sizes, self._scale)
        return _on_grid(self._sizes, int(GRID_POINTS / self._total))


def _on_grid(sizes: Sequence[Fraction], scale: int) -> Tail:
    """The chance that a random subset of the sizes reaches a sum. Rounding up can only raise it."""
    steps = [math.ceil(size * scale) for size in sizes]
    chances, spare, reach = np.zeros(sum(steps) + 2), np.zeros(sum(steps) + 2), 1
    chances[0] = 1
    for batch in (steps[start : start + HALVINGS] for start in range(0, len(steps), HALVINGS)):
        for step in batch:
            spare[:step] = chances[:step]
            np.add(chances[step : step + reach], chances[:reach], out=spare[step : step + reach])
            chances, spare, reach = spare, chances, reach + step
        chances *= 0.5 ** len(batch)
    tails = np.cumsum(chances[::-1])[::-1]
    return lambda least: float(tails[min(math.ceil(least * scale), reach)])


def _by_halves(sizes: Sequence[Fraction], scale: int) -> Tail:
    """The same chance as _on_grid gives, computed exactly by a meet-in-the-middle count of subsets."""
    halves = []
    for half in (sizes[::2], sizes[1::2]):
        sums = Counter({0: 1})
        for step in (int(size * scale) for size in half):
            sums += Counter({reached + step: ways for reached, ways in sums.items()})
        halves.append(sums)
    ordered = sorted(halves[1])
    below = [0, *accumulate(halves[1][reached] for reached in ordered)]

    def tail(least: Fraction) -> float:
        needed = math.ceil(least * scale)
        ways = (
            count * (below[-1] - below[bisect_left(ordered, needed - own)])
            for own, count in halves[0].items()
        )
        return sum(ways) / (1 << len(sizes))

    return tail


def holm(p_values: Sequence[float]) -> list[float]:
    adjusted, highest = [1.0] * len(p_values), 0.0
    for rank, place in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        adjusted[place] = highest = min(1.0, max(highest, (len(p_values) - rank) * p_values[place]))
    return adjusted


def _probability(value: float) -> float:
    return min(1.0, max(SMALLEST, value))
