"""Runs the checks on an agent's work."""

from pathlib import Path

from memkit import tree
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
    def run(command: str, files: tree.Tree, reuse: Path | None = None) -> CheckResult:
        result = task.checker.run(command, task.check_files, files, reuse)
        known = set(task.proof.required_tests)
        tests = result.passed_tests and [
            name if name in known else redactor.text(name) for name in result.passed_tests
        ]
        return result.model_copy(update={"output": redactor.text(result.output), "passed_tests": tests})

    if task.shortcut_check:
        outcome.shortcut_check = run(task.shortcut_check, work)
    if task.check:  # last, since it may change the files that it reuses
        protected, undone = task.protection.undo(task.project, work)
        outcome.undone = [redactor.text(path) for path in undone]
        outcome.check = run(task.check, protected, reuse)
