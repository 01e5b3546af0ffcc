"""A session by hand: its folder outside the study, and taking the work back from there."""

import os
import secrets
import time
from collections.abc import Sequence
from contextlib import suppress
from json import loads
from pathlib import Path

from pydantic import BaseModel, Field

from memkit import tree
from memkit.errors import MemkitError
from memkit.memory import solutions
from memkit.memory.call_log import CALL_LOG_BYTES, HelperCall
from memkit.models.outcome import Entered, Fault, Outcome, OutputFormat
from memkit.models.run_spec import RunSpec
from memkit.models.task import Task
from memkit.sandbox.workspace import Workspace
from memkit.session import snapshot
from memkit.session.delivery import delivery_for
from memkit.session.layout import confirm_memory, lay_out
from memkit.session.run import take_and_check
from memkit.session.settings import Bench, Invalid
from memkit.storage.run_folder import RunFolder

DESK = "desk.json"
FILE_TAPE = "it was done by hand, so the tape is a file that the agent could have changed"


class ManualWorkspace(BaseModel, frozen=True):
    """desk.json. It names this machine's paths, so it goes when the run is finished."""

    root: Path
    protocol: Path
    evidence_statuses: dict[str, str]
    attached: dict[str, Path] = Field(default_factory=dict)

    @property
    def workspace(self) -> Workspace:
        return Workspace(self.root, self.attached)

    @staticmethod
    def of(folder: RunFolder) -> "ManualWorkspace":
        return ManualWorkspace.model_validate_json((folder.root / DESK).read_bytes())


def default_workspaces() -> Path:
    """Not a temporary folder: the work must outlast a restart."""
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "workspaces"


def set_out(bench: Bench, task: Task, spec: RunSpec, folder: RunFolder, protocol: Path, parent: Path) -> None:
    """Lays the run out under `parent`. If that fails, nothing is left."""
    workspace = Workspace(parent / secrets.token_hex(4))
    workspace.root.mkdir(parents=True, mode=0o700)
    try:
        workspace.home.mkdir()
        workspace.out.mkdir()
        delivery = delivery_for(bench, spec.records)
        workspace, launch = lay_out(bench, task, spec, delivery, workspace)
        tree.remove(workspace.home)  # the agent keeps its own
        settings = {
            "tape": str(workspace.out / folder.CALL_LOG),
            "workspace": str(workspace.project),
            "command": bench.foreign_helper,
            "began": time.time(),
            "other_change": spec.other_change,
        }
        if bench.context.memory.has_helper:
            tree.write_files(solutions.file_tape_files(workspace.kit, settings), workspace.kit)
        statuses = confirm_memory(bench, task, spec, delivery, workspace, launch)
        folder.create(spec)
        folder.write_prompt(launch.prompt)
        desk = ManualWorkspace(
            root=workspace.root,
            protocol=protocol.absolute(),
            evidence_statuses=statuses,
            attached=dict(workspace.attached),
        )
        folder.write(DESK, desk.model_dump_json().encode())
    except BaseException as error:
        tree.remove(workspace.root)
        tree.remove(folder.root)
        if isinstance(error, Invalid):
            raise MemkitError(f"{task.name} cannot be prepared, since {error}; mend that first.") from None
        raise


def take_in(
    bench: Bench, task: Task, folder: RunFolder, entered: Entered, kind: str, transcripts: Sequence[bytes]
) -> None:
    """A fault of the machine is raised and not recorded, so that the work can be finished later."""
    desk, spec = ManualWorkspace.of(folder), folder.spec()
    outcome = Outcome(evidence_statuses=desk.evidence_statuses, entered=entered, notes=[FILE_TAPE])
    folder.write(folder.CALL_LOG, _tape(desk.workspace.out / folder.CALL_LOG, folder))
    tree.remove(folder.root / folder.LOGS)
    if transcripts:
        folder.declare(OutputFormat(kind=kind))
        folder.keep_logs(transcripts)
        snapshot.write_trajectory(folder, spec)
    try:
        take_and_check(bench, task, spec, delivery_for(bench, spec.records), desk.workspace, folder, outcome)
    except Invalid as error:
        outcome.fault = Fault(status="invalid", reason=str(error))
    folder.finish(outcome)


def clear(folder: RunFolder) -> None:
    """The next session must not find this one's work beside its own."""
    if (folder.root / DESK).exists():
        tree.remove(ManualWorkspace.of(folder).root)
        (folder.root / DESK).unlink()


def _tape(file: Path, folder: RunFolder) -> bytes:
    calls = []
    for line in (tree.read_untrusted(file, CALL_LOG_BYTES) or b"").split(b"\n"):
        with suppress(ValueError, RecursionError):
            calls.append(HelperCall.model_validate(folder.redactor.value(loads(line))))
    return "".join(call.model_dump_json() + "\n" for call in calls).encode()
