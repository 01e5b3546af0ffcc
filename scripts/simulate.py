"""Simulates studies with a known effect, and counts how often the report's interval and verdict are right."""

from collections.abc import Callable, Iterator
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from tabulate import tabulate

from memkit.analysis.intervals import over_tasks
from memkit.analysis.verdicts import Rule, task_verdict

Rates = NDArray[np.float64]
Population = Callable[[np.random.Generator, int], tuple[Rates, Rates]]  # baseline rates, condition rates
TRIALS = 20_000
DESIGNS = ((5, 3), (10, 5), (30, 5), (200, 1))


def no_effect(random: np.random.Generator, n: int) -> tuple[Rates, Rates]:
    rates = random.beta(0.5, 0.5, n)
    return rates, rates


def cancelling(random: np.random.Generator, n: int) -> tuple[Rates, Rates]:
    rates = np.where(random.random(n) < 0.5, 0.15, 0.85)
    return rates, 1 - rates


def twenty_points(random: np.random.Generator, n: int) -> tuple[Rates, Rates]:
    rates = random.uniform(0.1, 0.7, n)
    return rates, rates + 0.2


def a_fifth_gain(random: np.random.Generator, n: int) -> tuple[Rates, Rates]:
    return np.where(random.random(n) < 0.2, 0.05, 0.97), np.full(n, 0.97)


def low_to_high(random: np.random.Generator, n: int) -> tuple[Rates, Rates]:
    return random.beta(2, 18, n), random.beta(18, 2, n)


POPULATIONS: dict[str, tuple[Population, float]] = {
    "No effect, U-shaped difficulty": (no_effect, 0),
    "Gains and harms of 70 points that cancel": (cancelling, 0),
    "+20 points everywhere": (twenty_points, 0.2),
    "A fifth gain 92 points, the rest at the ceiling": (a_fifth_gain, 0.2 * 0.92),
    "About 10% to 90%": (low_to_high, 0.8),
}


class Cell(NamedTuple):
    population: str
    design: str
    effect: float
    coverage: float
    claims: float  # the share of studies whose verdict was `helps` or `harms`


def simulate(trials: int = TRIALS) -> Iterator[Cell]:
    random = np.random.default_rng(0)
    for name, (draw, effect) in POPULATIONS.items():
        for tasks, repetitions in DESIGNS:
            covered = claims = 0
            for _ in range(trials):
                baseline, condition = (random.binomial(repetitions, rates) for rates in draw(random, tasks))
                differences = [Fraction(int(gain), repetitions) for gain in condition - baseline]
                low, high = over_tasks(list(map(float, differences)))
                covered += low <= effect <= high
                claims += task_verdict(differences, Rule(margin=0.15)) in ("helps", "harms")
            yield Cell(name, f"{tasks} x {repetitions}", effect, covered / trials, claims / trials)


def as_table(cells: list[Cell]) -> str:
    rows = [
        [name, *(f"{cell.coverage:.1%} / {cell.claims:.1%}" for cell in cells if cell.population == name)]
        for name in POPULATIONS
    ]
    return tabulate(rows, ["Population", *dict.fromkeys(cell.design for cell in cells)], tablefmt="github")


if __name__ == "__main__":
    print(as_table(list(simulate())))
