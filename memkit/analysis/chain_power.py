"""What a study of chains can detect, from a seeded simulation of its test."""

from bisect import bisect_left
from collections.abc import Sequence

import numpy as np
from scipy.special import stdtrit

from memkit.analysis.exact import ALPHA
from memkit.analysis.power import POWER, TRIALS

MOST_REPETITIONS = 200
CHAIN_SPREAD = 0.15  # the standard deviation of the luck that all tasks of a chain share, in pass rate


def chain_power(sizes: Sequence[int], repetitions: int, effect: float, alpha: float = ALPHA) -> float:
    """`sizes` has the number of tasks of each series. Of the two tests, the interval is the stricter."""
    random, tasks = np.random.default_rng(0), np.tile(sizes, repetitions)
    shape, rate = (TRIALS if len(tasks) < 200 else TRIALS // 8, len(tasks)), 0.5 + effect / 2
    # A beta distribution keeps the mean where it is, also near a pass rate of one.
    weight = max(rate * (1 - rate) / CHAIN_SPREAD**2 - 1, 1)
    rates = random.beta(rate * weight, (1 - rate) * weight, shape) if rate < 1 else np.ones(shape)
    gains = (random.binomial(tasks, rates) - random.binomial(tasks, 1 - rate, shape)) / tasks
    padded = np.hstack([gains, np.tile([-1, 1], (shape[0], 1))])
    error = padded.std(axis=1, ddof=1) / np.sqrt(padded.shape[1])
    clear = padded.mean(axis=1) > stdtrit(padded.shape[1] - 1, 1 - alpha / 2) * error
    return float(np.mean(clear & (2 * 0.5 ** (gains != 0).sum(axis=1) < alpha)))


def smallest_chain_effect(sizes: Sequence[int], repetitions: int, alpha: float = ALPHA) -> float | None:
    if 2 * 0.5 ** (len(sizes) * repetitions) >= alpha:
        return None
    return (
        bisect_left(
            range(100), True, lo=1, key=lambda n: chain_power(sizes, repetitions, n / 100, alpha) >= POWER
        )
        / 100
    )


def repetitions_needed(sizes: Sequence[int], effect: float) -> int | None:
    """None if that is more than MOST_REPETITIONS."""
    if not sizes:
        return None
    counts = range(MOST_REPETITIONS + 1)
    needed = bisect_left(counts, True, lo=1, key=lambda n: chain_power(sizes, n, effect) >= POWER)
    return needed if needed in counts else None
