"""A few plain sentences that can be published as they stand. They claim no more than the gate allows."""

from collections.abc import Sequence

from memkit.analysis.comparisons import Comparison, coverage
from memkit.analysis.gate import Assessment
from memkit.analysis.groups import Group
from memkit.analysis.holdings import Holding
from memkit.analysis.support import every_run_passed
from memkit.analysis.verdicts import FEWEST_UNTIED
from memkit.words import p_value, plural, points, points_between


def summarise(
    groups: Sequence[Group],
    deciding: Comparison | None,
    comparisons: Sequence[Comparison],
    risks: Sequence[str],
    gate: Assessment,
    warnings: int,
    margin: float,
    superseded: bool,
) -> list[str]:
    sentences = [_what_was_run(groups[0])] if groups and groups[0].runs else []
    too_easy = bool(groups) and every_run_passed(groups[0])
    if too_easy:
        sentences.append(_too_easy(groups[0]))
    if risks:
        return [*sentences, f"No claim about memory can be made: {'; '.join(risks)}."]
    if not deciding:
        return [*sentences, "No condition is compared with a baseline, so no claim about memory is made."]
    others = (one for one in comparisons if (one.group, one.split) == (deciding.group, deciding.split))
    for one in (one for one in others if one.tasks):
        parts = [_counts(one)]
        if not too_easy:
            parts.append(_conclusion(one, margin))
        if one.covers:
            parts.append(f"It rests on {plural(one.chains or 0, 'independent chain')}. {coverage(one)}")
        if one.driven_by:
            parts.append(one.driven_by.explanation)
        if one.verdict == "helps" and not groups[0].shows_memory(one.condition):
            parts.append(_not_from_memory(groups[0], one))
        if one.whole_system:
            parts.append(
                "These conditions differ in more than their records, so this compares whole systems."
            )
        sentences.append(" ".join(parts))
    sentences += _contrary_evidence(deciding, comparisons, superseded)
    if gate.allows_deployment:
        return [
            *sentences,
            f"The result is stable and has no warnings, so it supports deploying {deciding.condition}.",
        ]
    held_back = []
    if warnings:
        held_back.append(f"the report has {plural(warnings, 'warning')}")
    if not deciding.stable:
        held_back.append("the verdict is not stable")
    if gate.intent == "manual_review":
        return [
            *sentences,
            f"Deployment is not recommended without a manual review: {', and '.join(held_back)}.",
        ]
    caveat = f". In addition, {', and '.join(held_back)}" if held_back else ""
    return [*sentences, f"These runs do not support deploying {deciding.condition}{caveat}."]


def _not_from_memory(group: Group, one: Comparison) -> str:
    if group.has_stale(one.baseline):
        return "The baseline has a stale record, so this is not a gain over having no memory."
    return f"That is not a gain from memory, because {one.condition} has no useful record for most tasks."


def _too_easy(group: Group) -> str:
    runs = "run" if all(run.graded for run in group.runs) else "graded run"
    if any(run.graded and group.holdings[run.task, run.condition] == Holding() for run in group.runs):
        even = "without memory"
    else:
        even = f"under the baseline, {group.conditions[0]}"
    return (
        f"Every {runs} passed, even {even}. These tasks are too easy for this agent to show a gain in pass "
        "rate."
    )


def _contrary_evidence(
    deciding: Comparison, comparisons: Sequence[Comparison], superseded: bool
) -> list[str]:
    """Facts that weaken the result, for a reader who sees only the summary."""
    elsewhere = (one for one in comparisons if (one.group, one.split) != (deciding.group, deciding.split))
    sentences = []
    for one in elsewhere:
        if one.verdict == "harms":
            tasks = plural(one.tasks, f"{one.split} task")
            if one.group != deciding.group:
                tasks += f" ({one.group})"
            sentences.append(
                f"On {tasks}, {one.condition} did harm: it moved the pass rate by "
                f"{points(one.difference or 0)} points."
            )
    if deciding.left_out:
        sentences.append(
            f"Another {plural(len(deciding.left_out), deciding.split + ' task')} had too few graded "
            "runs to count."
        )
    if superseded:
        sentences.append("The protocol or its tasks have changed since these runs.")
    return sentences


def _what_was_run(group: Group) -> str:
    agent = (
        " with ".join(filter(None, (group.agent and f"the agent {group.agent}", group.model))) or "an agent"
    )
    how = {"run": "We ran", "manual": "By hand, we ran", "import": "We imported runs of"}[group.source]
    graded = sum(run.graded for run in group.runs)
    tasks, conditions = (len({getattr(run, key) for run in group.runs}) for key in ("task", "condition"))
    practice = f" The agent filled its memory in {plural(len(group.practice), 'practice session')}."
    return (
        f"{how} {agent} on {plural(tasks, 'task')} under {plural(conditions, 'condition')}; "
        f"{graded} of {plural(len(group.runs), 'attempt')} {'was' if graded == 1 else 'were'} graded."
        f"{practice if group.practice else ''}"
    )


def _counts(one: Comparison) -> str:
    return (
        f"{one.condition} passed more often than {one.baseline} on {one.better} of "
        f"{plural(one.tasks, one.split + ' task')}, and less often on {one.worse}. The mean difference in "
        f"pass rate is {points(one.difference or 0)} percentage points (95% interval "
        f"{points_between(one.interval or (-1, 1))})."
    )


def _conclusion(one: Comparison, margin: float) -> str:
    figure = p_value(one.p_adjusted or 1)
    p = f"p {figure.replace('<', '< ')}" if "<" in figure else f"p = {figure}"
    scope = "these tasks" if one.chains else "tasks like these"
    if one.no_room:
        return next(note for note in one.notes if note.startswith("Every run"))
    if one.verdict in ("helps", "harms"):
        size = ", though its size is not established" if one.size_unknown else ""
        return f"That is evidence of {'a gain' if one.verdict == 'helps' else 'harm'} on {scope} ({p}){size}."
    if one.verdict == "no-meaningful-difference":
        return f"So any difference on {scope} is likely to be under {margin * 100:g} points."
    if (one.chains or one.better + one.worse) < FEWEST_UNTIED:
        return f"That is inconclusive ({p}): a significant result needs at least six {one.unit}s that differ."
    return f"That is inconclusive ({p}): the difference could be due to chance."
