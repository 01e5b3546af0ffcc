"""Compares time, tokens and cost between a condition and the baseline."""

import math
import statistics
from collections.abc import Sequence
from typing import Literal

from pydantic import BaseModel

from memkit.analysis.intervals import Interval, t_interval
from memkit.analysis.verdicts import FEWEST_REPETITIONS
from memkit.models.run import Run

MEASURES = {"elapsed_s": "elapsed_s", "tokens": "total_tokens", "cost_usd": "cost_usd"}


class Ratio(BaseModel, frozen=True):
    """The geometric mean over tasks of the condition's median divided by the baseline's."""

    measure: str
    runs: Literal["graded", "passing"]  # both are given, because a quick failure is not a saving
    tasks: int
    ratio: float
    interval: Interval | None


def ratios_of(pairs: Sequence[tuple[Sequence[Run], Sequence[Run]]]) -> list[Ratio]:
    """Each pair is a task's graded runs under the condition and under the baseline."""
    found = []
    for measure, key in MEASURES.items():
        for passing in (False, True):
            medians = ([_median(runs, key, passing) for runs in pair] for pair in pairs)
            if logs := [math.log(own / baseline) for own, baseline in medians if own and baseline]:
                interval = t_interval(logs)
                found.append(
                    Ratio(
                        measure=measure,
                        runs="passing" if passing else "graded",
                        tasks=len(logs),
                        ratio=math.exp(statistics.fmean(logs)),
                        interval=interval and (math.exp(interval[0]), math.exp(min(interval[1], 700))),
                    )
                )
    return found


def _median(runs: Sequence[Run], key: str, passing: bool) -> float | None:
    values = (getattr(run, key) for run in runs if run.passed or not passing)
    known: list[float] = [value for value in values if value is not None]
    # The usage of a run that was cut off is a lower bound. Dropping that run would favour short runs.
    if key != "elapsed_s" and any(run.usage_partial for run in runs if run.passed or not passing):
        return None
    return statistics.median(known) if len(known) >= (1 if passing else FEWEST_REPETITIONS) else None
