"""Reads what a fixture's own measure printed."""

import json
import math

from memkit.models.outcome import Measurement
from memkit.models.run import Value
from memkit.redact import Redactor

FAILED = "the fixture's measure"
MAX_KEYS = 100


def values_of(measurement: Measurement) -> tuple[dict[str, Value] | None, list[str]]:
    """Returns the measure's numbers and labels, and notes on any that are not available."""
    if measurement.exit_code != 0:
        how = "timed out" if measurement.exit_code is None else f"exited {measurement.exit_code}"
        return None, [f"{FAILED} {how}, so its figures are not available"]
    try:
        printed = Redactor({}).value(json.loads(measurement.printed.removeprefix("\ufeff")))
    except (ValueError, RecursionError):
        printed = None
    if not isinstance(printed, dict) or len(printed) > MAX_KEYS:
        return None, [
            f"{FAILED} did not print one JSON object of up to {MAX_KEYS} keys, "
            "so its figures are not available"
        ]
    unusable = [key for key, value in printed.items() if not _usable(value)]
    notes = []
    if unusable:
        notes.append(f"{FAILED} gave neither a number nor a label for {', '.join(unusable)}")
    return {key: None if key in unusable else value for key, value in printed.items()}, notes


def _usable(value: object) -> bool:
    return (
        abs(value) < 1e300 and math.isfinite(value)
        if isinstance(value, int | float)
        else isinstance(value, str | None)
    )
