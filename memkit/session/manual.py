"""A session by hand: the steps of any other, with the evaluator starting the agent in between."""

import json
import os
import secrets
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from pydantic import BaseModel, Field

from memkit import tree
from memkit.errors import MemkitError
from memkit.memory.call_log import CALL_LOG_BYTES, HelperCall
from memkit.models.outcome import Entered, Fault, Outcome, OutputFormat
from memkit.models.run_spec import RunSpec
from memkit.sandbox.workspace import Workspace
from memkit.session.activity import keep_activity
from memkit.session.agent import write_atif
from memkit.session.edit_watcher import Watched
from memkit.session.grading import check_work
from memkit.session.prepare import prepare_workspace, verify_memory
from memkit.session.session import InvalidRun, Session
from memkit.session.settings import StudySettings
from memkit.session.work import collect_work
from memkit.storage.run_folder import RunFolder

FILE = "desk.json"
UNGUARDED_LOG = "it was done by hand, so the call log is a file that the agent could have changed"


class ManualWorkspace(BaseModel, frozen=True):
    """Where an unfinished run lies. It names this machine's paths, so it goes when the run is finished."""

    root: Path
    protocol: Path
    evidence_statuses: dict[str, str]
    attached: dict[str, Path] = Field(default_factory=dict)
    env: dict[str, str] = Field(default_factory=dict)  # what the memory system needs
    has_reader: bool = False  # see Condition.reader; an older memkit prepared captures without one

    @property
    def workspace(self) -> Workspace:
        return Workspace(self.root, self.attached)

    @staticmethod
    def of(folder: RunFolder) -> "ManualWorkspace":
        return ManualWorkspace.model_validate_json((folder.root / FILE).read_bytes())


def default_workspaces() -> Path:
    """Not a temporary folder: the work must outlast a restart."""
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state") / "workspaces"


def prepare(spec: RunSpec, settings: StudySettings, folder: RunFolder, parent: Path) -> None:
    """Prepares the run under `parent`. If that fails, nothing is left."""
    workspace, protocol = Workspace(parent / secrets.token_hex(4)), settings.protocol
    workspace.root.mkdir(parents=True, mode=0o700)
    try:
        workspace.home.mkdir()
        workspace.out.mkdir()
        session = Session(spec, settings, workspace, folder)
        launch = prepare_workspace(session)
        tree.remove(workspace.home)  # the agent keeps its own
        verify_memory(session, launch)
        folder.create(spec)
        folder.write_prompt(launch.prompt)
        place = ManualWorkspace(
            root=workspace.root,
            protocol=(protocol.frozen_copy or protocol.path).absolute(),
            evidence_statuses=session.outcome.evidence_statuses,
            attached=dict(session.workspace.attached),
            env=dict(launch.env),
            has_reader=bool(session.condition.reader),
        )
        folder.write(FILE, place.model_dump_json().encode())
    except BaseException as error:
        tree.remove(workspace.root)
        tree.remove(folder.root)
        if isinstance(error, InvalidRun):
            raise MemkitError(
                f"{spec.identity.task} cannot be prepared, since {error}; fix that first."
            ) from None
        raise


def finish(
    settings: StudySettings, folder: RunFolder, entered: Entered, format: str, transcripts: Sequence[bytes]
) -> None:
    """A fault of the machine is raised and not recorded, so that the run can be finished later."""
    place = ManualWorkspace.of(folder)
    outcome = Outcome(evidence_statuses=place.evidence_statuses, entered=entered, notes=[UNGUARDED_LOG])
    session = Session(folder.spec(), settings, place.workspace, folder, outcome)
    if not place.has_reader:
        session.condition = replace(session.condition, reader=None)
    folder.write(folder.CALL_LOG, _valid_calls(place.workspace.out / folder.CALL_LOG, folder))
    tree.remove(folder.root / folder.LOGS)
    if transcripts:
        folder.declare(OutputFormat(kind=format))
        folder.keep_logs(transcripts)
        write_atif(folder, session.spec.identity)
    try:
        work = collect_work(session)
        keep_activity(session, work, Watched())  # no process of memkit's was there to watch
        check_work(session, work)
    except InvalidRun as error:
        outcome.fault = Fault(status="invalid", reason=str(error))
    folder.finish(outcome)


def remove_workspace(folder: RunFolder) -> None:
    """The next session must not find this one's work beside its own."""
    if (folder.root / FILE).exists():
        tree.remove(ManualWorkspace.of(folder).root)
        (folder.root / FILE).unlink()


def _valid_calls(file: Path, folder: RunFolder) -> bytes:
    calls = []
    for line in (tree.read_untrusted(file, CALL_LOG_BYTES) or b"").split(b"\n"):
        with suppress(ValueError, RecursionError):
            calls.append(HelperCall.model_validate(folder.redactor.value(json.loads(line))))
    return "".join(call.model_dump_json() + "\n" for call in calls).encode()
