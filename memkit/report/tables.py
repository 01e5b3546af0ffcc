"""Draws the report."""

import textwrap
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from memkit.analysis.cells import ApplicabilityCounts, Cell, Rate, Spread
from memkit.errors import MemkitError
from memkit.report.model import Report
from memkit.report.text import NOT_AVAILABLE, markdown, one_line, table, to_csv
from memkit.study.protocol import CONDITIONS

ReportFormat = Literal["table", "markdown", "csv", "json"]
WIDTH = 110
PARTS = {
    **dict.fromkeys(("elapsed_s", "tokens", "cost_usd"), tuple(Spread.model_fields)),
    **dict.fromkeys(
        ("retrieved", "false_matches", "looked_first", "baseline_looked_first"), tuple(Rate.model_fields)
    ),
    **dict.fromkeys(("shortcut_trace", "baseline_shortcut_trace"), tuple(Rate.model_fields)),
    "applicability": tuple(ApplicabilityCounts.model_fields),
}


@dataclass(frozen=True)
class Section:
    title: str
    legend: str
    headers: list[str]
    rows: list[list[str]]


def render_report(report: Report, format: ReportFormat = "table") -> str:
    if format == "json":
        return report.model_dump_json(indent=2) + "\n"
    if format == "csv":
        return _csv(report)
    if format not in ("table", "markdown"):
        raise MemkitError(f"'{format}' is not a report format; use table, markdown, csv or json.")
    return _document(report, as_markdown=format == "markdown")


def _document(report: Report, as_markdown: bool) -> str:
    def heading(text: str, level: int) -> str:
        return (
            f"{'#' * level} {markdown(text)}"
            if as_markdown
            else f"{one_line(text)}\n{'=' * len(one_line(text))}"
        )

    def paragraph(text: str, bullet: str = "") -> str:
        if as_markdown:
            return bullet + markdown(text)
        return textwrap.fill(
            bullet + one_line(text), WIDTH, subsequent_indent=" " * len(bullet), break_on_hyphens=False
        )

    blocks = [f"**{report.notice}**" if as_markdown else report.notice] if report.notice else []
    blocks += [heading(f"Study: {report.name}", 1), paragraph(_provenance(report))]
    if report.warnings:
        blocks += [heading("Warnings", 2), "\n".join(paragraph(text, "- ") for text in report.warnings)]
    for section in (_grid(report), _effort(report), _use_of_memory(report), _self_reported(report)):
        if section.rows:
            drawn = table(section.headers, section.rows, as_markdown=as_markdown)
            blocks += [heading(section.title, 2), paragraph(section.legend), drawn]
    blocks += [heading("Limits", 2), "\n".join(paragraph(text, "- ") for text in report.limitations)]
    return "\n\n".join(blocks) + "\n"


def _provenance(report: Report) -> str:
    versions = ", ".join(report.agent_versions) or NOT_AVAILABLE
    models = "none" if report.calibration else ", ".join(report.models) or NOT_AVAILABLE
    attempts, graded = (sum(getattr(cell, name) for cell in report.tasks) for name in ("runs", "graded"))
    return (
        f"Agent: {report.agent} ({versions}). Model: {models}. Skill text: {report.skill_version}. "
        f"Sandbox: {report.sandbox}. Repetitions: {report.repetitions}. "
        f"Graded: {graded} of {attempts} attempts."
    )


def _grid(report: Report) -> Section:
    rows: dict[str, list[str]] = {}
    for cell in report.tasks:
        ungraded = f" (+{cell.ungraded} ungraded)" if cell.ungraded else ""
        rows.setdefault(cell.task, [cell.task, cell.split]).append(_passed(cell) + ungraded)
    legend = f"Passed of graded runs, by the hidden check. The baseline is {report.conditions[0]}."
    return Section("Was the task solved?", legend, ["task", "split", *report.conditions], list(rows.values()))


