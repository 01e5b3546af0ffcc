"""Estimates the time and cost of planned runs from the runs of a pilot study."""

import statistics
from collections import defaultdict
from collections.abc import Sequence

from pydantic import BaseModel

from memkit.analysis.growth import work_of
from memkit.analysis.ratios import is_missing
from memkit.models.plan import Slot
from memkit.models.run import Run


class Forecast(BaseModel, frozen=True):
    expected: float
    low: float  # the total if every run matches the lowest comparable value in the pilot
    high: float
    pilot_runs: int
    missing: int = 0  # the pilot's graded runs whose value is unknown or incomplete


def forecast(slots: Sequence[Slot], pilot: Sequence[Run], key: str) -> Forecast | None:
    """Estimates each run from the pilot's most similar runs, in the order that _match_keys gives."""
    known = [(run, value) for run in pilot if run.graded and (value := getattr(run, key)) is not None]
    if not known or not slots:
        return None
    values: defaultdict[tuple[str, ...], list[float]] = defaultdict(list)
    for run, value in known:
        for match_key in _match_keys(Slot.of(run)):
            values[match_key].append(value)
    figures = {name: (statistics.fmean(found), min(found), max(found)) for name, found in values.items()}
    each = (next(figures[name] for name in _match_keys(slot) if name in figures) for slot in slots)
    expected, low, high = map(sum, zip(*each, strict=True))
    missing = sum(is_missing(run, key) for run in pilot if run.graded)
    return Forecast(expected=expected, low=low, high=high, pilot_runs=len(known), missing=missing)


def _match_keys(slot: Slot) -> list[tuple[str, ...]]:
    kind = work_of(slot)
    return [(kind, slot.condition, slot.task), (kind, slot.condition), (kind,), ()]
