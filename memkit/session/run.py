"""Performs one run. It only observes: every measure is taken from the run folder afterwards."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from memkit.errors import MemkitError
from memkit.models.outcome import Fault, Outcome
from memkit.models.run_spec import RunSpec
from memkit.sandbox.process import Interrupted
from memkit.sandbox.workspace import new_workspace
from memkit.session.agent import run_agent
from memkit.session.carried_store import hand_on_store, take_over_store
from memkit.session.grading import check_work
from memkit.session.prepare import prepare_workspace, verify_memory
from memkit.session.saving import save_work
from memkit.session.session import InvalidRun, Session
from memkit.session.settings import StudySettings
from memkit.storage.run_folder import RunFolder


def perform(spec: RunSpec, settings: StudySettings, folder: RunFolder) -> None:
    """Runs one session and leaves its evidence in `folder`, however it ends."""
    outcome = Outcome()
    with finishing(folder, outcome), new_workspace(settings.scratch) as workspace:
        session = Session(spec, settings, workspace, folder, outcome)
        with session.resources:  # such as a memory server
            launch = prepare_workspace(session)  # a fresh project, with the condition's records
            folder.write_prompt(launch.prompt)
            verify_memory(session, launch)  # the agent will have those records, and no others
            if spec.chain:
                take_over_store(session)  # as the chain's last step left it
            edits = run_agent(session, launch)  # in the sandbox, with its memory calls and its edits logged
            if spec.chain and not outcome.fault:
                hand_on_store(session)
        work = save_work(session, edits)  # from here on, a fault only costs the check
        check_work(session, work)  # the hidden check, on a copy, in another sandbox


@contextmanager
def finishing(folder: RunFolder, outcome: Outcome) -> Iterator[None]:
    """Writes the outcome when the block ends. An error spoils this run, and does not stop the others."""
    is_settled = False
    try:
        yield
        is_settled = True
    except InvalidRun as error:
        is_settled = True
        outcome.fault = Fault(status="invalid", reason=folder.redactor.text(str(error)))
    except Interrupted:
        outcome.fault = Fault(status="interrupted", reason="the study was stopped during this run")
    except Exception as error:
        outcome.fault = Fault(status="infra-error", reason=folder.redactor.text(_cause_of(error)))
    folder.finish(outcome)
    if is_settled:
        folder.forget_unchecked()


def _cause_of(error: Exception) -> str:
    if isinstance(error, OSError | MemkitError):
        return str(error)
    place = traceback.extract_tb(error.__traceback__)[-1]
    where = f"in {place.name}, line {place.lineno} of {Path(place.filename).name}"
    return f"{type(error).__name__}: {error} ({where})"
