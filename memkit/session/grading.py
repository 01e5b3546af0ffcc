"""Runs the checks on an agent's work."""

from pathlib import Path

from memkit import tree
from memkit.fixtures.scripts import scripts_of_check
from memkit.fixtures.submission import as_submitted
from memkit.models.outcome import Outcome
from memkit.models.proof import CheckResult
from memkit.models.task import Task
from memkit.redact import Redactor
from memkit.session import artifacts
from memkit.session.session import Session


def check_work(session: Session, work: tree.Tree) -> None:
    session.outcome.measurement = artifacts.measure(session.folder, session.task, work)
    # Work by hand must stay as it is, in case this fails and the run is finished again.
    reuse = None if session.agent.started_by_hand else session.workspace.project
    run_checks(session.task, work, session.folder.redactor, session.outcome, reuse)


def run_checks(
    task: Task, work: tree.Tree, redactor: Redactor, outcome: Outcome, reuse: Path | None = None
) -> None:
    """Raises MemkitError if the machine is too slow to check even the solution."""
    work = as_submitted(task.project, work, task.protection)
    if task.shortcut_check:
        result = task.checker.run(task.shortcut_check, task.check_files, work)
        cut_short = scripts_of_check(
            result.cut_short_scripts, result.command, task.check_files, task.protection
        )
        if result.exit_code == 0 and cut_short:
            outcome.notes.append("the work ended the shortcut check early, so that check says nothing")
        else:
            outcome.shortcut_check = _redacted(result, task, redactor)
    if task.check:  # last, since it may change the files that it reuses
        protected, undone = task.protection.undo(task.project, work)
        outcome.undone = [redactor.text(path) for path in undone]
        solution = task.protection.undo(task.project, task.solution)[0]
        result = task.checker.run(task.check, task.check_files, protected, reuse, solution)
        outcome.check = _redacted(task.standard.applied_to(result), task, redactor)


def _redacted(result: CheckResult, task: Task, redactor: Redactor) -> CheckResult:
    known = set(task.proof.required_tests)
    tests = result.passed_tests and [
        name if name in known else redactor.text(name) for name in result.passed_tests
    ]
    texts = result.model_dump(include={"output", "failed_tests", "finished_scripts", "cut_short_scripts"})
    masked = {key: redactor.value(value) for key, value in texts.items()}
    return result.model_copy(update={**masked, "passed_tests": tests})
