"""The report's tables and sentences on memory that accumulates."""

from collections.abc import Mapping, Sequence
from typing import Any

from memkit.analysis.lessons import LessonCounts, ReviewCounts
from memkit.report.claims import MEASURES
from memkit.report.figures import rate_text
from memkit.report.model import Report
from memkit.report.text import NOT_AVAILABLE, Section
from memkit.words import plural

LIMITATION = (
    "Each repetition is treated as an independent chain. The chains are short and their problems were "
    "chosen, so a store that has grown for months may do better or worse."
)
Stage = tuple[str, int, int]  # its name, how many lessons reached it, and out of how many


def funnels(report: Report) -> dict[str, list[Stage]]:
    """By condition. Each stage counts only the lessons that reached the one before it."""
    found = {}
    for condition in report.conditions:
        own = _of_use(report, report.lessons, condition)
        if total := sum(sum(one.fates.values()) for one in own):
            found[condition] = [(name, count, total) for name, count in _stages(own).items()]
    return found


def _of_use(report: Report, lessons: Sequence[LessonCounts], condition: str) -> list[LessonCounts]:
    """An agent does right to leave the lesson of an unrelated task alone."""
    return [
        one for one in lessons if one.condition == condition and report.knowledge.get(one.task) != "unrelated"
    ]


def _stages(lessons: Sequence[LessonCounts]) -> dict[str, int]:
    return {
        "written down": sum(one.written.count for one in lessons if one.written),
        "still there": sum(one.survived for one in lessons),
        "retrieved": sum(one.retrieved.count for one in lessons if one.retrieved),
        "then solved": sum(one.passed_if_retrieved.count for one in lessons if one.passed_if_retrieved),
    }


def summary(report: Report) -> list[str]:
    first = report.groups[0].label if report.groups else next((one.group for one in report.lessons), None)
    lessons = [one for one in report.lessons if one.group == first]
    aside = " (not counting unrelated tasks)" if "unrelated" in report.knowledge.values() else ""
    sentences = []
    for condition, stages in funnels(report.model_copy(update={"lessons": lessons})).items():
        written, there, retrieved, solved = (count for _, count, _ in stages)
        own = _of_use(report, lessons, condition)
        unknown = sum(
            one.fates.get("unknown", 0) + one.survived - (one.retrieved.n if one.retrieved else 0)
            for one in own
        )
        chains = [one for one in report.chains if (one.group, one.condition) == (first, condition)]
        sentences.append(
            f"Under {condition}, the agent wrote a note on {written} of "
            f"{plural(stages[0][2], 'lesson')}{aside}; {there} were still there for the task, {retrieved} "
            f"were retrieved, and {solved} of those tasks were solved."
            + (f" For {unknown}, one of these is unknown." if unknown else "")
            + _payback(
                [one.payback_step for one in chains if any(each.measure == "tokens" for each in one.effort)]
            )
        )
    return sentences


def _payback(steps: Sequence[int | None]) -> str:
    if not steps:
        return ""
    paid = sum(step is not None for step in steps)
    return f" With its practice counted, memory paid for itself in tokens in {paid} of {len(steps)} series."


def lessons(report: Report) -> Section:
    rows = [
        [
            *(one.task, one.condition, _counts(one.fates)),
            rate_text(one.retrieved, one.survived) if one.survived else "-",
            f"{one.passed}/{one.chains}",
            _counts(one.stale_fates),
        ]
        for one in report.lessons
    ]
    legend = (
        "Each entry counts chains, and is observed. A lesson's notes are those that the store gained while "
        "its problem was practised; whether they state the lesson is a question for review. When the task "
        "began they were 'kept' (all their text was there), 'rewritten' or 'removed'. 'Retrieved' means "
        "that some of that text reached the agent in the task, established as for any record. 'Solved' is "
        "the hidden check's result. The last column says what had become of the notes on the stale problem "
        "when the task had ended."
    )
    headers = ["task", "condition", "lesson's notes", "retrieved", "solved", "stale notes"]
    return Section("What became of each lesson?", legend, headers, rows)