def _effort(report: Report) -> Section:
    priced = any(cell.cost_usd for cell in report.tasks)
    headers = ["task", "condition", "passed", "ungraded", "seconds", "tokens", *(["USD"] if priced else [])]
    rows = [
        [
            *(cell.task, cell.condition, _passed(cell), str(cell.ungraded)),
            _spread(cell.elapsed_s, cell.graded, 2 if cell.elapsed_s and cell.elapsed_s.max < 10 else 1),
            _spread(cell.tokens, cell.graded, 0),
            *([_spread(cell.cost_usd, cell.graded, 4)] if priced else []),
        ]
        for cell in report.tasks
    ]
    legend = "Minimum / median / maximum over graded runs; n is given where only some of them have a figure."
    return Section("What did it take?", legend, headers, rows)


def _use_of_memory(report: Report) -> Section:
    headers = [
        "task",
        "condition",
        "retrieved",
        "applicability",
        "looked first (baseline)",
        "shortcut (baseline)",
    ]
    rows = [
        [
            *(cell.task, cell.condition, _rate(cell.retrieved, cell.graded)),
            _counts(cell.applicability.model_dump() if cell.applicability else {}),
            _beside(cell.looked_first, cell.baseline_looked_first),
            _beside(cell.shortcut_trace, cell.baseline_shortcut_trace),
        ]
        for cell in report.tasks
        if CONDITIONS[cell.condition]
    ]
    legend = (
        "Each rate is of the graded runs in which it could be observed. Looked first: a file that the record "
        "tracks was read before the first edit, and after any retrieval. Shortcut: the work bears the "
        "trace of the stale advice. An agent may do either with no memory, "
        "so the baseline's rate stands beside each."
    )
    return Section("Was the record retrieved, and how was it applied?", legend, headers, rows)


def _self_reported(report: Report) -> Section:
    verifications = [
        f"{entry.verification['command']}: {entry.verification['result']}" for entry in report.self_reported
    ]
    shared = len(set(verifications)) == 1
    rows = [
        [
            entry.task,
            entry.condition,
            entry.record_id,
            _counts(entry.evidence_status),
            *([] if shared else [text]),
        ]
        for entry, text in zip(report.self_reported, verifications, strict=True)
    ]
    legend = "The helper's hash comparison and the records' own verification text. Neither observes a run."
    if shared:
        legend += f" Every record says: {verifications[0]}"
    headers = ["task", "condition", "record", "hash status (runs)", *([] if shared else ["verification"])]
    return Section("Self-reported", legend, headers, rows)


def _passed(cell: Cell) -> str:
    return f"{cell.passed}/{cell.graded}" if cell.graded else NOT_AVAILABLE


def _rate(rate: Rate | None, graded: int = 0) -> str:
    if not rate:
        return NOT_AVAILABLE
    return f"{rate.count}/{rate.n}" + (f", {graded - rate.n} unknown" if graded > rate.n else "")


def _beside(rate: Rate | None, baseline: Rate | None) -> str:
    return f"{_rate(rate)} ({_rate(baseline)})" if rate or baseline else NOT_AVAILABLE


def _counts(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count} {name}" for name, count in counts.items() if count) or NOT_AVAILABLE


def _spread(spread: Spread | None, graded: int, decimals: int) -> str:
    if not spread:
        return NOT_AVAILABLE
    figures = " / ".join(f"{value:.{decimals}f}" for value in (spread.min, spread.median, spread.max))
    return figures + (f" (n={spread.n})" if spread.n != graded else "")


def _csv(report: Report) -> str:
    """One row a cell. The last columns carry what must not be lost when the table travels alone."""
    rows = []
    for cell in report.tasks:
        row: dict[str, object] = {}
        for name, value in cell.model_dump().items():
            if name in PARTS:
                row |= {f"{name}_{part}": value and _plain(value[part]) for part in PARTS[name]}
            else:
                row[name] = value
        row["passed"] = cell.passed if cell.graded else None
        rows.append(
            row | {"agent": report.agent, "calibration": report.calibration, "sandbox": report.sandbox}
        )
    return to_csv(list(rows[0]), [list(row.values()) for row in rows])


def _plain(number: float) -> float:
    return int(number) if number == int(number) else number
