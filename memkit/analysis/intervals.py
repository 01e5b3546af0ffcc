"""Two-sided intervals. They are 95% intervals, unless `level` gives a lower error rate."""

import math
import statistics
from collections.abc import Sequence

from memkit.analysis.exact import ALPHA

Interval = tuple[float, float]
QUANTILE = 1 - ALPHA / 2
Z = 1.959963984540054  # that quantile of the normal distribution


def wilson(count: int, n: int) -> Interval:
    centre = (count + Z**2 / 2) / (n + Z**2)
    half = Z * math.sqrt(count * (n - count) / n + Z**2 / 4) / (n + Z**2)
    return centre - half if count else 0.0, centre + half if count < n else 1.0


def newcombe(count: int, n: int, baseline_count: int, baseline_n: int) -> Interval:
    """Newcombe's hybrid score interval for the first rate minus the second."""
    rate, (low, high) = count / n, wilson(count, n)
    baseline, (baseline_low, baseline_high) = baseline_count / baseline_n, wilson(baseline_count, baseline_n)
    return (
        rate - baseline - math.hypot(rate - low, baseline_high - baseline),
        rate - baseline + math.hypot(high - rate, baseline - baseline_low),
    )


def t_interval(values: Sequence[float], level: float = ALPHA) -> Interval | None:
    """The t interval of the mean. None if the values do not vary, because it would have zero width."""
    n = len(values)
    if n < 2 or math.isclose(min(values), max(values), abs_tol=1e-12):
        return None
    from scipy.special import stdtrit  # slow to load, and most tables need only Z

    mean = math.fsum(values) / n
    error = math.sqrt(math.fsum((value - mean) ** 2 for value in values) / (n - 1) / n)
    half = float(stdtrit(n - 1, 1 - level / 2)) * error
    return mean - half, mean + half


def over_tasks(differences: Sequence[float], level: float = ALPHA) -> Interval:
    """The interval of the mean difference in pass rate.

    A few tasks can all agree by chance, so a pseudo-task at each end of the scale is added. At a lower
    `level` the interval also spans the plain t interval at that level.
    """
    low, high = t_interval([*differences, -1, 1]) or (-1, 1)
    if level < ALPHA and (plain := t_interval(differences, level)):
        low, high = min(low, plain[0]), max(high, plain[1])
    return max(low, -1.0), min(high, 1.0)


def p_over_tasks(differences: Sequence[float]) -> float:
    """The p-value that goes with that interval: it is under 0.05 if the interval excludes zero."""
    from scipy.special import stdtr

    values = [*differences, -1, 1]
    error = statistics.stdev(values) / math.sqrt(len(values))
    return float(2 * stdtr(len(values) - 1, -abs(statistics.fmean(values)) / error))


def rate_over_tasks(rates: Sequence[float], level: float = ALPHA) -> Interval:
    """The interval of the mean pass rate, by the same method."""
    low, high = over_tasks([2 * rate - 1 for rate in rates], level)
    return (low + 1) / 2, (high + 1) / 2
