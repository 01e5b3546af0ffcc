"""Runs a protocol's baseline once or twice a task, and chooses the tasks that leave room."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

from memkit.analysis.groups import reported_models
from memkit.analysis.reviews import with_reviewed_criteria
from memkit.analysis.screening import DEFAULT_TOOL_CALLS, MOST_RUNS, ScreenedTask, judge, rule_text
from memkit.config.protocol import Protocol, as_protocol, capture_slots
from memkit.config.screened import ScreenedTable
from memkit.errors import MemkitError
from memkit.models.progress import Progress
from memkit.models.run import Run
from memkit.screening.writing import check_target, write_protocol
from memkit.session.preflight import fixture_sources
from memkit.storage import journal
from memkit.storage.study_folder import Study
from memkit.study.capturing import use_captured_records, waiting_tasks
from memkit.study.dispatch import Dispatcher
from memkit.study.opening import open_for_sessions

SEED_OFFSET = 1_000_000  # with the same seed, the later study would replay the answers that chose its tasks


@dataclass(frozen=True)
class Screening:
    study: Study
    tasks: list[ScreenedTask]
    rule: str
    agent: str
    model: str | None
    protocol: Path | None  # the one that was written; None if no task leaves room
    also_kept: list[str]  # not chosen, but a chosen task or a condition names one of their records
    remarks: list[str]


def screen_fixtures(
    protocol: str | Path | Protocol,
    out: str | Path,
    *,
    write: str | Path | None = None,
    repetitions: int = MOST_RUNS,
    tool_calls: int = DEFAULT_TOOL_CALLS,
    jobs: int | None = None,
    retry_errors: bool = False,
    progress: Progress | None = None,
    scheduler: str | None = None,
) -> Screening:
    """Does the screening runs that the study at `out` lacks, and writes a protocol with the chosen tasks."""
    protocol, out, target = as_protocol(protocol), Path(out), Path(write) if write else None
    _refuse_unusable(protocol, repetitions, tool_calls)
    check_target(protocol, target, out)
    baseline = _baseline_only(protocol)
    sources, progress = fixture_sources(baseline), progress or Progress()
    with open_for_sessions(baseline, out, sources, jobs, progress, scheduler=scheduler) as dispatcher:
        study, waiting = dispatcher.study, _capture(dispatcher, retry_errors)
        for repetition in range(1, repetitions + 1):
            earlier = [run for run in _runs(dispatcher) if run.repetition < repetition]
            settled = {*waiting, *(one.task for one in _judge_all(study, earlier, tool_calls) if one.chosen)}
            slots = [one for one in baseline.slots() if one.repetition == repetition]
            if slots := [one for one in slots if one.task not in settled]:
                dispatcher.run(slots, retry_errors)
        runs = _runs(dispatcher)
    tasks = _judge_all(study, runs, tool_calls)
    if all(one.room == "unknown" for one in tasks):
        raise MemkitError(
            f"No task could be judged, because {out} has no run in which the agent worked on its task and "
            f"was graded. `memkit runs {out}` lists them, and `memkit doctor` tests the setup. After an "
            "infrastructure error, repeat the command with --retry-errors."
        )
    most = max(repetitions, *(run.repetition for run in runs))  # an earlier command may have done more
    rule, agent = rule_text(baseline.settings.conditions[0], most, tool_calls), study.manifest.agent
    model = ", ".join(sorted(reported_models([run for run in runs if run.graded]))) or protocol.agent.model
    chosen = [one.task for one in tasks if one.chosen]
    if not chosen:
        return Screening(study, tasks, rule, agent, model, None, [], [])
    table = ScreenedTable(
        chosen=chosen,
        screened=len(tasks),
        effort_only=sum(one.room == "effort" for one in tasks),
        unjudged=sum(one.room == "unknown" for one in tasks),
        rule=rule,
        agent=agent,
        model=model,
    )
    needed = _needed_for_records(protocol, chosen)
    written = write_protocol(protocol, {*chosen, *needed}, table, target)
    remarks = _about_conditions(protocol) if len(chosen) + len(needed) < len(tasks) else []
    return Screening(study, tasks, rule, agent, model, written, needed, remarks)


def _refuse_unusable(protocol: Protocol, repetitions: int, tool_calls: int) -> None:
    if not 1 <= repetitions <= MOST_RUNS:
        raise MemkitError(
            f"Screening runs a task once or twice; set repetitions to 1 or 2, not {repetitions}."
        )
    if tool_calls < 1:
        raise MemkitError(f"With tool_calls={tool_calls} every task would be chosen; give 1 or more.")
    if protocol.agent.started_by_hand:
        raise MemkitError(
            f"{protocol.path}: memkit cannot start a manual agent; screen with an agent that it can start."
        )
    if protocol.settings.screened:
        raise MemkitError(
            f"{protocol.path}: its tasks were already chosen by screening, and a report can describe only "
            "one such choice; screen the protocol that it was written from."
        )


def _baseline_only(protocol: Protocol) -> Protocol:
    name = protocol.settings.conditions[0]
    settings = protocol.settings.model_copy(
        update={"name": f"{protocol.name} (screening)", "conditions": [name], "repetitions": MOST_RUNS}
    )
    agent, conditions = protocol.agent, {name: protocol.conditions[name]}
    if isinstance(seed := getattr(agent, "seed", None), int):
        agent = agent.model_copy(update={"seed": seed + SEED_OFFSET})
    return replace(protocol, settings=settings, agent=agent, conditions=conditions, screening=True)


def _capture(dispatcher: Dispatcher, retry_errors: bool) -> Collection[str]:
    """For a baseline that has captured records. Gives the tasks whose capture was not graded."""
    if not (captures := capture_slots(dispatcher.settings.protocol)):
        return ()
    dispatcher.run(captures, retry_errors)
    use_captured_records(dispatcher)
    return waiting_tasks(captures, dispatcher.table.all())


def _runs(dispatcher: Dispatcher) -> list[Run]:
    labels = journal.read(dispatcher.study.path, journal.Label)
    return list(with_reviewed_criteria(dispatcher.table.all(), labels))


def _judge_all(study: Study, runs: list[Run], tool_calls: int) -> list[ScreenedTask]:
    return [judge(name, task.split, runs, tool_calls) for name, task in study.manifest.tasks.items()]


def _needed_for_records(protocol: Protocol, chosen: list[str]) -> list[str]:
    """The other tasks without which the written protocol would name a record that does not exist."""
    kept = list(chosen)
    while True:
        fixtures = [one for one in protocol.fixtures if one.task in kept]
        named = {name for table in protocol.settings.chosen.values() for name in table.records}
        named |= {name for one in fixtures for name in (*(one.expect or ()), *one.poison)}
        named -= {problem.record.id for one in fixtures for problem in one.problems.values()}
        owners = (
            one.task
            for one in protocol.fixtures
            if any(problem.record.id in named for problem in one.problems.values())
        )
        if not (owner := next(owners, None)):
            return kept[len(chosen) :]
        kept.append(owner)


def _about_conditions(protocol: Protocol) -> list[str]:
    return [
        f"The condition {name} takes lessons from other tasks, and now has only the remaining tasks to take "
        "them from."
        for name, table in protocol.settings.chosen.items()
        if {"other-lessons", "placebo"} & {*table.records}
    ]
