"""The report's tables of conditions, retrieval, what was left behind, measures and criteria."""

from memkit.analysis.extras import Mean
from memkit.report.figures import rate_text, spread_text
from memkit.report.model import Report
from memkit.report.text import NOT_AVAILABLE, Section, show_value


def contrasts(report: Report) -> Section:
    rows = [
        [
            " against ".join(one.conditions),
            "whole systems" if one.whole_system else "records",
            "; ".join(one.differences) or "nothing",
        ]
        for one in report.contrasts
    ]
    legend = (
        "All else is the same. Where more than the records differ, whole systems are compared, "
        "and no effect can be put down to the records alone."
    )
    return Section(
        "What differs between the conditions?", legend, ["conditions", "compares", "differences"], rows
    )


def pulled(report: Report) -> Section:
    def mean(*values: Mean | None) -> str:
        return " / ".join(f"{one.mean:.2f} (n={one.n})" if one else NOT_AVAILABLE for one in values)

    rows = [
        [
            *(cell.task, cell.condition, mean(one.precision), mean(one.recall), mean(one.opened_recall)),
            " / ".join(f"{count.median:g}" for count in (one.listed, one.opened) if count),
            rate_text(one.poison),
            NOT_AVAILABLE if one.stability is None else f"{one.stability:.2f}",
            f"~{cell.context_tokens_estimate.median:.0f}" if cell.context_tokens_estimate else NOT_AVAILABLE,
        ]
        for cell in report.tasks
        if (one := cell.pulled)
    ]
    legend = (
        "From the tape. A record is pulled if it was listed by a search, opened, or given up front. "
        "Precision leaves neutral records out. Stability is the mean Jaccard index over pairs of runs. "
        "Counts are medians, and context tokens are an estimate, at four characters each."
    )
    headers = [
        "task",
        "condition",
        "precision",
        "recall",
        "recall, opened",
        "listed / opened",
        "poison",
        "stability",
        "context",
    ]
    # With the task's own record alone there is nothing to choose between, and the table above says it all.
    return Section("Which records were pulled?", legend, headers, rows if report.has_choice else [])


def left_behind(report: Report) -> Section:
    rows = [
        [
            *(cell.task, cell.condition),
            *(spread_text(count, cell.graded, 0) for count in (cell.created, cell.modified, cell.deleted)),
            *(rate_text(cell.duplicates), rate_text(cell.stale_claims)),
        ]
        for cell in report.tasks
        if cell.created
    ]
    legend = (
        "Files, as minimum / median / maximum; then the runs that left a new document which duplicates an "
        "existing one, and those that left one of the fixture's stale claims unmasked."
    )
    headers = ["task", "condition", "created", "modified", "deleted", "duplicate", "stale claim"]
    return Section("What was left behind?", legend, headers, rows)


def measures(report: Report) -> Section:
    rows = [
        [
            *(cell.task, one.name, cell.condition),
            f"{one.commonest} in {rate_text(one.agreement, cell.graded)}"
            if one.agreement
            else spread_text(one.spread, cell.graded, None),
        ]
        for cell in report.tasks
        for one in cell.measures
    ]
    legend = "Numbers as minimum / median / maximum. Labels as the commonest, with the runs that agree on it."
    return Section(
        "Measures", legend, ["task", "measure", "condition", "result"], sorted(rows, key=lambda row: row[:2])
    )


def criteria(report: Report) -> Section:
    rows = [
        [
            cell.task,
            one.id,
            cell.condition,
            rate_text(one.observed),
            rate_text(one.reviewed),
            str(one.undecided),
        ]
        for cell in report.tasks
        for one in cell.criteria
    ]
    legend = (
        "Runs in which each held. A run passes if all hold, "
        "and is not graded while one that could fail it is undecided."
    )
    headers = ["task", "criterion", "condition", "observed", "reviewed", "undecided"]
    return Section("Criteria", legend, headers, sorted(rows, key=lambda row: row[:2]))


def receipts(report: Report) -> Section:
    rows = [
        [
            one.run_id,
            one.task,
            one.condition,
            show_value(one.receipt)[:200],
            *(", ".join(ids) or "none" for ids in (one.listed, one.opened)),
        ]
        for one in report.receipts
    ]
    legend = "What the agent says that it did, beside what the tape shows. It enters no figure."
    return Section(
        "Self-reported receipts",
        legend,
        ["run", "task", "condition", "receipt", "tape: listed", "tape: opened"],
        rows,
    )
