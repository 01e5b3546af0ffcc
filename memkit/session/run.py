"""Performs one run. It only observes: every measure is taken from the run folder afterwards."""

from memkit.errors import MemkitError
from memkit.models.outcome import Fault, Outcome
from memkit.models.run_spec import RunSpec
from memkit.sandbox.process import Interrupted
from memkit.sandbox.workspace import new_workspace
from memkit.session.agent import run_agent
from memkit.session.grading import check_work
from memkit.session.prepare import prepare_workspace, verify_memory
from memkit.session.session import InvalidRun, Session
from memkit.session.settings import StudySettings
from memkit.session.work import collect_work
from memkit.storage.run_folder import RunFolder


def perform(spec: RunSpec, settings: StudySettings, folder: RunFolder) -> None:
    """Runs one session and leaves its evidence in `folder`, however it ends."""
    outcome = Outcome()
    try:
        with new_workspace(settings.scratch) as workspace:
            session = Session(spec, settings, workspace, folder, outcome)
            launch = prepare_workspace(session)  # a fresh project, with the condition's records
            folder.write_prompt(launch.prompt)
            verify_memory(session, launch)  # the agent will have those records, and no others
            run_agent(session, launch)  # in the sandbox, with its memory calls logged
            work = collect_work(session)  # its changes, apart from what it did to the store
            check_work(session, work)  # the hidden check, on a copy, in another sandbox
    except InvalidRun as error:
        outcome.fault = Fault(status="invalid", reason=folder.redactor.text(str(error)))
    except Interrupted:
        outcome.fault = Fault(status="interrupted", reason="the study was stopped during this run")
    except (OSError, MemkitError) as error:
        outcome.fault = Fault(status="infra-error", reason=folder.redactor.text(str(error)))
    folder.finish(outcome)
