"""A few plain sentences that can be published as they stand. They claim no more than the gate allows."""

from memkit.analysis.comparisons import Comparison, coverage
from memkit.analysis.decisions import Decision
from memkit.analysis.groups import Group
from memkit.analysis.holdings import Holding
from memkit.analysis.support import every_run_passed
from memkit.analysis.verdicts import FEWEST_UNTIED
from memkit.report import chains, effort, knowledge, screening
from memkit.report.model import Report
from memkit.words import p_value, plural, points, points_between


def summarise(report: Report, superseded: bool) -> list[str]:
    """The last sentence is the decision on the primary comparison."""
    groups, deciding = report.groups, report.deciding_comparison
    sentences = [what_was_run(groups[0])] if groups and groups[0].runs else []
    if all_passed := bool(groups) and every_run_passed(groups[0]):
        sentences.append(too_easy(groups[0]))
    ranked = report.ranked_comparisons
    compared = [ranked[name] for name in groups[0].compared if ranked[name].tasks] if ranked else []
    if report.high_risks:
        sentences += [effort.as_measured(one) for one, _ in report.candidates if one.tasks]
    else:
        sentences += [_comparison(one, groups[0], all_passed) for one in compared]
        sentences += contrary_evidence(report, superseded)
    sentences += [*knowledge.summary(report), *chains.summary(report)]
    if report.screened:
        sentences.append(f"{report.screened.explanation} {screening.APPLIES}")
    others = (one for _, one in report.candidates if not one.primary)
    sentences += [
        _decision(one) for one in others if not one.high_risks or one.high_risks != report.high_risks
    ]
    if report.high_risks:
        sound = any(not one.high_risks for _, one in report.candidates)
        subject = deciding.condition if deciding and sound else "memory"
        return [*sentences, f"No claim about {subject} can be made: {'; '.join(report.high_risks)}."]
    if not compared:
        return [*sentences, "No condition is compared with a baseline, so no claim about memory is made."]
    return [*sentences, *(_decision(one) for one in report.decisions if one.primary)]


def _comparison(one: Comparison, group: Group, all_passed: bool) -> str:
    parts = [_counts(one)]
    if not all_passed:
        parts.append(_conclusion(one, one.rule.margin))
    if one.covers:
        parts.append(f"It rests on {plural(one.chains or 0, 'independent chain')}. {coverage(one)}")
    if one.driven_by:
        parts.append(one.driven_by.explanation)
    if one.verdict == "helps" and not group.shows_memory(one.condition):
        parts.append(not_from_memory(group, one))
    parts.append(effort.sentences(one))
    if one.stopped:
        reason = "its effect was clear" if one.stopped == "effect" else "a clear effect had become unlikely"
        parts.append(f"As planned, it was stopped after round {one.rounds}, when {reason}.")
    if one.whole_system:
        parts.append("These conditions differ in more than their records, so this compares whole systems.")
    return " ".join(parts)


def _decision(one: Decision) -> str:
    if one.allows_deployment:
        return f"The result is stable and has no warnings, so it supports deploying {one.condition}."
    if one.high_risks:
        return f"No claim about {one.condition} can be made: {'; '.join(one.high_risks)}."
    held_back = []
    if one.warnings:
        held_back.append(f"the report has {plural(len(one.warnings), 'warning')}")
    if not one.decision_stable:
        held_back.append("the verdict is not stable")
    if one.recommendation.intent == "deploy":
        subject = "Deployment" if one.primary else f"Deployment of {one.condition}"
        return f"{subject} is not recommended without a manual review: {', and '.join(held_back)}."
    caveat = f". In addition, {', and '.join(held_back)}" if held_back and one.primary else ""
    return f"These runs do not support deploying {one.condition}{caveat}."


def not_from_memory(group: Group, one: Comparison) -> str:
    if group.has_stale(one.baseline):
        return "The baseline has a stale record, so this is not a gain over having no memory."
    return f"That is not a gain from memory, because {one.condition} has no useful record for most tasks."


def too_easy(group: Group) -> str:
    runs = "run" if all(run.graded for run in group.runs) else "graded run"
    if any(run.graded and group.holdings[run.task, run.condition] == Holding() for run in group.runs):
        even = "without memory"
    else:
        even = f"under the baseline, {group.conditions[0]}"
    return (
        f"Every {runs} passed, even {even}. These tasks are too easy for this agent to show a gain in pass "
        "rate."
    )


def contrary_evidence(report: Report, superseded: bool = False) -> list[str]:
    """Facts that weaken the result, for a reader who sees only the summary."""
    if not (deciding := report.deciding_comparison or next(iter(report.ranked_comparisons.values()), None)):
        return []
    elsewhere = (
        one for one in report.comparisons if (one.group, one.split) != (deciding.group, deciding.split)
    )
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


def what_was_run(group: Group) -> str:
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
