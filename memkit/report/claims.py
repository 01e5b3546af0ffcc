"""The report's tables of what follows from the counts, and of what reviewers said."""

from memkit.analysis.findings import RULE, TaskFinding
from memkit.report.model import Report
from memkit.report.text import NOT_AVAILABLE, Section
from memkit.words import few, p_value, points, points_between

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
            one.task + " *" * one.baseline_always_passes,
            one.condition,
            difference_text(one.difference, one.interval),
            finding_text(one),
        ]
        for one in report.findings
    ]
    legend = (
        "Points of pass rate over the baseline, with Newcombe's 95% interval. "
        f"The margin is {report.margin * 100:g} points. {RULE}"
    )
    if any(one.baseline_always_passes for one in report.findings):
        legend += (
            " A star marks a task whose baseline always passes, so that it cannot show a gain in correctness."
        )
    return Section(
        "What did memory do on each task?", legend, ["task", "condition", "difference", "finding"], rows
    )


def comparisons(report: Report) -> Section:
    rows = [
        [
            *(
                one.split,
                one.condition + " (whole system)" * bool(one.whole_system),
                f"{one.tasks} (+{one.better}, -{one.worse})",
            ),
            difference_text(one.difference, one.interval),
            *(NOT_AVAILABLE if p is None else p_value(p) for p in (one.p_these_tasks, one.p_similar_tasks)),
            one.verdict
            + (
                f" (Holm's p {p_value(one.p_adjusted)})"
                if one.p_adjusted and one.p_adjusted != one.p_similar_tasks
                else ""
            ),
        ]
        for one in report.comparisons
    ]
    remarks = [
        f"{one.condition} on {one.split} tasks: {note}"
        for one in report.comparisons
        for note in [*one.notes, *[f"Left out: {few(one.left_out)}."] * bool(one.left_out and one.tasks)]
    ]
    legend = (
        "The mean of the tasks' differences from the baseline in points, with a 95% interval over tasks. "
        "The first p asks whether anything changed on these very tasks, and supports no general claim. "
        "The second asks whether it would on tasks like these, and decides the verdict."
    )
    headers = [
        "split",
        "condition",
        "tasks (up, down)",
        "difference",
        "p these tasks",
        "p similar tasks",
        "verdict",
    ]
    return Section("Does it help across tasks?", " ".join([legend, *remarks]), headers, rows)


def ratios(report: Report) -> Section:
    rows = []
    for one in report.comparisons:
        texts = {
            (ratio.measure, ratio.runs): f"{ratio.ratio:.2f} "
            + ("({:.2f} to {:.2f})".format(*ratio.interval) if ratio.interval else "(no interval)")
            + f", n={ratio.tasks}"
            for ratio in one.ratios
        }
        rows += [
            [
                one.split,
                one.condition,
                name,
                *(texts.get((measure, runs), NOT_AVAILABLE) for runs in ("graded", "passing")),
            ]
            for measure, name in MEASURES.items()
            if any(key[0] == measure for key in texts)
        ]
    legend = (
        "The condition's median as a multiple of the baseline's, over n tasks, with a 95% interval. "
        "Passing runs stand apart, since a quick failure is no saving."
    )
    return Section(
        "Does it save effort?",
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
            " and ".join(one.reviewers),
            f"{one.agreed}/{one.n}",
            NOT_AVAILABLE if one.kappa is None else f"{one.kappa:.2f}",
        ]
        for one in report.reviewed.agreement
    ]
    return [
        Section(
            "Reviewed",
            "Labels by named reviewers. They change no observed figure. Not blind: "
            "the run's own evidence could give its condition away.",
            ["reviewer", "question", "condition or control", "answers", "not blind"],
            labels,
        ),
        Section(
            "Agreement",
            "On the runs that both labelled and on which neither was unsure.",
            ["question", "between", "agreed", "Cohen's kappa"],
            agreement,
        ),
    ]
