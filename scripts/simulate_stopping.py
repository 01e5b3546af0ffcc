"""Simulates studies that may stop early, beside the fixed design on the same runs."""

from collections.abc import Hashable, Iterator
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from simulate import POPULATIONS, Population, Rates
from tabulate import tabulate

from memkit.analysis.exact import ALPHA, SignFlip
from memkit.analysis.intervals import over_tasks
from memkit.analysis.sequential import Looks
from memkit.analysis.stopping import pass_rate_stop

TRIALS = 4000
TASKS, ROUNDS = 30, 5


def thirty_five_points(random: np.random.Generator, n: int) -> tuple[Rates, Rates]:
    rates = random.uniform(0.1, 0.6, n)
    return rates, rates + 0.35


STUDIED: dict[str, tuple[Population, float]] = {
    **{name: one for name, one in POPULATIONS.items() if one[1] < 0.5},
    "+35 points everywhere": (thirty_five_points, 0.35),
}


class Cell(NamedTuple):
    population: str
    effect: float
    claims: float  # the share of studies whose verdict was `helps` or `harms`
    fixed_claims: float
    sessions: float  # as a share of the fixed design's
    coverage: float
    estimate: float  # the mean difference at the stop


def simulate(trials: int = TRIALS, seed: int = 0) -> Iterator[Cell]:
    random = np.random.default_rng(seed)
    for name, (draw, effect) in STUDIED.items():
        totals = np.zeros(5)
        for _ in range(trials):
            baseline, condition = (
                random.binomial(1, rates, (ROUNDS, TASKS)) for rates in draw(random, TASKS)
            )
            totals += _study(np.cumsum(condition - baseline, axis=0), effect)
        yield Cell(name, effect, *map(float, totals / trials))


def _study(gains: NDArray[np.int64], effect: float) -> list[float]:
    """`gains` has each task's total after each round."""
    history: list[dict[Hashable, Fraction]] = [
        {task: Fraction(int(gain), round) for task, gain in enumerate(row)}
        for round, row in enumerate(gains, 1)
    ]
    stops = ((round, pass_rate_stop(history[:round], ROUNDS)) for round in range(1, ROUNDS))
    rounds, reason = next((stop for stop in stops if stop[1]), (ROUNDS, None))
    looks, latest = Looks(history[:rounds], ROUNDS), list(map(float, history[rounds - 1].values()))
    low, high = over_tasks(latest, looks.level())
    return [
        reason != "futility" and looks.significant_at(ALPHA),
        SignFlip(history[-1].values()).p < ALPHA,
        rounds / ROUNDS,
        low <= effect <= high,
        float(np.mean(latest)),
    ]


def as_table(cells: list[Cell]) -> str:
    rows = [
        [
            *(one.population, f"{one.claims:.1%}", f"{one.fixed_claims:.1%}", f"{one.sessions:.2f}"),
            *(f"{one.coverage:.1%}", f"{100 * one.estimate:+.1f}"),
        ]
        for one in cells
    ]
    headers = ["Population", "Claims", "Claims if fixed", "Sessions", "Coverage", "Mean estimate"]
    return tabulate(rows, headers, tablefmt="github", disable_numparse=True)


if __name__ == "__main__":
    print(as_table(list(simulate())))
