"""Whether the agent looked at the code before it edited, from its visible actions alone."""

from collections.abc import Sequence

from memkit.measures.actions import Action


def looked_before_editing(
    files: Sequence[str], actions: Sequence[Action], start: int, edited: bool
) -> bool | None:
    """Whether one of `files` was looked at from action `start` on and before the first edit.

    None if the answer depends on what an opaque action did.
    """
    edits = [at for at, action in enumerate(actions) if action.kind == "edit"]
    suspects = [at for at, action in enumerate(actions) if action.kind == "opaque"]
    if edits:
        earliest = latest = edits[0]
    elif edited and suspects:
        earliest, latest = suspects[0], suspects[-1]
    elif edited:
        return None
    else:
        earliest = latest = len(actions)

    def names_a_file(action: Action) -> bool:
        return action.kind == "opaque" and any(file in word for word in action.paths for file in files)

    if any(action.shows(file) for action in actions[start:earliest] for file in files):
        return True
    doubtful = (names_a_file(a) or any(map(a.shows, files)) for a in actions[start:latest])
    return None if any(doubtful) else False
