"""Statistical power: what a study can detect, from a seeded simulation of the sign-flip test."""

from bisect import bisect_left

import numpy as np
from scipy.special import binom, ndtri

from memkit.analysis.exact import ALPHA
from memkit.analysis.verdicts import FEWEST_UNTIED

POWER = 0.8
TRIALS = 4000
MOST_TASKS = 100_000
EXACT_UP_TO = 600  # tasks times repetitions; beyond it the normal approximation is close enough


def power(tasks: int, repetitions: int, effect: float, alpha: float = ALPHA) -> float:
    """The chance of `helps` if every task gains `effect`, around a pass rate of one half."""
    passes = np.arange(repetitions + 1)
    rates = (0.5 + effect / 2, 0.5 - effect / 2)
    own, baseline = (binom(repetitions, passes) * p**passes * (1 - p) ** passes[::-1] for p in rates)
    chances, gains = np.convolve(own, baseline[::-1]), np.arange(-repetitions, repetitions + 1)
    # For each trial, the number of tasks with each gain.
    drawn = np.random.default_rng(0).multinomial(tasks, chances / chances.sum(), TRIALS)
    observed = drawn @ gains
    if tasks * repetitions > EXACT_UP_TO and tasks > 50:
        return float(np.mean(observed - 1 > ndtri(1 - alpha / 2) * np.sqrt(drawn @ gains**2)))
    # The null distribution of each trial's sum at once, from its characteristic function.
    size = 2 * int((drawn @ abs(gains)).max()) + 2
    angles = 2 * np.pi * np.fft.rfftfreq(size)
    spectrum = np.ones((TRIALS, len(angles)))
    for gain in range(1, repetitions + 1):
        alike = drawn[:, repetitions + gain] + drawn[:, repetitions - gain]
        spectrum *= (np.cos(gain * angles) ** np.arange(tasks + 1)[:, None])[alike]
    sums = np.fft.irfft(spectrum, size)[:, : size // 2]
    p = 2 * (sums * (np.arange(size // 2) >= observed[:, None])).sum(axis=1)
    return float(np.mean((observed > 0) & (p < alpha)))


def smallest_effect(tasks: int, repetitions: int, alpha: float = ALPHA) -> float | None:
    """The smallest detectable gain, to a whole percentage point. None if no gain could be detected."""
    if 2 * 0.5**tasks >= alpha:
        return None
    return (
        bisect_left(range(101), True, lo=1, key=lambda n: power(tasks, repetitions, n / 100, alpha) >= POWER)
        / 100
    )


def tasks_needed(effect: float, repetitions: int) -> int | None:
    """The number of tasks needed to detect `effect`. None if that is more than MOST_TASKS."""
    enough = FEWEST_UNTIED
    while power(enough, repetitions, effect) < POWER:
        if (enough := 2 * enough) > MOST_TASKS:
            return None
    fewest = max(enough // 2, FEWEST_UNTIED)
    return bisect_left(range(enough), True, lo=fewest, key=lambda n: power(n, repetitions, effect) >= POWER)
