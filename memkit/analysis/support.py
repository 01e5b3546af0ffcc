"""How far a study's runs support a claim."""

import statistics
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Literal

from pydantic import BaseModel

from memkit.analysis.comparisons import Comparison
from memkit.analysis.effort import MEASURE_NAMES, effort_text
from memkit.analysis.findings import TaskFinding
from memkit.analysis.groups import Group
from memkit.analysis.verdicts import FEWEST_REPETITIONS
from memkit.models.run import Run
from memkit.words import few, plural, points, points_between, too_few

NOT_ENOUGH = "Not enough evidence yet: "
MOST_SIMULATED_REPETITIONS = 10  # more would make the estimate of tasks needed slow


class Recommendation(BaseModel, frozen=True):
    intent: Literal["deploy", "do_not_deploy", "collect_more_data"]
    explanation: str = ""  # why, and what to do next


def deciding_comparison(comparisons: Sequence[Comparison], groups: Sequence[Group]) -> Comparison | None:
    """The first group's primary comparison, on holdout tasks if there are any."""
    return next((one for one in comparisons if one.primary and one.group == groups[0].label), None)


def recommend(
    deciding: Comparison | None, groups: Sequence[Group], margin: float, risks: Sequence[str]
) -> Recommendation:
    if (
        deciding
        and deciding.decide_on != "pass-rate"
        and groups[0].shows_memory(deciding.condition)
        and (on_effort := _on_effort(deciding))
    ):
        return on_effort
    if (
        not deciding
        or deciding.decide_on != "pass-rate"
        or deciding.verdict in ("inconclusive", "withheld")
        or deciding.no_room
        or (deciding.driven_by and deciding.verdict == "no-meaningful-difference")
        or not groups[0].shows_memory(deciding.condition)
    ):
        advice = next_step(deciding, groups, margin, risks)
        return Recommendation(intent="collect_more_data", explanation=f"{NOT_ENOUGH}{advice}.")
    if deciding.verdict == "helps":
        return Recommendation(
            intent="deploy",
            explanation=f"The verdict favours deployment: {deciding.condition} raised the pass rate.",
        )
    effect = "lowered" if deciding.verdict == "harms" else "made no meaningful difference to"
    return Recommendation(
        intent="do_not_deploy",
        explanation=f"The verdict is against deployment: {deciding.condition} {effect} the pass rate.",
    )


def _on_effort(one: Comparison) -> Recommendation | None:
    """None if the runs have not settled it."""
    measure, against = MEASURE_NAMES[one.decide_on], f"The verdict is against deployment: {one.condition}"
    if one.effort_verdict == "saves" and one.is_no_worse:
        return Recommendation(
            intent="deploy",
            explanation=f"The verdict favours deployment: {one.condition} saved {measure}, and its pass rate "
            "is no worse than the margin allows.",
        )
    if one.verdict == "harms":
        return Recommendation(intent="do_not_deploy", explanation=f"{against} lowered the pass rate.")
    if one.effort_verdict in ("costs", "no-meaningful-difference"):
        effect = "took more" if one.effort_verdict == "costs" else "made no meaningful difference to"
        return Recommendation(intent="do_not_deploy", explanation=f"{against} {effect} {measure}.")
    return None


def _next_step_on_effort(one: Comparison) -> str:
    measure = MEASURE_NAMES[one.decide_on]
    if one.effort_verdict == "withheld":
        fix = ", or give [agent.prices]" if one.decide_on == "cost" else ""
        return f"run a study whose runs report their {measure} and are not cut off{fix}"
    if one.effort_verdict == "saves":
        return f"run more {one.split} tasks, to show that the pass rate is no worse than the margin allows"
    return f"run more {one.split} tasks; `memkit plan --pilot` says what saving of {measure} they can detect"


def runs_needed(group: Group, condition: str | None) -> int:
    """The gate accepts fewer than three only if the protocol said so beforehand, or by a planned stop."""
    return min(group.planned.get(condition or group.conditions[0], FEWEST_REPETITIONS), FEWEST_REPETITIONS)


