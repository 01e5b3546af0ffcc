"""Prepares the next planned run for a session by hand."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from pathlib import Path

from memkit.agents.manual import ManualAgent
from memkit.config.protocol import Protocol, as_protocol, capture_slots
from memkit.errors import MemkitError
from memkit.memory.command import COMMAND
from memkit.models.plan import Slot
from memkit.models.progress import Progress
from memkit.models.run import Run
from memkit.sandbox.workspace import SETUP
from memkit.scoring.score import score
from memkit.session import manual
from memkit.session.preflight import fixture_sources
from memkit.session.prepare import PROMPT_FILE, dummy_credential
from memkit.storage import study_folder
from memkit.storage.study_folder import Study
from memkit.study.capturing import use_captured_records, waiting_tasks
from memkit.study.controls import ControlSet
from memkit.study.dispatch import Dispatcher
from memkit.study.opening import open_for_sessions
from memkit.study.run_queue import next_attempts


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
    """Prepares the next run: captures, tasks, then controls. None if none is left."""
    protocol, out = as_manual(as_protocol(protocol)), Path(out)
    if protocol.chains:
        raise MemkitError(
            f'{protocol.path}: records = "accumulated" cannot be run by hand; use `memkit run`.'
        )
    if protocol.settings.stopping == "early":
        raise MemkitError(
            f'{protocol.path}: stopping = "early" cannot be run by hand; use `memkit run`, or remove it.'
        )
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
    # Every fixture is proved before the first run, so that no effort goes into a study that cannot finish.
    first = not any((run.kind == "control") == (slot.kind == "control") for run in runs)
    with open_for_slot(protocol, out, slot, progress, only, prove_all=first) as dispatcher:
        attempts = next_attempts([slot], dispatcher.table.all(), retry_errors)
        if slot not in attempts:
            raise MemkitError(f"Another memkit has just changed the study {out}; repeat the command.")
        if captures:
            use_captured_records(dispatcher)
        spec = dispatcher.specs.build(slot, attempts[slot], dispatcher.table.next_sequence())
        folder = dispatcher.folder_for(spec)
        manual.prepare(spec, dispatcher.settings, folder, parent)
        dispatcher.table.save(run := score(folder))
        return _describe(dispatcher.study, run, new=True)


def as_manual(protocol: Protocol) -> Protocol:
    """Any protocol can be done by hand, but such runs never share a study with those that memkit starts."""
    agent = protocol.agent
    if agent.started_by_hand:
        return protocol
    name = None if agent.is_scripted else agent.kind
    return replace(
        protocol,
        agent=ManualAgent(
            kind="manual", name=name, model=agent.model, prices=agent.prices, pass_env=agent.pass_env
        ),
    )


def open_for_slot(
    protocol: Protocol, out: Path, slot: Slot, progress: Progress | None, only: Sequence[str], prove_all: bool
) -> AbstractContextManager[Dispatcher]:
    """Unless `prove_all`, only the tasks that this one run needs are proved."""
    controls = ControlSet.of(protocol, only) if slot.kind == "control" else None
    sources = controls.sources() if controls else fixture_sources(protocol)
    if slot.task not in (source.name for source in sources):
        raise MemkitError(f"{protocol.path} no longer has {slot.task}; put it back.")
    names = {slot.task}
    if slot.kind == "task" and slot.condition in protocol.conditions:
        others = protocol.catalog.other_records(slot.task, protocol.conditions[slot.condition].table)
        names |= {other[0] for other in others if isinstance(other, tuple)}
    needed = [source for source in sources if prove_all or source.name in names]
    return open_for_sessions(
        protocol, out, needed, 2, progress or Progress(), controls.frozen() if controls else None
    )


def _describe(study: Study, run: Run, new: bool) -> Prepared:
    folder = study.folder(run)
    place = manual.ManualWorkspace.of(folder)
    workspace = place.workspace
    if not workspace.project.is_dir():
        raise MemkitError(
            f"{workspace.project}, the workspace of the unfinished run {run.run_id}, is gone; put it back, "
            f"or give the run up with `memkit finish {study.path} {run.run_id} --status interrupted`."
        )
    env = {**place.env, **dummy_credential(folder.spec())}
    if SETUP in workspace.attached:
        env["MEMKIT_SETUP"] = str(workspace.root / SETUP)
    return Prepared(
        run_id=run.run_id,
        workspace=workspace.project,
        prompt=folder.text(folder.PROMPT),
        prompt_file=workspace.kit / PROMPT_FILE,
        helper=workspace.kit / COMMAND,
        env=env,
        new=new,
        path=workspace.programs,
    )
