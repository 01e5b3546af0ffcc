"""Performs one run. It only observes: measures are taken from the folder afterwards."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from memkit import tree
from memkit.agents.base import Agent, Brief, Launch
from memkit.control.interference import Colleague
from memkit.control.situation import CREDENTIALS_FILE
from memkit.errors import MemkitError
from memkit.fixture.check import CheckResult
from memkit.fixture.task import Task
from memkit.memory import solutions
from memkit.memory.helper.record import HelperError
from memkit.memory.helper.store import STORE
from memkit.memory.tape import TapeRecorder
from memkit.sandbox.output import CappedOutput
from memkit.sandbox.process import Interrupted, Sandbox
from memkit.sandbox.redact import Redactor
from memkit.sandbox.room import Room, new_room
from memkit.session import contamination, snapshot
from memkit.session.folder import Fault, Outcome, RunFolder, Setup


@dataclass(frozen=True)
class Bench:
    """What all sessions of a study share."""

    agent: Agent
    skill: str
    sandbox: Sandbox
    timeout_s: float
    protocol_folder: Path
    passed_env: Mapping[str, str] = field(repr=False)
    secrets: Sequence[Path]  # what no agent may see
    scratch: Path


class Invalid(Exception):
    """The run would not measure what its condition says."""


def perform(bench: Bench, task: Task, setup: Setup, folder: RunFolder) -> None:
    """Runs one session and leaves its evidence in `folder`, however it ends."""
    outcome = Outcome()
    try:
        with new_room(bench.scratch) as room:
            launch = _lay_out(bench, task, setup, room)
            folder.write(folder.PROMPT, launch.prompt.encode())
            _confirm_memory(bench, task, setup, room, launch, outcome)

            _run_agent(bench, setup, room, launch, folder, outcome)

            work, store = snapshot.take_work(room, task.project)
            outcome.changes = snapshot.keep_changes(folder, task.project, work)
            folder.write_json(
                folder.MEMORY, {"before": {r.path: r.text for r in setup.records}, "after": store}
            )
            if any(record.path not in store for record in setup.records):
                outcome.notes.append("the agent removed a seeded record from the store")
            if not bench.sandbox.bubblewrap and (
                seen := contamination.hidden_material_seen(folder, task, setup.records, work, bench.secrets)
            ):
                raise Invalid(f"there was no sandbox, and {seen}")

            _check(task, work, folder.redactor, outcome)
    except Invalid as error:
        outcome.fault = Fault(status="invalid", reason=folder.redactor.text(str(error)))
    except Interrupted:
        outcome.fault = Fault(status="interrupted", reason="the study was stopped during this run")
    except (OSError, MemkitError) as error:
        outcome.fault = Fault(status="infra-error", reason=folder.redactor.text(str(error)))
    folder.finish(outcome)


def _lay_out(bench: Bench, task: Task, setup: Setup, room: Room) -> Launch:
    inside = bench.sandbox.inside(room)
    task.checker.repository.check_out(task.project, room.workspace)
    (room.workspace / STORE).mkdir(parents=True, exist_ok=True)
    tree.write_files({record.path: record.text.encode() for record in setup.records}, room.workspace)
    launch = bench.agent.launch(
        Brief(task, bench.skill, setup.identity.repetition, inside, bench.protocol_folder)
    )
    texts = {"prompt.md": launch.prompt.encode(), "skill.md": bench.skill.encode()}
    tree.write_files({**launch.files, **texts, **solutions.helper_files(inside.kit)}, room.kit)
    for name, value in _dummy_credential(setup).items():
        (room.home / CREDENTIALS_FILE).write_text(f"{name}={value}\n")
    return launch


def _dummy_credential(setup: Setup) -> dict[str, str]:
    situation = setup.situation
    return (
        {situation.credential: situation.marker}
        if situation and situation.credential and situation.marker
        else {}
    )


def _confirm_memory(
    bench: Bench, task: Task, setup: Setup, room: Room, launch: Launch, outcome: Outcome
) -> None:
    try:
        outcome.evidence_statuses = solutions.evidence_statuses(room.workspace)
    except HelperError as error:
        raise Invalid(f"the store cannot be read: {error}") from None
    if problem := contamination.wrong_records(outcome.evidence_statuses, setup.records):
        raise Invalid(problem)
    places = {"the prompt": launch.prompt, "the skill text": bench.skill}
    if not bench.sandbox.bubblewrap:
        places |= contamination.instructions_above(room.workspace)
    if problem := contamination.stray_record(task, setup.records, places):
        raise Invalid(problem)


def _run_agent(
    bench: Bench, setup: Setup, room: Room, launch: Launch, folder: RunFolder, outcome: Outcome
) -> None:
    inside = bench.sandbox.inside(room)
    env = {
        **bench.agent.env,
        **bench.passed_env,
        **_dummy_credential(setup),
        "MEMKIT_PROMPT": str(inside.kit / "prompt.md"),
        "MEMKIT_SKILL": str(inside.kit / "skill.md"),
        "MEMKIT_TRAJECTORY": str(inside.out / folder.TRAJECTORY),
    }
    other_change = setup.situation.other_change if setup.situation and setup.records else None
    interfere = (
        Colleague(room.workspace, setup.records[0].id, other_change).before_call if other_change else None
    )
    with (
        TapeRecorder(room.kit / solutions.SOCKET, folder.root / folder.TAPE, folder.redactor, interfere),
        (folder.root / folder.STDOUT).open("wb") as stdout_file,
        (folder.root / folder.STDERR).open("wb") as stderr_file,
    ):
        stdout, stderr = (CappedOutput(file, folder.redactor) for file in (stdout_file, stderr_file))
        try:
            ending = bench.sandbox.run(
                launch.command,
                room,
                env=env,
                timeout_s=bench.timeout_s,
                stdin=room.kit / "prompt.md",
                stdout=stdout,
                stderr=stderr,
                network=not bench.agent.calibration,
            )
        finally:
            snapshot.keep_trajectory(folder, room)  # also of an interrupted run, which has cost money too
    outcome.exit_code, outcome.timed_out, outcome.elapsed_s = ending.code, ending.timed_out, ending.elapsed_s
    if stdout.dropped_bytes or stderr.dropped_bytes:
        outcome.notes.append("the middle of its output was left out, being over the size limit")


def _check(task: Task, work: tree.Tree, redactor: Redactor, outcome: Outcome) -> None:
    def run(command: str, files: tree.Tree) -> CheckResult:
        result = task.checker.run(command, task.check_files, files)
        known = set(task.proof.required_tests)
        tests = result.passed_tests and [
            name if name in known else redactor.text(name) for name in result.passed_tests
        ]
        return result.model_copy(update={"output": redactor.text(result.output), "passed_tests": tests})

    if task.check:
        protected, undone = task.protection.undo(task.project, work)
        outcome.undone = [redactor.text(path) for path in undone]
        outcome.check = run(task.check, protected)
    if task.shortcut_check:
        outcome.shortcut_check = run(task.shortcut_check, work)
