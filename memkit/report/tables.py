"""Draws the report."""

import textwrap
from typing import Literal

from memkit.analysis.cells import ApplicabilityCounts, Rate, Spread
from memkit.errors import MemkitError
from memkit.report.model import Report
from memkit.report.sections import sections_of
from memkit.report.text import NOT_AVAILABLE, markdown, one_line, table, to_csv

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
    for section in sections_of(report):
        drawn = table(section.headers, section.rows, as_markdown=as_markdown)
        blocks += [heading(section.title, 2), paragraph(section.legend), drawn]
    blocks += [heading("Limits", 2), "\n".join(paragraph(text, "- ") for text in report.limitations)]
    return "\n\n".join(blocks) + "\n"


def _provenance(report: Report) -> str:
    versions = ", ".join(report.agent_versions) or NOT_AVAILABLE
    models = "none" if report.calibration else ", ".join(report.models) or NOT_AVAILABLE
    return (
        f"Agent: {report.agent} ({versions}). Model: {models}. Skill text: {report.skill_version}. "
        f"Sandbox: {report.sandbox}. Repetitions: {report.repetitions}. "
        f"Graded: {report.graded} of {report.attempts} attempts."
    )


def _csv(report: Report) -> str:
    """One row a cell, or a control if there are no tasks. The last columns say what the figures are of."""
    rows: list[dict[str, object]] = []
    for cell in report.tasks:
        row: dict[str, object] = {}
        for name, value in cell.model_dump().items():
            if name in PARTS:
                row |= {f"{name}_{part}": value and _plain(value[part]) for part in PARTS[name]}
            else:
                row[name] = value
        row["passed"] = cell.passed if cell.graded else None
        rows.append(row)
    rows = rows or [entry.model_dump() for entry in report.controls]
    rows = [row | report.model_dump(include={"agent", "calibration", "sandbox"}) for row in rows]
    return to_csv(list(rows[0]), [list(row.values()) for row in rows])


def _plain(number: float) -> float:
    return int(number) if number == int(number) else number
