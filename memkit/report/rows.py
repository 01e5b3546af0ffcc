"""The report as CSV."""

from collections.abc import Sequence

from memkit.analysis.cells import ApplicabilityCounts, Cell
from memkit.analysis.rates import Rate, Spread
from memkit.report.model import Report
from memkit.report.text import to_csv

RATES = ("retrieved", "false_matches", "looked_first", "shortcut_trace", "duplicates", "stale_claims")
PARTS = {
    **dict.fromkeys(
        ("elapsed_s", "tokens", "cost_usd", "context_tokens_estimate", "created", "modified", "deleted"),
        tuple(Spread.model_fields),
    ),
    **dict.fromkeys((*RATES, "baseline_looked_first", "baseline_shortcut_trace"), tuple(Rate.model_fields)),
    "applicability": tuple(ApplicabilityCounts.model_fields),
}


def report_csv(reports: Sequence[Report]) -> str:
    """One row for each cell, or for each control if there are no tasks. The last columns name the study."""
    rows: list[dict[str, object]] = []
    controls_only = not any(report.tasks for report in reports)
    for report in reports:
        own = (
            [one.model_dump() for one in report.controls] if controls_only else list(map(_row, report.tasks))
        )
        about = report.model_dump(include={"agent", "calibration", "sandbox"}) | {"study": report.name}
        rows += [row | about for row in own]
    headers = list(rows[0]) if rows else ["task", "condition", "runs", "graded", "passed"]
    return to_csv(headers, [[row.get(name) for name in headers] for row in rows])


def _row(cell: Cell) -> dict[str, object]:
    row: dict[str, object] = {}
    for name, value in cell.model_dump(exclude={"interval"}).items():
        if name in PARTS:
            row |= {f"{name}_{part}": value and _plain(value[part]) for part in PARTS[name]}
        else:
            row[name] = value
    low, high = (round(end, 4) for end in cell.interval) if cell.interval else (None, None)
    return row | {"passed": cell.passed if cell.graded else None, "interval_low": low, "interval_high": high}


def _plain(number: float) -> float:
    return int(number) if number == int(number) else number
