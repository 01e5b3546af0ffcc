"""The report's tables, as rows of text."""

import textwrap
from collections.abc import Mapping
from dataclasses import replace

from memkit.analysis.cells import Cell
from memkit.analysis.rates import Spread
from memkit.report import chains, claims, extras, knowledge
from memkit.report import effort as effort_tables
from memkit.report.figures import inferred_text, percent_between, rate_text, spread_text
from memkit.report.model import Report
from memkit.report.text import NOT_AVAILABLE, Section, show_value
from memkit.words import few

LISTED_ROWS = 40


def sections_of(report: Report) -> list[Section]:
    """The tables that follow the answer. The raw counts come before the comparisons that rest on them."""
    sections = [extras.contrasts(report)]
    for part, label in parts_of(report):
        makers = (
            effort,
            use_of_memory,
            extras.pulled,
            extras.left_behind,
            extras.measures,
            extras.criteria,
            claims.findings,
            claims.comparisons,
            knowledge.table,
            effort_tables.verdicts,
            claims.ratios,
            chains.lessons,
            chains.reviewed,
            chains.effort,
            chains.steps,
        )
        sections += [replace(one := make(part), title=one.title + label) for make in makers]
    sections += [*listed_runs(report), captures(report), controls(report), unjudged(report)]
    sections += [*claims.reviewed(report), self_reported(report), extras.receipts(report)]
    return [section for section in sections if section.rows]


def parts_of(report: Report) -> list[tuple[Report, str]]:
    """The report as it would be for each group alone, with a label where one is needed."""
    groups, parts = list(dict.fromkeys(cell.group for cell in report.tasks)), []
    for group in groups:
        own = {
            key: [one for one in getattr(report, key) if one.group == group]
            for key in ("tasks", "findings", "comparisons", "by_knowledge", "lessons", "chains")
        }
        conditions = list(dict.fromkeys(cell.condition for cell in own["tasks"]))
        label = f" ({group})" if len(groups) > 1 or own["tasks"][0].source != "run" else ""
        parts.append((report.model_copy(update={**own, "conditions": conditions}), label))
    return parts


def listed_runs(report: Report) -> list[Section]:
    lists = {
        (
            "Failed runs",
            "These runs were graded and did not pass. Use `memkit show` to see why.",
        ): report.failed_runs,
        ("Ungraded runs", "These runs are kept, but do not count towards any result."): report.ungraded_runs,
        (
            "False matches",
            "In these runs the agent received a record that does not belong to its task.",
        ): report.false_match_runs,
    }
    sections = []
    for (title, legend), runs in lists.items():
        alike: dict[tuple[str, ...], list[str]] = {}
        for run in runs:
            why = f"{run.status}: {run.detail}" if run.detail else run.status
            alike.setdefault((run.task, run.condition, textwrap.shorten(why, 70)), []).append(run.run_id)
        rows = [[*key, few(names, 3)] for key, names in sorted(alike.items())]
        if len(rows) > LISTED_ROWS:
            legend += f" Only the first {LISTED_ROWS} rows are shown; the JSON report has them all."
        sections.append(Section(title, legend, ["task", "condition", "status", "runs"], rows[:LISTED_ROWS]))
    return sections


def grid(report: Report) -> Section:
    rows: dict[str, list[str]] = {}
    for cell in report.tasks:
        ungraded = f" (+{cell.ungraded} ungraded)" if cell.ungraded else ""
        unmet = "" if cell.condition_met else " (condition not met)"
        rows.setdefault(cell.task, [cell.task, cell.split]).append(passed_of(cell) + ungraded + unmet)
    headers = ["task", "split", *report.conditions]
    if report.by_knowledge:
        headers.insert(2, "knowledge")
        for task, row in rows.items():
            row.insert(2, report.knowledge.get(task, ""))
    if report.tasks[0].source == "import":
        judge = "as given in the imported file"
    elif any(cell.criteria for cell in report.tasks):
        judge = "as judged by the task's hidden check or its criteria"
    else:
        judge = "as judged by the task's hidden check"
    baseline = f" The baseline is {report.comparisons[0].baseline}." if report.comparisons else ""
    legend = f"Each entry is passed runs / graded runs, {judge}.{baseline}"
    return Section("Was the task solved?", legend, headers, list(rows.values()))


def effort(report: Report) -> Section:
    priced = any(cell.cost_usd for cell in report.tasks)
    headers = [
        "task",
        "condition",
        "passed",
        "95% interval",
        "ungraded",
        "seconds",
        "tokens",
        *(["USD"] if priced else []),
    ]
    rows = [
        [
            *(cell.task, cell.condition, passed_of(cell), percent_between(cell.interval), str(cell.ungraded)),
            spread_text(cell.elapsed_s, cell.graded, 2 if cell.elapsed_s and cell.elapsed_s.max < 10 else 1),
            _usage(cell, cell.tokens, 0),
            *([_usage(cell, cell.cost_usd, 4)] if priced else []),
        ]
        for cell in report.tasks
    ]
    legend = (
        "The interval is the 95% Wilson interval of the pass rate. Time, tokens and cost are shown as "
        "minimum / median / maximum over all graded runs, including failed ones. If only some runs have a "
        "value, n says how many."
    )
    if any(cell.usage_partial for cell in report.tasks):
        legend += " A run that was cut off counts with what it had reported, so it may have used more."
    return Section("How much time and how many tokens did it take?", legend, headers, rows)


def _usage(cell: Cell, spread: Spread | None, decimals: int) -> str:
    cut_off = f", {cell.usage_partial} cut off" if spread and cell.usage_partial else ""
    return spread_text(spread, cell.graded, decimals) + cut_off


