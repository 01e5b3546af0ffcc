"""Whether the agent looked at the code before it edited, from its visible actions alone."""

from collections.abc import Sequence

from memkit.models.outcome import FileChange
from memkit.transcripts.actions.action import Action


def lasting_edits(actions: Sequence[Action], changes: Sequence[FileChange]) -> list[int]:
    """The edits that fixed, or tried to fix, the project. A script that reproduces the bug is not one."""
    edits = [at for at, action in enumerate(actions) if action.kind == "edit"]
    changed = [change.path for change in changes if change.change != "created"]
    paths = changed or [change.path for change in changes]
    return [at for at in edits if not actions[at].paths or any(map(actions[at].names, paths))] or edits


def looked_before_editing(
    files: Sequence[str], actions: Sequence[Action], start: int, changes: Sequence[FileChange]
) -> bool | None:
    """Whether one of `files` was looked at from action `start` on and before the first edit.

    None if the answer depends on what an opaque action did.
    """
    edits = lasting_edits(actions, changes)
    suspects = [at for at, action in enumerate(actions) if action.kind == "opaque"]

    def explained(change: FileChange) -> bool:
        # If the agent made real edits, any other new file is assumed to be left over from a test run.
        by_edit = any(not actions[at].paths or actions[at].names(change.path) for at in edits)
        return by_edit or (bool(edits) and change.change == "created")

    # The first edit lies somewhere from `earliest` to `latest`.
    earliest = latest = edits[0] if edits else len(actions)
    if not all(map(explained, changes)):
        if not suspects and not edits:
            return None
        if suspects:
            earliest, latest = min(earliest, suspects[0]), min(latest, suspects[-1])

    if any(action.shows(file) for action in actions[start:earliest] for file in files):
        return True
    return None if any(action.may_show(file) for action in actions[start:latest] for file in files) else False
