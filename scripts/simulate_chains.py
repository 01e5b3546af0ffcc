"""Simulates studies whose memory accumulates, with luck and faults that hit a whole chain."""

from collections.abc import Callable, Iterator
from fractions import Fraction
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from tabulate import tabulate

from memkit.analysis.chain_tests import chain_verdict, p_of_series
from memkit.analysis.exact import ALPHA
from memkit.analysis.intervals import over_tasks
from memkit.analysis.verdicts import Rule, task_verdict

Rates = NDArray[np.float64]  # by series, repetition and task
Shape = tuple[int, int, int]
Population = Callable[[np.random.Generator, Shape], tuple[Rates, Rates]]  # baseline rates, condition rates
TRIALS = 10_000
TASKS = 5
DESIGNS = ((4, 5), (2, 3), (6, 5))  # series and repetitions
RULE = Rule(margin=0.15)
CLAIMS = ("helps", "harms")


def _difficulty(random: np.random.Generator, shape: Shape, low: float, high: float) -> Rates:
    return np.broadcast_to(random.uniform(low, high, (shape[0], 1, shape[2])), shape)


def _hit(random: np.random.Generator, shape: Shape, share: float) -> NDArray[np.bool_]:
    return np.broadcast_to(random.random((*shape[:2], 1)) < share, shape)


def luck(random: np.random.Generator, shape: Shape) -> tuple[Rates, Rates]:
    rates = _difficulty(random, shape, 0.35, 0.65)
    return rates, rates + np.where(_hit(random, shape, 0.5), -0.35, 0.35)


def faults(share: float, low: float, high: float) -> Population:
    """A fault fails every task of its chain, and the other chains gain just enough to make up for it."""

    def draw(random: np.random.Generator, shape: Shape) -> tuple[Rates, Rates]:
        rates = _difficulty(random, shape, low, high)
        return rates, np.where(_hit(random, shape, share), 0, rates / (1 - share))

    return draw


def series_differ(random: np.random.Generator, shape: Shape) -> tuple[Rates, Rates]:
    rates = _difficulty(random, shape, 0.35, 0.65)
    return rates, rates + random.choice([-0.35, 0.35], (shape[0], 1, 1))


def gain(share: float) -> Population:
    """A fault empties the store, so its chain gains nothing. Over all chains the gain is 35 points."""

    def draw(random: np.random.Generator, shape: Shape) -> tuple[Rates, Rates]:
        rates = _difficulty(random, shape, 0.1, 0.55)
        return rates, rates + np.where(_hit(random, shape, share), 0, 0.35 / (1 - share))

    return draw


# Each with its effect on the study's own series. None: it varies between studies, around zero.
POPULATIONS: dict[str, tuple[Population, float | None]] = {
    "No effect; each chain is 35 points luckier or unluckier": (luck, 0),
    "No net effect; a fault ruins 1 chain in 4": (faults(0.25, 0.45, 0.75), 0),
    "No net effect; a fault ruins 1 chain in 10, near the ceiling": (faults(0.1, 0.85, 0.9), 0),
    "Each series gains or loses 35 points": (series_differ, None),
    "+35 points": (gain(0), 0.35),
    "+35 points, although 1 chain in 5 loses its store": (gain(0.2), 0.35),
}


class Cell(NamedTuple):
    population: str
    design: tuple[int, int]
    effect: float | None
    coverage: float
    claims: float  # the share of studies whose verdict was `helps` or `harms`
    wider_claims: float  # those in which it was said to cover other series too
    by_task: float  # the claims that a test would make which took the tasks to be independent


def simulate(trials: int = TRIALS) -> Iterator[Cell]:
    random = np.random.default_rng(0)
    for name, (draw, effect) in POPULATIONS.items():
        for series, repetitions in DESIGNS:
            shape, counts = (series, repetitions, TASKS), np.zeros(4)
            for _ in range(trials):
                rates = draw(random, shape)
                baseline, condition = (random.binomial(1, own) for own in rates)
                gains = condition - baseline
                chains = {
                    (str(one), repetition): Fraction(int(total), TASKS)
                    for (one, repetition), total in np.ndenumerate(gains.sum(axis=2))
                }
                low, high = over_tasks(list(map(float, chains.values())))
                is_claimed = chain_verdict(chains.values(), RULE) in CLAIMS
                tasks = [Fraction(int(total), repetitions) for total in gains.sum(axis=1).flat]
                counts += np.array(
                    [
                        low <= (np.mean(rates[1] - rates[0]) if effect is None else effect) <= high,
                        is_claimed,
                        is_claimed and (p_of_series(chains) or 1) < ALPHA,
                        task_verdict(tasks, RULE) in CLAIMS,
                    ]
                )
            yield Cell(name, (series, repetitions), effect, *map(float, counts / trials))


def as_table(cells: list[Cell]) -> str:
    rows = []
    for name in POPULATIONS:
        own = [cell for cell in cells if cell.population == name]
        figures = (f"{cell.coverage:.1%} / {cell.claims:.1%}" for cell in own)
        rows.append([name, *figures, f"{own[-1].wider_claims:.1%}", f"{own[0].by_task:.1%}"])
    designs = [f"{series} x {repetitions}" for series, repetitions in DESIGNS]
    headers = ["Population", *designs, f"Other series, {designs[-1]}", f"By task, {designs[0]}"]
    return tabulate(rows, headers, tablefmt="github")


if __name__ == "__main__":
    print(as_table(list(simulate())))