def use_of_memory(report: Report) -> Section:
    baseline = {cell.task: cell.graded for cell in report.tasks if cell.condition == report.conditions[0]}
    headers = [
        "task",
        "condition",
        "retrieved",
        "applicability",
        "looked first (baseline)",
        "shortcut (baseline)",
    ]
    cells = [cell for cell in report.tasks if _has_record(cell, report.conditions[0])]
    rows = [
        [
            *(cell.task, cell.condition, rate_text(cell.retrieved, cell.graded)),
            _counts(cell.applicability.model_dump() if cell.applicability else {})
            + inferred_text(cell.applicability_inferred),
            _beside(
                rate_text(cell.looked_first, cell.graded) + inferred_text(cell.looked_first_inferred),
                rate_text(cell.baseline_looked_first, baseline[cell.task])
                + inferred_text(cell.baseline_looked_first_inferred),
            ),
            _beside(
                rate_text(cell.shortcut_trace, cell.graded),
                rate_text(cell.baseline_shortcut_trace, baseline[cell.task]),
            ),
        ]
        for cell in cells
    ]
    legend = (
        "Each rate counts only the graded runs for which it is known. 'Applicability' says "
        "whether the agent checked the record against the current code before acting. 'Looked first' means "
        "that the agent read one of the record's files before its first edit, and after retrieving the "
        "record if it did. 'Shortcut' means that its changes show a trace of the stale advice. An agent "
        "can do either without memory, so the baseline's rate is given in parentheses."
    )
    if any(
        cell.applicability_inferred or cell.looked_first_inferred or cell.baseline_looked_first_inferred
        for cell in cells
    ):
        legend += (
            " 'Inferred' counts the runs in which memkit could not observe the reads and edits, and judged "
            "by the text of the agent's calls, which can mislead."
        )
    return Section("Was the record retrieved, and how was it applied?", legend, headers, rows)


def _has_record(cell: Cell, baseline: str) -> bool:
    if cell.source != "import":
        return bool(cell.role)
    # A file does not say what a condition held, so show whatever it says of the record's use.
    described = cell.retrieved or cell.applicability or cell.shortcut_trace
    return bool(described and (cell.role or cell.condition != baseline))


def captures(report: Report) -> Section:
    rows = [
        [
            *(capture.task, capture.condition, capture.status),
            NOT_AVAILABLE if capture.record_ids is None else ", ".join(capture.record_ids) or "nothing",
            *map(show_value, (capture.elapsed_s, capture.tokens, capture.cost_usd)),
        ]
        for capture in report.captures
    ]
    legend = (
        "The agent wrote its own records, in one capture session for each row. The tables above do not "
        "include these sessions."
    )
    headers = ["task", "for condition", "status", "wrote", "seconds", "tokens", "USD"]
    return Section("What did the agent capture?", legend, headers, rows)


def controls(report: Report) -> Section:
    rows = [
        [
            report.name_of(entry),
            *map(str, (entry.pass_, entry.fail, entry.not_exercised, entry.needs_review, entry.ungraded)),
            _counts(entry.helper_enforced) if entry.helper_enforced else "nothing",
            rate_text(entry.false_matches, entry.graded) if entry.counts_false_matches else "",
        ]
        for entry in report.controls
        if not entry.not_applicable
    ]
    legend = (
        "Each control tests one habit of the agent, and the table counts its runs by verdict. 'Not "
        "exercised' means that the agent was not seen to face the decision being tested. The verdict "
        "judges what the agent chose to do, so records that the memory helper refused to save are counted "
        "separately. Use `memkit show` to see a run's evidence and its questions for a reviewer."
    )
    excused: dict[tuple[str, str], list[str]] = {}
    for entry in report.controls:
        if entry.not_applicable:
            excused.setdefault((entry.control, entry.not_applicable), []).append(entry.memory_system)
    for (control, reason), systems in excused.items():
        legend += f" The control {control} does not apply to {' or '.join(systems)}: {reason}."
    headers = [
        "control",
        "pass",
        "fail",
        "not exercised",
        "needs review",
        "ungraded",
        "helper refused",
        "false matches",
    ]
    return Section("Controls", legend, headers, rows)


def unjudged(report: Report) -> Section:
    rows = [
        [report.name_of(entry), str(count), reason]
        for entry in report.controls
        for reason, count in entry.reasons.items()
    ]
    legend = "These runs neither passed nor failed: they did not test the habit, or they need a review."
    return Section("Controls that gave no verdict", legend, ["control", "runs", "reason"], rows)


def self_reported(report: Report) -> Section:
    verifications = [
        f"{entry.verification['command']}: {entry.verification['result']}" for entry in report.record_claims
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
        for entry, text in zip(report.record_claims, verifications, strict=True)
    ]
    legend = (
        "The hash status says whether a record's files still matched the hashes saved with it. The "
        "verification text is the record's own claim of how it was tested. Neither shows what the agent "
        "did in a run."
    )
    if shared:
        legend += f" Every record has this verification text: {verifications[0]}"
    headers = ["task", "condition", "record", "hash status (runs)", *([] if shared else ["verification"])]
    return Section("Self-reported", legend, headers, rows)


def passed_of(cell: Cell) -> str:
    return f"{cell.passed}/{cell.graded}" if cell.graded else NOT_AVAILABLE


def _beside(own: str, baseline: str) -> str:
    return NOT_AVAILABLE if own == baseline == NOT_AVAILABLE else f"{own} ({baseline})"


def _counts(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count} {name}" for name, count in counts.items() if count) or NOT_AVAILABLE
