"""Formats the report of one study, or those of several side by side."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from memkit.errors import MemkitError
from memkit.report.model import Report
from memkit.report.overview import gate_lines, provenance, side_by_side
from memkit.report.rows import report_csv
from memkit.report.sections import sections_of
from memkit.report.text import CALIBRATION, TextFormatter, printable_json

ReportFormat = Literal["table", "markdown", "csv", "json", "html"]


def render_report(
    report: Report | Sequence[Report], format: ReportFormat = "table", *, folder: str | Path | None = None
) -> str:
    """`folder` is where an HTML page will be saved. A large page links from there to the run folders."""
    reports = [report] if isinstance(report, Report) else list(report)
    if format == "json":
        studies = [one.model_dump(mode="json") for one in reports]
        document = studies[0] if isinstance(report, Report) else {"schema_version": 1, "studies": studies}
        return printable_json(json.dumps(document, indent=2, ensure_ascii=False)) + "\n"
    if format == "csv":
        return report_csv(reports)
    if format == "html":
        from memkit.report.page import render_page

        return render_page(reports, Path(folder or "."))
    if format not in ("table", "markdown"):
        raise MemkitError(f"'{format}' is not a report format. Use table, markdown, csv, json or html.")
    formatter = TextFormatter(as_markdown=format == "markdown")
    blocks = []
    if any(one.calibration for one in reports):
        blocks.append(f"**{CALIBRATION}**" if formatter.as_markdown else CALIBRATION)
    blocks += [block for section in side_by_side(reports) for block in formatter.section(section)]
    return "\n\n".join([*blocks, *(block for one in reports for block in _blocks(one, formatter))]) + "\n"


def _blocks(report: Report, formatter: TextFormatter) -> list[str]:
    return [
        formatter.heading(f"Study: {report.name}", 1),
        formatter.paragraph(" ".join(f"{name}: {value}." for name, value in provenance(report))),
        *formatter.listing("Warnings", report.warnings),
        *formatter.listing("Notes", report.notes),
        *(block for section in sections_of(report) for block in formatter.section(section)),
        *formatter.listing("Limits", [*report.uncertainty, *report.limitations]),
        *formatter.listing("Claim gate", gate_lines(report)),
        formatter.heading("Summary"),
        *map(formatter.paragraph, report.summary),
    ]
