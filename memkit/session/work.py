"""Collects what the agent left, once it has stopped, and runs the checks on it."""

from pathlib import Path

from memkit import tree
from memkit.errors import MemkitError
from memkit.limits import WORK, TooLarge
from memkit.memory.base import read_store
from memkit.memory.helper.record import RECORD_BYTES
from memkit.models.outcome import Outcome
from memkit.models.proof import CheckResult
from memkit.models.task import Task
from memkit.redact import Redactor
from memkit.session import artifacts, contamination
from memkit.session.changes import keep_work
from memkit.session.delivery import memory_errors, without_delivery
from memkit.session.session import InvalidRun, Session
from memkit.storage.run_folder import RunFolder

STORE_FILES = 20_000


def collect_work(session: Session) -> tree.Tree:
    """Keeps the agent's changes and its store in the run folder, and gives the work that is to be checked."""
    task, folder, outcome = session.task, session.folder, session.outcome
    files = task.checker.without_dependencies(_scan(session.workspace.project))
    work = without_delivery(session.delivered, files, session.workspace, task.project, outcome.notes)
    keep_work(folder, task.project, work, outcome)
    _keep_memory(session, _store_contents(session, files))
    _keep_receipt(folder, session.workspace.out)
    artifacts.keep_texts(folder, session.spec.stale_claims, task.project, work, outcome)
    if not session.sandbox.isolates:
        hidden_paths = session.settings.hidden_paths
        if seen := contamination.hidden_material_seen(folder, task, session.spec, work, hidden_paths):
            raise InvalidRun(f"there was no sandbox, and {seen}")
    return work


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


def _scan(project: Path) -> tree.Tree:
    if project.is_symlink() or not project.is_dir():
        return {}
    try:
        return tree.scan(project, WORK, restoring_access=True)
    except TooLarge as error:
        raise InvalidRun(f"its work is too large to check: it {error.cause}") from None


def _store_contents(session: Session, files: tree.Tree) -> dict[str, str]:
    """Without the files that the project itself has in the store's folder."""
    project, paths = session.task.project, session.delivered.store_paths
    if (
        sum(entry.kind != "folder" and session.delivered.in_store(name) for name, entry in files.items())
        > STORE_FILES
    ):
        raise InvalidRun(f"its store holds over {STORE_FILES:,} files, which is too many to keep")
    try:
        with memory_errors(session.condition.memory, "list its store"):
            contents = session.condition.memory.list_contents(session.store)
    except MemkitError as error:  # the agent may have damaged the store, and its work still counts
        session.outcome.notes.append(
            session.folder.redactor.text(f"{error}, so its files were kept as they are")
        )
        contents = read_store(session.workspace.project, paths)
    if not any(system.owned_paths() for system in session.condition.systems):
        contents |= read_store(session.workspace.project, paths)
    return {
        name: text
        for name, text in contents.items()
        if name not in project or files.get(name) != project[name]
    }


def _keep_memory(session: Session, store: dict[str, str]) -> None:
    delivered, spec = session.delivered, session.spec
    if any(delivered.in_store(path) and path not in store for path in delivered.by_system.files):
        session.outcome.notes.append("the agent removed a seeded record from the store")
    # A corpus may be large, and run.json has it already.
    corpus = (record for record in spec.records if record.role == "unrelated" and not spec.control_spec)
    unchanged = {record.path for record in corpus if store.get(record.path) == record.file_text}
    memory = {
        "before": {path: text for path, text in delivered.files.items() if path not in unchanged},
        "after": {path: text for path, text in store.items() if path not in unchanged},
        "unchanged": sorted(unchanged),
        "prompt": delivered.before_task,
        "instructions": delivered.instructions,
        "instructions_loaded": session.agent.loads_instructions,
    }
    session.folder.write_json(session.folder.MEMORY, memory)


def _keep_receipt(folder: RunFolder, out: Path) -> None:
    if not out.is_symlink() and (receipt := tree.read_untrusted(out / folder.RECEIPT, RECORD_BYTES)):
        folder.write(folder.RECEIPT, receipt)
