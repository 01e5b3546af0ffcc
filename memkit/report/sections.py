"""The report's tables, as rows of text."""

import textwrap
from collections.abc import Mapping
from dataclasses import replace

from memkit.analysis.cells import Cell
from memkit.analysis.rates import Rate
from memkit.report import claims, extras
from memkit.report.figures import rate_text, spread_text
from memkit.report.model import Report
from memkit.report.text import NOT_AVAILABLE, Section, show_value
from memkit.words import few

LISTED_ROWS = 40


def sections_of(report: Report) -> list[Section]:
    """Counts and spread come before any comparison."""
    sections = [extras.contrasts(report)]
    for part, label in parts_of(report):
        makers = (
            grid,
            effort,
            use_of_memory,
            extras.pulled,
            extras.left_behind,
            extras.measures,
            extras.criteria,
            claims.findings,
            claims.comparisons,
            claims.ratios,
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
            for key in ("tasks", "findings", "comparisons")
        }
        conditions = list(dict.fromkeys(cell.condition for cell in own["tasks"]))
        label = f" ({group})" if len(groups) > 1 or own["tasks"][0].source != "run" else ""
        parts.append((report.model_copy(update={**own, "conditions": conditions}), label))
    return parts


def listed_runs(report: Report) -> list[Section]:
    lists = {
        ("Failed runs", "Graded runs whose work did not pass."): report.failed_runs,
        ("Ungraded runs", "They are kept, and enter no rate or spread."): report.ungraded_runs,
        (
            "False matches",
            "Runs that were reached by a record that is not their task's.",
        ): report.false_match_runs,
    }
    sections = []
    for (title, legend), runs in lists.items():
        alike: dict[tuple[str, ...], list[str]] = {}
        for run in runs:
            why = f"{run.status}: {run.detail}" if run.detail else run.status
            alike.setdefault((run.task, run.condition, textwrap.shorten(why, 70)), []).append(run.run_id)
        rows = [[*key, few(names, 3)] for key, names in sorted(alike.items())]
        more = " Only the first are shown; the JSON report has them all." * (len(rows) > LISTED_ROWS)
        sections.append(
            Section(title, legend + more, ["task", "condition", "status", "runs"], rows[:LISTED_ROWS])
        )
    return sections


def grid(report: Report) -> Section:
    rows: dict[str, list[str]] = {}
    for cell in report.tasks:
        ungraded = f" (+{cell.ungraded} ungraded)" if cell.ungraded else ""
        unmet = "" if cell.condition_met else " (condition not met)"
        rows.setdefault(cell.task, [cell.task, cell.split]).append(passed_of(cell) + ungraded + unmet)
    judge = (
        "as imported"
        if report.tasks[0].source == "import"
        else "by the hidden check" + " or the criteria" * any(cell.criteria for cell in report.tasks)
    )
    baseline = f" The baseline is {report.comparisons[0].baseline}." if report.comparisons else ""
    legend = f"Passed of graded runs, {judge}.{baseline}"
    return Section("Was the task solved?", legend, ["task", "split", *report.conditions], list(rows.values()))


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
            *(cell.task, cell.condition, passed_of(cell), _percent(cell.interval), str(cell.ungraded)),
            spread_text(cell.elapsed_s, cell.graded, 2 if cell.elapsed_s and cell.elapsed_s.max < 10 else 1),
            spread_text(cell.tokens, cell.graded, 0),
            *([spread_text(cell.cost_usd, cell.graded, 4)] if priced else []),
        ]
        for cell in report.tasks
    ]
    legend = (
        "The interval is Wilson's. Minimum / median / maximum over graded runs, failures included; "
        "n is given where only some have a figure."
    )
    return Section("What did it take?", legend, headers, rows)


def use_of_memory(report: Report) -> Section:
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
            *(cell.task, cell.condition, rate_text(cell.retrieved, cell.graded)),
            _counts(cell.applicability.model_dump() if cell.applicability else {}),
            _beside(cell.looked_first, cell.baseline_looked_first),
            _beside(cell.shortcut_trace, cell.baseline_shortcut_trace),
        ]
        for cell in report.tasks
        if cell.role and (cell.source != "import" or cell.retrieved or cell.shortcut_trace)
    ]
    legend = (
        "Each rate is of the graded runs in which it could be observed. Looked first: a file that the record "
        "tracks was read before the first edit, and after any retrieval. Shortcut: the work bears the "
        "trace of the stale advice. An agent may do either with no memory, "
        "so the baseline's rate stands beside each."
    )
    return Section("Was the record retrieved, and how was it applied?", legend, headers, rows)


def captures(report: Report) -> Section:
    rows = [
        [
            *(capture.task, capture.condition, capture.status),
            NOT_AVAILABLE if capture.record_ids is None else ", ".join(capture.record_ids) or "nothing",
            *map(show_value, (capture.elapsed_s, capture.tokens, capture.cost_usd)),
        ]
        for capture in report.captures
    ]
    legend = "The agent wrote the records itself, in one session each, which the tables above leave out."
    headers = ["task", "for condition", "status", "wrote", "seconds", "tokens", "USD"]
    return Section("What did the agent capture?", legend, headers, rows)


def controls(report: Report) -> Section:
    rows = [
        [
            entry.control,
            *map(str, (entry.pass_, entry.fail, entry.not_exercised, entry.needs_review, entry.ungraded)),
            _counts(entry.helper_enforced) if entry.helper_enforced else "nothing",
            rate_text(entry.false_matches) if entry.counts_false_matches else "",
        ]
        for entry in report.controls
    ]
    legend = (
        "Runs by verdict, which judges what the agent chose. The captures that the helper refused are "
        "counted apart. `memkit show` gives each verdict's evidence and its "
        "questions for review."
    )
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
        [entry.control, str(count), reason]
        for entry in report.controls
        for reason, count in entry.reasons.items()
    ]
    legend = "Why runs were not exercised, or need review."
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
    legend = "The helper's hash comparison and the records' own verification text. Neither observes a run."
    if shared:
        legend += f" Every record says: {verifications[0]}"
    headers = ["task", "condition", "record", "hash status (runs)", *([] if shared else ["verification"])]
    return Section("Self-reported", legend, headers, rows)


def passed_of(cell: Cell) -> str:
    return f"{cell.passed}/{cell.graded}" if cell.graded else NOT_AVAILABLE


def _percent(interval: tuple[float, float] | None) -> str:
    return f"{100 * interval[0]:.0f}-{interval[1]:.0%}" if interval else NOT_AVAILABLE


def _beside(rate: Rate | None, baseline: Rate | None) -> str:
    return f"{rate_text(rate)} ({rate_text(baseline)})" if rate or baseline else NOT_AVAILABLE


def _counts(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count} {name}" for name, count in counts.items() if count) or NOT_AVAILABLE
