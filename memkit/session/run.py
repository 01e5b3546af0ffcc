"""Performs one run. It only observes: measures are taken from the folder afterwards."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from memkit import tree
from memkit.errors import MemkitError
from memkit.memory.base import Delivery
from memkit.memory.helper.store import STORE
from memkit.models.outcome import Fault, Outcome
from memkit.models.proof import CheckResult
from memkit.models.run_spec import RunSpec
from memkit.models.task import Task
from memkit.redact import Redactor
from memkit.sandbox import turns
from memkit.sandbox.base import Interrupted
from memkit.sandbox.workspace import Workspace, new_workspace
from memkit.session import artifacts, contamination, snapshot
from memkit.session.agent import run_agent
from memkit.session.delivery import delivery_for, take_out
from memkit.session.layout import confirm_memory, lay_out
from memkit.session.settings import Bench, Invalid
from memkit.storage.run_folder import RunFolder


def perform(bench: Bench, task: Task, spec: RunSpec, folder: RunFolder) -> None:
    """Runs one session and leaves its evidence in `folder`, however it ends."""
    outcome = Outcome()
    with turns.taken(), faults_noted(outcome, folder.redactor), new_workspace(bench.scratch) as empty:
        delivery = delivery_for(bench, spec.records)
        workspace, launch = lay_out(bench, task, spec, delivery, empty)
        folder.write_prompt(launch.prompt)
        outcome.evidence_statuses = confirm_memory(bench, task, spec, delivery, workspace, launch)
        workspace.refuse_full_disk()

        folder = run_agent(bench, spec, workspace, launch, folder, outcome)

        workspace.refuse_full_disk()
        take_and_check(bench, task, spec, delivery, workspace, folder, outcome)
    folder.finish(outcome)


@contextmanager
def faults_noted(outcome: Outcome, redactor: Redactor) -> Iterator[None]:
    try:
        yield
    except Invalid as error:
        outcome.fault = Fault(status="invalid", reason=redactor.text(str(error)))
    except Interrupted:
        outcome.fault = Fault(status="interrupted", reason="the study was stopped during this run")
    except (OSError, MemkitError) as error:
        outcome.fault = Fault(status="infra-error", reason=redactor.text(str(error)))


def take_and_check(
    bench: Bench,
    task: Task,
    spec: RunSpec,
    delivery: Delivery,
    workspace: Workspace,
    folder: RunFolder,
    outcome: Outcome,
) -> None:
    """What follows the agent's work, whoever started it."""
    has_store = bench.context.memory.has_helper or any(tree.is_under(name, STORE) for name in delivery.files)
    work, store = snapshot.take_work(workspace, task.project, has_store)
    work = task.checker.without_dependencies(work)
    work = take_out(bench, delivery, work, workspace, task.project, outcome.notes)
    snapshot.keep_work(folder, task.project, work, outcome)
    snapshot.keep_memory(folder, spec, delivery, store, bench.agent.loads_instructions, outcome)
    snapshot.keep_receipt(folder, workspace)
    artifacts.keep_texts(folder, spec.stale_claims, task.project, work, outcome)
    if not bench.sandbox.bubblewrap and (
        seen := contamination.hidden_material_seen(folder, task, spec.records, work, bench.secrets)
    ):
        raise Invalid(f"there was no sandbox, and {seen}")
    outcome.measurement = artifacts.measure(folder, task, work)
    # Work by hand must stay as it is, in case this fails and it is finished again.
    check_work(task, work, folder.redactor, outcome, spend=None if outcome.entered else workspace.project)


def check_work(
    task: Task, work: tree.Tree, redactor: Redactor, outcome: Outcome, spend: Path | None = None
) -> None:
    def run(command: str, files: tree.Tree, spend: Path | None = None) -> CheckResult:
        result = task.checker.run(command, task.check_files, files, spend)
        known = set(task.proof.required_tests)
        tests = result.passed_tests and [
            name if name in known else redactor.text(name) for name in result.passed_tests
        ]
        return result.model_copy(update={"output": redactor.text(result.output), "passed_tests": tests})

    if task.shortcut_check:
        outcome.shortcut_check = run(task.shortcut_check, work)
    if task.check:  # last, since it may spend the work
        protected, undone = task.protection.undo(task.project, work)
        outcome.undone = [redactor.text(path) for path in undone]
        outcome.check = run(task.check, protected, spend)


Performer = Callable[[Bench, Task, RunSpec, RunFolder], None]