def reviewed(report: Report) -> Section:
    counted = [(one, (one.stated, one.still_stated, one.corrected)) for one in report.lessons]
    if any(answers.yes or answers.no for _, own in counted for answers in own):
        rows = [[one.task, one.condition, *map(_answers, own)] for one, own in counted]
    else:  # a row for each task would say the same
        totals: dict[str, list[int]] = {}
        for one, own in counted:
            earlier = totals.get(one.condition, [0] * len(own))
            totals[one.condition] = [
                total + answers.open for total, answers in zip(earlier, own, strict=True)
            ]
        rows = [
            ["all", name, *(f"{n} open" if n else "-" for n in own)]
            for name, own in totals.items()
            if any(own)
        ]
    legend = (
        "These need judgement, so they come from `memkit review` and change no observed figure. A question "
        "is open until its reviewers agree. The second is asked afresh only where the notes have lost "
        "text, and the third only where the stale notes were edited or removed."
    )
    headers = ["task", "condition", "stated the lesson", "still did at the task", "stale advice corrected"]
    return Section("Did the notes say the right thing?", legend, headers, rows)


def effort(report: Report) -> Section:
    rows = []
    for one in report.chains:
        for each in one.effort:
            spell = {"cost_usd": "{:,.4f}", "elapsed_s": "{:,.1f}"}.get(each.measure, "{:,.0f}")
            figures = (spell.format(value) for value in (each.practice, each.tasks, each.baseline))
            paid = one.payback if each.measure == "tokens" else ""
            rows.append(
                [
                    one.series,
                    one.condition,
                    MEASURES[each.measure],
                    f"{each.chains}/{one.chains}",
                    *figures,
                    paid,
                ]
            )
        if not any(each.measure == "tokens" for each in one.effort):
            rows.append(
                [one.series, one.condition, "tokens", f"0/{one.chains}", *[NOT_AVAILABLE] * 3, "unknown"]
            )
    legend = (
        "Each figure is the mean total of one chain. It covers the finished chains in which the figure is "
        "known for every run and for the baseline's. The baseline does no practice, so all of that counts "
        "against memory, although a team would have had to solve those problems anyway. Memory has paid "
        "for itself from the step after which its total of tokens stays below the baseline's, unless it "
        "passed fewer tasks."
    )
    headers = ["series", "condition", "measure", "chains", "practice", "tasks", "baseline", "paid for itself"]
    return Section("Did memory pay for itself?", legend, headers, rows)


def steps(report: Report) -> Section:
    rows = [
        [
            *(
                one.series,
                one.condition,
                str(step.step),
                step.work,
                rate_text(step.passed) if step.passed else "-",
            ),
            *map(_figure, (step.notes, step.store_tokens_estimate)),
            _figure(step.context_tokens_estimate)
            + (f" ({step.context_unknown} unknown)" if 0 < step.context_unknown < step.chains else ""),
            *map(_figure, (step.duplicates, step.stale_left, step.stale_changed, step.tokens_saved)),
        ]
        for one in report.chains
        for step in one.steps
    ]
    legend = (
        "Each figure is a mean over chains, with the store as the step left it. 'Size' and 'context' are "
        "estimated tokens: of the store, and of the memory that reached the agent in the step. A duplicate "
        "is a note that shares most of its words with another, which is a guess from the wording. 'Left' "
        "and 'changed' count the stale problems whose notes were untouched, or were edited or removed. "
        "'Saved' is the running total of the baseline's tokens minus the chain's."
    )
    headers = ["series", "condition", "step", "work", "passed", "notes", "size", "context", "duplicates"]
    return Section("How did the store grow?", legend, [*headers, "left", "changed", "saved"], rows)


def _counts(counts: Mapping[Any, int]) -> str:
    return (
        ", ".join(f"{count} {name.replace('-', ' ')}" for name, count in sorted(counts.items()) if count)
        or "-"
    )


def _answers(counts: ReviewCounts) -> str:
    return _counts(counts.model_dump())


def _figure(value: float | None) -> str:
    return "?" if value is None else f"{value:,.0f}" if abs(value) >= 100 else f"{round(value, 1):g}"
