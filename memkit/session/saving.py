"""Puts a finished session's work on disk before it is checked, so that it is never paid for twice."""

from memkit import tree
from memkit.models.unchecked import Unchecked
from memkit.session.activity import keep_activity
from memkit.session.edit_watcher import Watched
from memkit.session.session import Session
from memkit.session.work import collect_work


def save_work(session: Session, edits: Watched) -> tree.Tree:
    """Gives the work that is to be checked."""
    folder, root = session.folder, session.workspace.root
    # Copying may take a while. If memkit is killed meanwhile, the next command finds the workspace by this.
    folder.mark_unchecked(Unchecked(outcome=session.outcome, workspace=f"{root.parent.name}/{root.name}"))
    work = collect_work(session)
    keep_activity(session, work, edits)
    folder.mark_unchecked(Unchecked(outcome=session.outcome))
    return work
