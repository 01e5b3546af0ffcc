"""Checks the saved work of a session whose first check gave no result."""

from memkit.sandbox.workspace import scratch
from memkit.session import artifacts
from memkit.session.changes import rebuild_work
from memkit.session.grading import run_checks
from memkit.session.run import finishing
from memkit.session.settings import StudySettings
from memkit.storage.run_folder import RunFolder

CHECKED_LATE = "its work was checked later, from the run folder, because the first check gave no result"


def check_saved_work(settings: StudySettings, folder: RunFolder) -> None:
    """If the work was not saved whole, or the session itself had a fault, the run needs another attempt."""
    spec, unchecked, earlier = folder.spec(), folder.unchecked(), folder.outcome()
    if not (unchecked and earlier and earlier.fault):
        folder.forget_unchecked()
        return
    task, outcome = settings.task_of(spec.identity), unchecked.outcome
    with scratch("", settings.scratch) as space:
        work = rebuild_work(folder, task.project, space / "work")
        if work is None or outcome.fault:
            folder.forget_unchecked()
            return
        if spec.required_tests != task.proof.required_tests:  # the fixture's check has been corrected since
            folder.write_spec(spec.model_copy(update={"required_tests": task.proof.required_tests}))
        outcome.worker = earlier.worker
        with finishing(folder, outcome):
            outcome.measurement = artifacts.measure(folder, task, work)
            run_checks(task, work, folder.redactor, outcome)
            outcome.notes.append(f"{CHECKED_LATE} ({earlier.fault.reason})")
