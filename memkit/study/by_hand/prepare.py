"""Prepares the next planned run for a session by hand."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from memkit.agents.manual import ManualAgent
from memkit.config.protocol import Protocol, as_protocol
from memkit.errors import MemkitError
from memkit.models.plan import Slot, next_attempts
from memkit.models.progress import Progress
from memkit.models.run import Run
from memkit.sandbox.workspace import SETUP
from memkit.scoring.score import score
from memkit.session import manual
from memkit.session.layout import dummy_credential
from memkit.storage import study_folder
from memkit.storage.study_folder import Study
from memkit.study.capturing import capture_job, capture_slots, captured_records, waiting_tasks
from memkit.study.controls import ControlSet
from memkit.study.dispatch import Dispatcher
from memkit.study.opening import open_for_sessions
from memkit.study.run_queue import Job
from memkit.study.run_specs import Provider
from memkit.study.runner import task_material


@dataclass(frozen=True)
class Prepared:
    """What the evaluator needs to start the agent. The condition is not in it."""

    run_id: str
    workspace: Path
    prompt: str
    prompt_file: Path
    helper: Path
    env: dict[str, str]  # for the agent: a control's dummy credential, or the place of dependencies
    new: bool  # False: it was prepared earlier and is not finished
    path: list[Path]  # to put first on the agent's PATH


def prepare_run(
    protocol: str | Path | Protocol,
    out: str | Path,
    *,
    controls: bool = False,
    only: Sequence[str] = (),
    another: bool = False,
    retry_errors: bool = False,
    workspaces: str | Path | None = None,
    progress: Progress | None = None,
) -> Prepared | None:
    """Lays out the next run: captures, tasks, then controls. None if none is left."""
    protocol, out = as_manual(as_protocol(protocol)), Path(out)
    existing = study_folder.existing_study(out)
    runs = existing.runs() if existing else []
    unfinished = [run for run in runs if run.source == "manual" and run.status == "pending"]
    if existing and unfinished and not another:
        return _describe(existing, unfinished[0], new=False)
    parent = Path(workspaces or manual.default_workspaces()).resolve()
    for place in (out, *(fixture.folder for fixture in protocol.fixtures)):
        if parent.is_relative_to(place.resolve()):
            raise MemkitError(f"{parent} is inside {place}; give --workspaces a folder elsewhere.")

    captures = capture_slots(protocol)
    waiting = waiting_tasks(captures, runs)
    tasks = [] if controls or only else [*captures, *(s for s in protocol.slots() if s.task not in waiting)]
    slot = next(
        iter(next_attempts([*tasks, *ControlSet.of(protocol, only).slots()], runs, retry_errors)), None
    )
    if not slot:
        return None
    # Every fixture is proved before the first run, so that no effort goes into a study that cannot be
    # finished.
    first = not any((run.kind == "control") == (slot.kind == "control") for run in runs)
    with open_for_slot(protocol, out, slot, progress, only, prove_all=first) as (dispatcher, job):
        attempts = next_attempts([slot], dispatcher.table.all(), retry_errors)
        if slot not in attempts:
            raise MemkitError(f"Another memkit has just changed the study {out}; repeat the command.")
        spec, folder = dispatcher.begin(job, attempts[slot], dispatcher.table.next_sequence())
        manual.set_out(dispatcher.bench_for(job), job.task, spec, folder, protocol.path, parent)
        dispatcher.table.save(run := score(folder))
        return _describe(dispatcher.study, run, new=True)


def as_manual(protocol: Protocol) -> Protocol:
    """Any protocol can be done by hand, but such runs never share a study with those that memkit starts."""
    agent = protocol.agent
    if isinstance(agent, ManualAgent):
        return protocol
    name = None if agent.is_scripted else agent.kind
    return replace(
        protocol,
        agent=ManualAgent(
            kind="manual", name=name, model=agent.model, prices=agent.prices, pass_env=agent.pass_env
        ),
    )


@contextmanager
def open_for_slot(
    protocol: Protocol, out: Path, slot: Slot, progress: Progress | None, only: Sequence[str], prove_all: bool
) -> Iterator[tuple[Dispatcher, Job]]:
    battery = ControlSet.of(protocol, only) if slot.kind == "control" else None
    material = battery.material() if battery else task_material(protocol)
    loans = (
        protocol.catalog.borrowed(slot.task, protocol.contexts[slot.condition].table)
        if slot.kind == "task" and slot.task in protocol.catalog.tasks and slot.condition in protocol.contexts
        else []
    )
    names = {slot.task, *(loan[0] for loan in loans if isinstance(loan, tuple))}
    needed = [item for item in material if prove_all or item.name in names]
    frozen = battery.frozen() if battery else None
    with open_for_sessions(protocol, out, needed, 2, progress or Progress(), frozen) as (dispatcher, tasks):
        if slot.task not in tasks:
            raise MemkitError(f"{protocol.path} no longer has {slot.task}; put it back.")
        task, captures = tasks[slot.task], [one for one in capture_slots(protocol) if one.task == slot.task]
        provider = Provider(protocol, tasks, dispatcher.bench)
        if battery:
            job = battery.job(slot, task, provider)
        elif slot.kind == "capture":
            job = capture_job(protocol, slot, task, dispatcher.bench.scratch)
        else:
            captured = captured_records(dispatcher, captures, {slot.task: task}) if captures else {}
            job = provider.task_job(slot, captured.get(slot.task, task.proof.records))
        yield dispatcher, job


def _describe(study: Study, run: Run, new: bool) -> Prepared:
    folder = study.folder(run)
    workspace = manual.ManualWorkspace.of(folder).workspace
    if not workspace.project.is_dir():
        raise MemkitError(
            f"{workspace.project}, the workspace of the unfinished run {run.run_id}, is gone; put it back, "
            f"or give the run up with `memkit finish {study.path} {run.run_id} --status interrupted`."
        )
    prompt, env = folder.text(folder.PROMPT), dummy_credential(folder.spec())
    env |= {"MEMKIT_SETUP": str(workspace.root / SETUP)} if SETUP in workspace.attached else {}
    return Prepared(
        run.run_id,
        workspace.project,
        prompt,
        workspace.kit / "prompt.md",
        workspace.kit / "bin/memory",
        env,
        new,
        workspace.programs,
    )