def next_step(
    deciding: Comparison | None, groups: Sequence[Group], margin: float, risks: Sequence[str]
) -> str:
    """What to run next, for a study that has not settled whether memory helps."""
    if groups and groups[0].scripted:
        return "run the study with a real agent"
    if not deciding:
        return "run tasks under both a baseline and a condition with memory"
    group = groups[0]
    if not group.shows_memory(deciding.condition):
        return "compare a condition that has a useful record with a baseline that has no stale record"
    if deciding.driven_by:
        return f"remove the cause of the {deciding.driven_by.causes}, and run the study again"
    if every_run_passed(group) and deciding.decide_on == "pass-rate":
        return "add harder tasks, because the agent passed every graded run"
    needed = runs_needed(group, deciding.condition)
    if deciding.verdict == "withheld" or deciding.fewest_runs < needed:
        runs = ("one graded run", "two graded runs", "three graded runs")[needed - 1]
        return f"get at least {runs} of each {deciding.split} task under each condition"
    if deciding.stopped == "futility":
        return (
            f"run a new study with more {deciding.split} tasks, but only if an effect within the interval "
            f"would matter to you, since {deciding.condition} was stopped when a clear one had become "
            "unlikely"
        )
    if deciding.decide_on != "pass-rate":
        return _next_step_on_effort(deciding)
    if deciding.no_room:
        return f"add {deciding.split} tasks that the agent neither always passes nor always fails"
    if risks:
        return "fix what makes the evidence high risk, and run the study again"
    if deciding.chains:
        return f"run a study with more repetitions or {deciding.split} series; `memkit plan` says how many"
    return _more_tasks(deciding, group, margin)


def _more_tasks(deciding: Comparison, group: Group, margin: float) -> str:
    """Estimates, as `memkit plan` does, how many more tasks would detect a gain as large as the margin."""
    from memkit.analysis.power import tasks_needed

    compared = [
        task
        for task, split in group.splits.items()
        if split == deciding.split and task not in deciding.left_out
    ]
    typical = statistics.median_low(len(group.graded(task, deciding.condition)) for task in compared)
    repetitions = min(
        group.repetitions if group.planned_looks and group.repetitions else typical,
        MOST_SIMULATED_REPETITIONS,
    )
    needed = tasks_needed(margin, repetitions) if 0 < margin <= 1 else None
    if not needed or needed <= deciding.tasks:
        return f"run more {deciding.split} tasks"
    more = plural(needed - deciding.tasks, f"more {deciding.split} task")
    return (
        f"run about {more}, with {plural(repetitions, 'repetition')} each, to be able to detect a gain of "
        f"{margin * 100:g} points"
    )


def every_run_passed(group: Group) -> bool:
    """Whether every graded run passed, and at least one of them was a run of the baseline."""
    graded = [run for run in group.runs if run.graded]
    baseline_ran = group.has_baseline and any(run.condition == group.conditions[0] for run in graded)
    return baseline_ran and all(run.passed for run in graded)


def high_risks(
    groups: Sequence[Group], runs: Sequence[Run], deciding: Comparison | None, scripted: bool
) -> list[str]:
    """Each reason for which the runs support no claim at all."""
    group = groups[0] if groups else None
    graded = [run for run in group.runs if run.graded] if group else []
    risks = ["the agent is scripted"] if scripted else []
    if not (group and graded):
        risks.append("no run of a task has been graded" if runs else "the study has no runs")
    else:
        needed = runs_needed(group, deciding.condition if deciding else None)
        most = max(Counter((run.task, run.condition) for run in graded).values())
        if most < needed or (deciding and (deciding.verdict == "withheld" or deciding.fewest_runs < needed)):
            kind = "holdout tasks" if deciding and deciding.split == "holdout" else "tasks"
            risks.append(f"most {kind} have {too_few(needed)} under at least one of the compared conditions")
    if group and group.unplaced:
        risks.append(
            f"the comparison may lack {plural(group.unplaced, 'graded run')} whose agent, model or protocol "
            "is not named"
        )
    imported = bool(group and group.source == "import")
    if invalid := sum(run.status == "invalid" and (run.source == "import") == imported for run in runs):
        risks.append(
            f"memkit marked {plural(invalid, 'run')} invalid, for example because the agent saw hidden "
            "material or had the wrong records"
        )
    return risks


def figures(deciding: Comparison) -> Iterator[str]:
    if deciding.interval and deciding.difference is not None:
        yield (
            f"On {plural(deciding.tasks, deciding.split + ' task')}, the pass rate of {deciding.condition} "
            f"minus that of {deciding.baseline} is {points(deciding.difference)} percentage points, with a "
            f"95% interval of {points_between(deciding.interval)}."
        )
    if deciding.effort and deciding.effort.ratio:
        yield f"Against {deciding.baseline}, {deciding.condition} {effort_text(deciding.effort)}."


def uncertainty(
    deciding: Comparison | None, findings: Sequence[TaskFinding], upsets: Sequence[str]
) -> Iterator[str]:
    if not deciding:
        return
    yield from figures(deciding)
    if deciding.rounds:
        looks = plural(deciding.rounds, "look")
        yield f"The study could stop early, and its intervals and p-values allow for {looks}."
    driven = deciding.driven_by and deciding.driven_by.explanation  # which is a warning
    yield from (note for note in deciding.notes if note != driven)
    yield from (f"The verdict is not stable: {upset}." for upset in upsets)
    own = (one for one in findings if one.group == deciding.group and one.baseline_always_passes)
    if ceiling := list(dict.fromkeys(one.task for one in own)):
        yield f"Every baseline run passed on {few(ceiling)}, so memory cannot raise the pass rate there."
