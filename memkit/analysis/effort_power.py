"""What saving a study can detect, from a seeded simulation. A t test stands in for the sign-flip test."""

import math
import statistics
import warnings
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel
from scipy.special import stdtrit

from memkit.analysis.effort_values import Measure, value_of
from memkit.analysis.intervals import QUANTILE
from memkit.analysis.power import POWER
from memkit.analysis.verdicts import FEWEST_UNTIED
from memkit.models.run import Run

RUN_SPREAD = 0.35  # the standard deviation of the logarithm of effort, between runs of one task
TASK_SPREAD = 0.15  # and of the logarithm of the true ratio, between tasks
PASS_RATE = 0.9
DRAWN_RUNS = 400_000


class EffortPower(BaseModel, frozen=True):
    measure: Measure
    smallest_saving: float | None  # such as 0.2 for a fifth less
    no_worse: float  # the chance of showing that the pass rate is no worse, if in truth it is the same
    run_spread: float
    pass_rate: float
    from_pilot: bool  # whether `run_spread` was measured


def effort_power(measure: Measure, units: int, runs: int, margin: float, pilot: Sequence[Run]) -> EffortPower:
    """A unit is a task with that many `runs` on each side, or a chain of that many tasks."""
    graded = [run for run in pilot if run.kind == "task" and run.graded]
    measured = _run_spread(graded, measure)
    spread = RUN_SPREAD if measured is None else measured
    rate = statistics.fmean(bool(run.passed) for run in graded) if graded else PASS_RATE
    saving, no_worse = _simulate(units, runs, margin, spread, rate) if units >= FEWEST_UNTIED else (None, 0)
    return EffortPower(
        measure=measure,
        smallest_saving=saving,
        no_worse=no_worse,
        run_spread=spread,
        pass_rate=rate,
        from_pilot=measured is not None,
    )


def _run_spread(pilot: Sequence[Run], measure: Measure) -> float | None:
    cells: dict[tuple[str, str], list[float]] = {}
    for run in pilot:
        if value := value_of(run, measure):
            cells.setdefault((run.task, run.condition), []).append(math.log(value))
    variances = [statistics.variance(logs) for logs in cells.values() if len(logs) > 1]
    return math.sqrt(statistics.fmean(variances)) if variances else None


def _simulate(units: int, runs: int, margin: float, spread: float, rate: float) -> tuple[float | None, float]:
    random = np.random.default_rng(0)
    shape = 2, min(max(DRAWN_RUNS // (2 * units * runs), 100), 4000), units, runs
    logs, passed = random.normal(0, spread, shape), random.random(shape) < rate
    logs[0] += random.normal(0, TASK_SPREAD, (*shape[1:3], 1))
    with warnings.catch_warnings(action="ignore"):  # a task may have no passing run
        medians = np.nanmedian(np.stack([logs, np.where(passed, logs, np.nan)]), axis=-1)
        highest = _ends(medians[:, 0] - medians[:, 1])[1].max(axis=0)
    gains = passed[0].mean(axis=-1) - passed[1].mean(axis=-1)
    lowest = _ends(np.hstack([gains, np.tile([-1, 1], (shape[1], 1))]))[0]
    # A saving shifts every logarithm alike, so it is found if it exceeds the upper end of the interval.
    needed = float(np.quantile(highest, POWER, method="higher"))
    saving = max(1 - math.exp(-needed), margin) if math.isfinite(needed) else None
    return saving and math.ceil(round(100 * saving, 6)) / 100, float(np.mean(lowest > -margin))


def _ends(values: NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Of the t interval along the last axis. It has no ends if too few values are known."""
    n = (~np.isnan(values)).sum(axis=-1)
    half = stdtrit(n - 1, QUANTILE) * np.nanstd(values, axis=-1, ddof=1) / np.sqrt(n)
    mean, half = np.nan_to_num(np.nanmean(values, axis=-1)), np.where(n < FEWEST_UNTIED, np.inf, half)
    return mean - half, mean + half
