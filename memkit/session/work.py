"""Collects what the agent left, once it has stopped."""

from pathlib import Path

from memkit import tree
from memkit.limits import WORK, TooLarge
from memkit.memory.helper.record import RECORD_BYTES
from memkit.session import artifacts, contamination
from memkit.session.changes import keep_work
from memkit.session.delivery import without_delivery
from memkit.session.session import InvalidRun, Session
from memkit.session.store import keep_store
from memkit.storage.run_folder import RunFolder


def collect_work(session: Session) -> tree.Tree:
    """Keeps the agent's changes and its store in the run folder, and gives the work that is to be checked."""
    task, folder, outcome = session.task, session.folder, session.outcome
    files = task.checker.without_dependencies(_scan(session.workspace.project))
    work = without_delivery(session.delivered, files, session.workspace, task.project)
    keep_work(folder, task.project, work, outcome, task.protection)
    keep_store(session, files)
    _keep_receipt(folder, session.workspace.out)
    artifacts.keep_texts(folder, session.spec.stale_claims, task.project, work, outcome)
    if not session.sandbox.isolates:
        hidden_paths = session.settings.hidden_paths
        if seen := contamination.hidden_material_seen(folder, task, session.spec, work, hidden_paths):
            raise InvalidRun(f"there was no sandbox, and {seen}")
    return work


def _scan(project: Path) -> tree.Tree:
    if project.is_symlink() or not project.is_dir():
        return {}
    try:
        return tree.scan(project, WORK, restoring_access=True)
    except TooLarge as error:
        raise InvalidRun(f"its work is too large to check: it {error.cause}") from None


def _keep_receipt(folder: RunFolder, out: Path) -> None:
    if not out.is_symlink() and (receipt := tree.read_untrusted(out / folder.RECEIPT, RECORD_BYTES)):
        folder.write(folder.RECEIPT, receipt)
