"""The report's tables of conditions, retrieval, what was left behind, measures and criteria."""

from memkit.analysis.extras import Mean
from memkit.report.figures import rate_text, spread_text, unknown_text
from memkit.report.model import Report
from memkit.report.text import NOT_AVAILABLE, Section, show_value

MOST_CONTRASTS = 15  # all pairs of six conditions


def contrasts(report: Report) -> Section:
    shown = report.contrasts
    if len(shown) > MOST_CONTRASTS:
        shown = [one for one in shown if report.conditions[0] in one.conditions or not one.whole_system]
    rows = [
        [
            " vs. ".join(one.conditions),
            "whole systems" if one.whole_system else "records",
            "; ".join(one.differences) or "nothing",
        ]
        for one in shown
    ]
    legend = (
        "Everything not listed here is the same. If two conditions differ in more than their records, the "
        "comparison is between whole systems, and an effect cannot be credited to the records alone."
    )
    if len(shown) < len(report.contrasts):
        legend += " The pairs that are left out all compare whole systems; `--format json` has them."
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
            rate_text(one.poison, cell.graded),
            NOT_AVAILABLE if one.stability is None else f"{one.stability:.2f}",
            f"~{context.median:.0f}{unknown_text(context.n, cell.graded)}"
            if (context := cell.context_tokens_estimate)
            else NOT_AVAILABLE,
        ]
        for cell in report.tasks
        if (one := cell.pulled)
    ]
    legend = (
        "These figures come from the call log. A record is pulled if a search listed it, the agent opened "
        "it, or it was in the agent's context from the start. Precision is the share of pulled records "
        "that were expected, ignoring neutral ones. Recall is the share of expected records that were "
        "pulled. Poison counts the runs that pulled a misleading record. Stability is how similar the "
        "runs' sets of pulled records are, from 0 to 1 (the mean Jaccard index). Listed and opened are "
        "median counts. Context is the median tokens of context, with a server's tool schemas, estimated at "
        "four characters per token."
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
    # If every run had only its task's own record, this table would add nothing to the retrieval table.
    return Section("Which records were pulled?", legend, headers, rows if report.has_choice else [])


def left_behind(report: Report) -> Section:
    rows = [
        [
            *(cell.task, cell.condition),
            *(spread_text(count, cell.graded, 0) for count in (cell.created, cell.modified, cell.deleted)),
            *(rate_text(cell.duplicates, cell.graded), rate_text(cell.stale_claims, cell.graded)),
        ]
        for cell in report.tasks
        if cell.created or cell.modified or cell.deleted
    ]
    legend = (
        "The numbers of files that the agent created, modified and deleted are shown as minimum / median / "
        "maximum. 'Duplicate' counts the runs that added a document much like an existing one. 'Stale "
        "claim' counts the runs that left one of the fixture's outdated statements in place without "
        "marking it as outdated."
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
    legend = (
        "Numeric measures are shown as minimum / median / maximum. For other measures, the table gives the "
        "most common value and how many runs had it."
    )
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
        "This shows in how many runs each criterion was met, as observed by memkit or as decided by "
        "reviewers. A run passes if it meets them all. It is not graded while an undecided criterion could "
        "still make it fail."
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
    legend = (
        "A receipt is the agent's own account of which records it used. It is shown next to what the call "
        "log recorded, and does not affect any result."
    )
    return Section(
        "Self-reported receipts",
        legend,
        ["run", "task", "condition", "receipt", "call log: listed", "call log: opened"],
        rows,
    )
