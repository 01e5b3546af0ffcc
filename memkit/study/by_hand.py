"""Sessions by hand: prepares the next planned run, and finishes it once the evaluator's agent has worked."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from memkit.agents.manual import ManualAgent
from memkit.agents.reading import UNRECOGNISED, decode, format_of, read_native
from memkit.agents.transcript import TOKEN_KEYS
from memkit.errors import MemkitError
from memkit.measures.row import Run
from memkit.measures.score import score
from memkit.sandbox.room import SETUP
from memkit.session import desk
from memkit.session.folder import Entered, Outcome
from memkit.session.layout import dummy_credential
from memkit.study import recovery, store
from memkit.study.battery import Battery
from memkit.study.capturing import capture_job, capture_slots, captured_records, waiting_tasks
from memkit.study.database import RunTable, open_runs
from memkit.study.dispatch import Dispatcher, Job
from memkit.study.jobs import Provider
from memkit.study.opening import open_for_sessions
from memkit.study.plan import Slot, next_attempts
from memkit.study.progress import Progress
from memkit.study.protocol import Protocol, as_protocol
from memkit.study.runner import task_material
from memkit.study.store import Study, as_study
from memkit.userfiles import read_bytes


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
    protocol, out = _by_hand(as_protocol(protocol)), Path(out)
    existing = store.existing_study(out)
    runs = existing.runs() if existing else []
    unfinished = [run for run in runs if run.source == "manual" and run.status == "pending"]
    if existing and unfinished and not another:
        return _describe(existing, unfinished[0], new=False)
    parent = Path(workspaces or desk.default_workspaces()).resolve()
    for place in (out, *(fixture.folder for fixture in protocol.fixtures)):
        if parent.is_relative_to(place.resolve()):
            raise MemkitError(f"{parent} is inside {place}; give --workspaces a folder elsewhere.")

    captures = capture_slots(protocol)
    waiting = waiting_tasks(captures, runs)
    tasks = [] if controls or only else [*captures, *(s for s in protocol.slots() if s.task not in waiting)]
    slot = next(iter(next_attempts([*tasks, *Battery.of(protocol, only).slots()], runs, retry_errors)), None)
    if not slot:
        return None
    # Every fixture is proved before the first run, so that no effort goes into a study that cannot be
    # finished.
    first = not any((run.kind == "control") == (slot.kind == "control") for run in runs)
    with _opened(protocol, out, slot, progress, only, prove_all=first) as (dispatcher, job):
        attempts = next_attempts([slot], dispatcher.table.all(), retry_errors)
        if slot not in attempts:
            raise MemkitError(f"Another memkit has just changed the study {out}; repeat the command.")
        setup, folder = dispatcher.begin(job, attempts[slot], dispatcher.table.next_sequence())
        desk.set_out(dispatcher.bench_for(job), job.task, setup, folder, protocol.path, parent)
        dispatcher.table.save(run := score(folder))
        return _describe(dispatcher.study, run, new=True)


def finish_run(
    study: str | Path | Study,
    run_id: str,
    *,
    transcript: Sequence[str | Path] = (),
    agent: str | None = None,
    protocol: str | Path | Protocol | None = None,
    progress: Progress | None = None,
    **entered: Any,
) -> Run:
    """Takes the work, runs the hidden check and scores the run. `entered` are keys of the run."""
    study, typed = as_study(study), _validated(entered)
    run = study.run(run_id)
    if run.source != "manual" or run.status != "pending":
        raise MemkitError(
            f"The run {run.run_id} of {study.path} is finished; `memkit prepare` gives the next."
        )
    folder = study.folder(run)
    place = desk.Desk.of(folder)
    files = [read_bytes(Path(file)) for file in transcript]
    texts = [decode(data) for data in files]
    kind = format_of(transcript, texts, agent)
    parsed = read_native(kind, texts)
    if files and not parsed and progress:
        progress.caution(f"{transcript[0]}: {UNRECOGNISED}.")
    some_counts = any(getattr(typed, key) is not None for key in TOKEN_KEYS)
    if (
        parsed
        and parsed.usage.total_tokens
        and some_counts
        and None in (typed.input_tokens, typed.output_tokens)
    ):
        raise MemkitError(
            "Typed counts replace all of the transcript's; give both input and output tokens, or none."
        )
    sessions = [typed.session_id, parsed.session_id if parsed else None]

    if not place.room.workspace.is_dir():
        if typed.status not in ("interrupted", "infra-error"):
            raise MemkitError(f"{place.room.workspace} is gone; put it back, or give --status interrupted.")
        with recovery.sole_runner(study.path), open_runs(study.path / store.DATABASE) as table:
            _refuse_reuse(study, table, run, sessions, texts if parsed else ())
            folder.finish(Outcome(entered=typed))
            table.save(score(folder))
    else:
        if protocol is None and not place.protocol.is_file():
            raise MemkitError(f"{place.protocol} is gone; name the study's protocol with --protocol.")
        loaded = _by_hand(as_protocol(protocol or place.protocol))
        only = [run.control] if run.control else []
        with _opened(loaded, study.path, Slot.of(run), progress, only, prove_all=False) as (dispatcher, job):
            _refuse_reuse(study, dispatcher.table, run, sessions, texts if parsed else ())
            if folder.outcome() is None:  # else an earlier call was killed just before its commit
                desk.take_in(
                    dispatcher.bench_for(job),
                    job.task,
                    replace(folder, redactor=dispatcher.redactor),
                    typed,
                    kind,
                    files,
                )
            dispatcher.table.save(score(folder))
    desk.clear(folder)
    return study.run(run.run_id)


def _by_hand(protocol: Protocol) -> Protocol:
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
def _opened(
    protocol: Protocol, out: Path, slot: Slot, progress: Progress | None, only: Sequence[str], prove_all: bool
) -> Iterator[tuple[Dispatcher, Job]]:
    battery = Battery.of(protocol, only) if slot.kind == "control" else None
    material = battery.material() if battery else task_material(protocol)
    loans = (
        protocol.shelf.borrowed(slot.task, protocol.contexts[slot.condition].table)
        if slot.kind == "task" and slot.task in protocol.shelf.tasks and slot.condition in protocol.contexts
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
    room = desk.Desk.of(folder).room
    if not room.workspace.is_dir():
        raise MemkitError(
            f"{room.workspace}, the workspace of the unfinished run {run.run_id}, is gone; put it back, "
            f"or give the run up with `memkit finish {study.path} {run.run_id} --status interrupted`."
        )
    prompt, env = folder.text(folder.PROMPT), dummy_credential(folder.setup())
    env |= {"MEMKIT_SETUP": str(room.root / SETUP)} if SETUP in room.attached else {}
    return Prepared(
        run.run_id,
        room.workspace,
        prompt,
        room.kit / "prompt.md",
        room.kit / "bin/memory",
        env,
        new,
        room.programs,
    )


def _validated(entered: dict[str, Any]) -> Entered:
    given = {
        key: value.strip() or None if isinstance(value, str) else value for key, value in entered.items()
    }
    notes = given.get("intervention_notes") or []
    if notes and given.get("interventions") is None:
        given["interventions"] = len(notes)
    if given.get("unsplit_tokens") is not None and any(given.get(key) is not None for key in TOKEN_KEYS):
        raise MemkitError("Both a total of tokens and its parts were given; leave one out.")
    try:
        return Entered.model_validate(given)
    except ValidationError as error:
        problem = error.errors()[0]
        raise MemkitError(
            f"{problem['loc'][0]} is {problem['input']!r}: {problem['msg']}; correct it."
        ) from None


def _refuse_reuse(
    study: Study, table: RunTable, run: Run, sessions: Sequence[str | None], texts: Sequence[str]
) -> None:
    wanted = {session.lower() for session in sessions if session}
    for other in (other for other in table.all() if other.run_id != run.run_id):
        if other.source == "manual" and texts and set(texts) <= set(study.folder(other).logs()):
            raise MemkitError(
                f"This transcript was already used for the run {other.run_id}; give this run's own."
            )
        # A typed id may hide the transcript's own.
        transcript = (
            study.folder(other).transcript()
            if wanted and other.folder and "session_id" in other.entered
            else None
        )
        used = {name.lower() for name in (other.session_id, transcript and transcript.session_id) if name}
        if reused := wanted & used:
            raise MemkitError(
                f"The session {reused.pop()} was already used for the run {other.run_id}. "
                f"Each run needs a fresh "
                "session; correct the id or the transcript, or give this run up with --status interrupted."
            )
