"""Formats the report of one study, or those of several side by side."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

from memkit.errors import MemkitError
from memkit.report import ranking
from memkit.report.latex import report_latex
from memkit.report.model import Report
from memkit.report.overview import gate_lines, provenance, side_by_side
from memkit.report.rows import report_csv
from memkit.report.screen import controls_line, render_controls, render_screen
from memkit.report.sections import grid, parts_of, sections_of
from memkit.report.text import CALIBRATION, TextFormatter, printable_json

ReportFormat = Literal["table", "markdown", "csv", "json", "html", "latex"]


def render_report(
    report: Report | Sequence[Report],
    format: ReportFormat = "table",
    *,
    folder: str | Path | None = None,
    full: bool = True,
) -> str:
    """`folder` is where an HTML page will be saved. A large page links from there to the run folders.

    Without `full`, the table format has only what fits on one screen.
    """
    reports = [report] if isinstance(report, Report) else list(report)
    if format == "json":
        studies = [one.model_dump(mode="json") for one in reports]
        document = studies[0] if isinstance(report, Report) else {"schema_version": 1, "studies": studies}
        return printable_json(json.dumps(document, indent=2, ensure_ascii=False)) + "\n"
    if format == "csv":
        return report_csv(reports)
    if format == "latex":
        return report_latex(reports)
    if format == "html":
        from memkit.report.page import render_page

        return render_page(reports, Path(folder or "."))
    if format not in ("table", "markdown"):
        raise MemkitError(
            f"'{format}' is not a report format. Use table, markdown, csv, json, html or latex."
        )
    formatter = TextFormatter(as_markdown=format == "markdown")
    beside = formatter.sections(side_by_side(reports))
    if format == "table" and not full:
        return "\n".join(
            [
                *(render_screen(one) if one.tasks else render_controls(one) for one in reports),
                *(f"{block}\n" for block in beside if len(reports) > 1),
            ]
        )
    blocks = []
    if any(one.calibration for one in reports):
        blocks.append(f"**{CALIBRATION}**" if formatter.as_markdown else CALIBRATION)
    if len(reports) > 1:
        blocks += [*beside, *(block for one in reports for block in _blocks(one, formatter, []))]
    else:
        blocks += [block for one in reports for block in _blocks(one, formatter, beside)]
    return "\n\n".join(blocks) + "\n"


def _blocks(report: Report, formatter: TextFormatter, beside: Sequence[str]) -> list[str]:
    grids = [replace(one := grid(part), title=one.title + label) for part, label in parts_of(report)]
    return [
        formatter.heading(f"Study: {report.name}", 1),
        formatter.paragraph(f"{report.headline}."),
        *map(formatter.paragraph, report.answer),
        *formatter.sections([ranking.table(report), ranking.head_to_head(report), *grids]),
        formatter.paragraph(controls_line(report)),
        *formatter.listing("Warnings", report.all_warnings),
        formatter.heading("What was run"),
        formatter.paragraph(" ".join(f"{name}: {value}." for name, value in provenance(report))),
        *formatter.listing("Notes", report.notes),
        *beside,
        *formatter.sections(sections_of(report)),
        *formatter.listing("Limits", [*report.uncertainty, *report.limitations]),
        *formatter.listing("Claim gate", gate_lines(report)),
        formatter.heading("Summary"),
        *map(formatter.paragraph, report.summary),
    ]
