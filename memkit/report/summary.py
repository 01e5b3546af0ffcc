"""A few plain sentences that can be published as they stand. They claim no more than the gate allows."""

from collections.abc import Sequence

from memkit.analysis.comparisons import Comparison
from memkit.analysis.gate import Assessment
from memkit.analysis.groups import Group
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
    if risks:
        return [*sentences, f"No claim about memory can be made: {'; '.join(risks)}."]
    if not deciding:
        return [*sentences, "No condition is compared with a baseline, so no claim about memory is made."]
    others = (one for one in comparisons if (one.group, one.split) == (deciding.group, deciding.split))
    for one in (one for one in others if one.tasks):
        whole = " More than the records differ, so this compares whole systems." * bool(one.whole_system)
        sentences.append(f"{_counts(one)} {_conclusion(one, margin)}{whole}")
    sentences += _contrary_evidence(deciding, comparisons, superseded)
    if gate.allows_deployment:
        return [
            *sentences,
            f"The result is stable and has no warning, so it supports deploying {deciding.condition}.",
        ]
    held_back = [f"the report has {plural(warnings, 'warning')}"] * bool(warnings)
    held_back += ["the verdict is not stable"] * (not deciding.stable)
    if gate.intent == "manual_review":
        return [
            *sentences,
            f"Deployment is not recommended without a manual review: {', and '.join(held_back)}.",
        ]
    caveat = f"; {', and '.join(held_back)}" if held_back else ""
    return [*sentences, f"These runs do not support deploying {deciding.condition}{caveat}."]


def _contrary_evidence(
    deciding: Comparison, comparisons: Sequence[Comparison], superseded: bool
) -> list[str]:
    """What a reader of these sentences alone must not miss."""
    elsewhere = (one for one in comparisons if (one.group, one.split) != (deciding.group, deciding.split))
    sentences = [
        f"On {plural(one.tasks, one.split + ' task')}{f' ({one.group})' * (one.group != deciding.group)}, "
        f"{one.condition} did harm: {points(one.difference or 0)} points."
        for one in elsewhere
        if one.verdict == "harms"
    ]
    if deciding.left_out:
        sentences.append(
            f"Another {plural(len(deciding.left_out), deciding.split + ' task')} had too few graded "
            "runs to count."
        )
    return sentences + ["The protocol or its tasks have changed since these runs."] * superseded


def _what_was_run(group: Group) -> str:
    agent = (
        " with ".join(filter(None, (group.agent and f"the agent {group.agent}", group.model))) or "an agent"
    )
    how = {"run": "We ran", "manual": "By hand, we ran", "import": "We imported runs of"}[group.source]
    graded = sum(run.graded for run in group.runs)
    tasks, conditions = (len({getattr(run, key) for run in group.runs}) for key in ("task", "condition"))
    return (
        f"{how} {agent} on {plural(tasks, 'task')} under {plural(conditions, 'condition')}; "
        f"{graded} of {plural(len(group.runs), 'attempt')} {'was' if graded == 1 else 'were'} graded."
    )


def _counts(one: Comparison) -> str:
    return (
        f"Of {plural(one.tasks, one.split + ' task')}, {one.condition} passed more often than "
        f"{one.baseline} on {one.better} and less often on {one.worse}: a mean difference of "
        f"{points(one.difference or 0)} points (95% interval {points_between(one.interval or (-1, 1))})."
    )


def _conclusion(one: Comparison, margin: float) -> str:
    figure = p_value(one.p_adjusted or 1)
    p = f"p {figure.replace('<', '< ')}" if "<" in figure else f"p = {figure}"
    if one.no_room:
        return next(note for note in one.notes if note.startswith("Every run"))
    if one.verdict in ("helps", "harms"):
        size = ", though its size is not established" * one.size_unknown
        return (
            f"That is evidence of {'a gain' if one.verdict == 'helps' else 'harm'} on tasks like these "
            f"({p}){size}."
        )
    if one.verdict == "no-meaningful-difference":
        return f"So any difference on tasks like these is likely to be under {margin * 100:g} points."
    few = ", as it must be with under six tasks that differ" * (one.better + one.worse < FEWEST_UNTIED)
    return f"That is inconclusive ({p}){few}."
