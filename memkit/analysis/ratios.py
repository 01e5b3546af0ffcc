"""Compares time, tokens and cost between a condition and the baseline."""

import math
import statistics
from collections.abc import Mapping, Sequence
from typing import Literal

from pydantic import BaseModel

from memkit.analysis.intervals import Interval, t_interval
from memkit.models.run import Run
from memkit.words import few, plural

MEASURES = {"elapsed_s": "elapsed_s", "tokens": "total_tokens", "cost_usd": "cost_usd"}
NAMES = {"elapsed_s": "time", "tokens": "tokens", "cost_usd": "cost"}
Pairs = Mapping[
    str, tuple[Sequence[Run], Sequence[Run]]
]  # by task: the condition's and baseline's graded runs


class Ratio(BaseModel, frozen=True):
    """The geometric mean over tasks of the condition's median divided by the baseline's."""

    measure: str
    runs: Literal["graded", "passing"]  # both are given, because a quick failure is not a saving
    tasks: int
    ratio: float
    interval: Interval | None
    missing: int = 0  # runs of both sides whose value is unknown or incomplete, also in tasks left out


class Gap(BaseModel, frozen=True):
    """What the ratios of one measure do not cover."""

    measure: str
    missing: int  # graded runs under the condition whose value is unknown or incomplete
    baseline_missing: int
    left_out: list[str]  # the tasks that the ratio over all graded runs lacks
    explanation: str


def ratios_of(pairs: Pairs, series: Mapping[str, str], fewest: int, level: float) -> list[Ratio]:
    """Tasks of one of the `series` are not independent, so they count as one value."""
    found = []
    for measure in MEASURES:
        for passing in (False, True):
            chosen = [
                [[run for run in side if run.passed or not passing] for side in pair]
                for pair in pairs.values()
            ]
            each = (_log_ratio(pair, measure, fewest=1 if passing else fewest) for pair in chosen)
            units: dict[str, list[float]] = {}
            for task, log in zip(pairs, each, strict=True):
                if log is not None:
                    units.setdefault(series.get(task, task), []).append(log)
            if logs := list(map(statistics.fmean, units.values())):
                interval = t_interval(logs, level)
                found.append(
                    Ratio(
                        measure=measure,
                        runs="passing" if passing else "graded",
                        tasks=sum(map(len, units.values())),
                        ratio=math.exp(statistics.fmean(logs)),
                        interval=interval and (math.exp(interval[0]), math.exp(min(interval[1], 700))),
                        missing=sum(
                            is_missing(run, measure) for pair in chosen for side in pair for run in side
                        ),
                    )
                )
    return found


def gaps_of(pairs: Pairs, names: tuple[str, str], fewest: int) -> list[Gap]:
    """`names` are those of the condition and the baseline. A measure that no run has is not listed."""
    sides, gaps = [[run for pair in pairs.values() for run in pair[side]] for side in (0, 1)], []
    for measure, key in MEASURES.items():
        if not any(getattr(run, key) for side in sides for run in side):
            continue
        missing = [sum(is_missing(run, measure) for run in side) for side in sides]
        left_out = [task for task, pair in pairs.items() if _log_ratio(pair, measure, fewest) is None]
        if not (any(missing) or left_out):
            continue
        counts = " and ".join(
            f"{count} of {len(side)} runs under {name}"
            for count, side, name in zip(missing, sides, names, strict=True)
            if count
        )
        cause = (
            f"The figure for {NAMES[measure]} is unknown or incomplete in {counts}."
            if counts
            else f"Some medians of {NAMES[measure]} are zero."
        )
        if len(left_out) == len(pairs):
            effect = "No task is left to compare over all graded runs."
        elif left_out:
            effect = (
                f"The ratio over all graded runs leaves out {plural(len(left_out), 'task')}: {few(left_out)}."
            )
        else:
            effect = "The ratios use the other runs."
        gaps.append(
            Gap(
                measure=measure,
                missing=missing[0],
                baseline_missing=missing[1],
                left_out=left_out,
                explanation=f"{cause} {effect}",
            )
        )
    return gaps


def is_missing(run: Run, measure: str) -> bool:
    return getattr(run, MEASURES[measure]) is None or (measure != "elapsed_s" and run.usage_partial)


def is_biased(runs: Sequence[Run], measure: str) -> bool:
    """Whether the median of the known values cannot stand for all of the runs.

    A run that was cut off is seldom a typical one, so leaving it out would favour the side with more of them.
    """
    missing = [run for run in runs if is_missing(run, measure)]
    cut_off = any(run.status != "completed" or run.usage_partial for run in missing)
    return bool(missing) and (cut_off or 2 * len(missing) >= len(runs))


def _log_ratio(pair: Sequence[Sequence[Run]], measure: str, fewest: int) -> float | None:
    medians = []
    for side in pair:
        known = [getattr(run, MEASURES[measure]) for run in side if not is_missing(run, measure)]
        if len(known) < fewest or is_biased(side, measure) or not (median := statistics.median(known)):
            return None
        medians.append(median)
    return math.log(medians[0] / medians[1])
