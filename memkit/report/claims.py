"""The report's tables of findings, comparisons, effort ratios and reviews."""

from memkit.analysis.comparisons import Comparison
from memkit.analysis.findings import RULE, TaskFinding
from memkit.analysis.ratios import Ratio
from memkit.report.figures import inferred_text
from memkit.report.model import Report
from memkit.report.text import NOT_AVAILABLE, Section
from memkit.words import few, p_value, plural, points, points_between

MEASURES = {"elapsed_s": "seconds", "tokens": "tokens", "cost_usd": "cost"}


def difference_text(difference: float | None, interval: tuple[float, float] | None) -> str:
    return (
        NOT_AVAILABLE
        if difference is None or not interval
        else f"{points(difference)} ({points_between(interval)})"
    )


def finding_text(one: TaskFinding) -> str:
    return f"{one.finding.replace('-', ' ')}: {one.reason}"


def findings(report: Report) -> Section:
    rows = [
        [
            f"{one.task} *" if one.baseline_always_passes else one.task,
            one.condition,
            difference_text(one.difference, one.interval),
            finding_text(one),
        ]
        for one in report.findings
    ]
    legend = (
        "The difference is the condition's pass rate minus the baseline's, in percentage points, with its "
        "95% interval (Newcombe). The margin, the smallest difference that counts as meaningful, is "
        f"{report.margin * 100:g} points. {RULE}"
    )
    if any(one.baseline_always_passes for one in report.findings):
        legend += (
            " A star (*) marks a task on which every baseline run passed, so memory cannot raise its pass "
            "rate."
        )
    return Section(
        "What did memory do on each task?", legend, ["task", "condition", "difference", "finding"], rows
    )


def comparisons(report: Report) -> Section:
    rows = [
        [
            *(
                one.split,
                f"{one.condition} (whole system)" if one.whole_system else one.condition,
                f"{one.tasks} (+{one.better}, -{one.worse})",
            ),
            difference_text(one.difference, one.interval),
            *(NOT_AVAILABLE if p is None else p_value(p) for p in (one.p_these_tasks, one.p_similar_tasks)),
            one.verdict
            + (
                f" (Holm-corrected p {p_value(one.p_adjusted)})"
                if one.p_adjusted
                and one.p_adjusted != (one.p_these_tasks if one.chains else one.p_similar_tasks)
                else ""
            ),
        ]
        for one in report.comparisons
    ]
    remarks = [
        f"For {one.condition} on {one.split} tasks: {' '.join(notes)}"
        for one in report.comparisons
        if (notes := _comparison_notes(one))
    ]
    legend = (
        "The difference is the condition's pass rate minus the baseline's, averaged over tasks, in "
        "percentage points with a 95% interval. 'p these tasks' tests for an effect on these exact tasks, "
        "and supports no wider claim. 'p similar tasks' tests whether the effect would carry over to other "
        "tasks like them, and decides the verdict."
    )
    if any(one.chains for one in report.comparisons):
        legend = (
            "The tasks of a chain share a store, so the unit is the chain: one series in one repetition. "
            "The difference is the condition's pass rate minus the baseline's, averaged over chains, in "
            "percentage points with a 95% interval. 'p these tasks' tests for an effect on these series, "
            "and decides the verdict. 'p similar tasks' takes the series as the unit, and tests whether "
            "the effect would carry over to other series."
        )
    headers = [
        "split",
        "condition",
        "tasks (better, worse)",
        "difference",
        "p these tasks",
        "p similar tasks",
        "verdict",
    ]
    return Section("Does it help across tasks?", " ".join([legend, *remarks]), headers, rows)


def _comparison_notes(one: Comparison) -> list[str]:
    on_effort = {gap.explanation for gap in one.gaps}  # these stand above the table of ratios
    notes = [note for note in one.notes if note not in on_effort]
    if one.left_out and one.tasks:
        notes.append(f"These tasks had too few graded runs and were left out: {few(one.left_out)}.")
    return notes


def ratio_text(ratio: Ratio) -> str:
    interval = "({:.2f} to {:.2f})".format(*ratio.interval) if ratio.interval else "(no interval)"
    unknown = f", {plural(ratio.missing, 'run')} unknown" if ratio.missing else ""
    return f"{ratio.ratio:.2f} {interval}, n={ratio.tasks}{unknown}"


def ratios(report: Report) -> Section:
    rows = []
    for one in report.comparisons:
        texts = {(ratio.measure, ratio.runs): ratio_text(ratio) for ratio in one.ratios}
        rows += [
            [
                one.split,
                one.condition,
                name,
                *(texts.get((measure, runs), NOT_AVAILABLE) for runs in ("graded", "passing")),
            ]
            for measure, name in MEASURES.items()
            if (measure, "graded") in texts or any(gap.measure == measure for gap in one.gaps)
        ]
    legend = (
        "Each figure is the condition's median divided by the baseline's, averaged over n tasks, with a "
        "95% interval. A figure below 1 is a saving. Passing runs are also shown separately, because "
        "failing quickly is not a saving."
    )
    if any(one.chains for one in report.comparisons):
        legend += (
            " Each task run is charged an equal share of its chain's practice. The mean and the interval are "
            "taken over series."
        )
    for one in (one for one in report.comparisons if one.gaps):
        legend += (
            f" For {one.condition} on {one.split} tasks: {' '.join(gap.explanation for gap in one.gaps)}"
        )
    return Section(
        "Effort in all runs and in those that passed",
        legend,
        ["split", "condition", "measure", "all graded runs", "passing runs"],
        rows,
    )


def reviewed(report: Report) -> list[Section]:
    labels = [
        [
            *(f"{one.reviewer} ({one.reviewer_kind})", one.question, one.subject),
            ", ".join(f"{count} {answer}" for answer, count in one.answers.items()),
            str(one.not_blind),
        ]
        for one in report.reviewed.labels
    ]
    agreement = [
        [
            one.question,
            " and ".join(one.reviewers) + inferred_text(one.inferred),
            f"{one.agreed}/{one.n}",
            NOT_AVAILABLE if one.kappa is None else f"{one.kappa:.2f}",
        ]
        for one in report.reviewed.agreement
    ]
    return [
        Section(
            "Reviewed",
            "These are the reviewers' answers. They do not change anything that memkit observed. 'Not "
            "blind' counts the answers for which the run's transcript or diff could have revealed its "
            "condition.",
            ["reviewer", "question", "condition or control", "answers", "not blind"],
            labels,
        ),
        Section(
            "Agreement",
            "This shows how often two reviewers gave the same answer, on the runs that both reviewed and "
            "on which neither was unsure.",
            ["question", "between", "agreed", "Cohen's kappa"],
            agreement,
        ),
    ]
