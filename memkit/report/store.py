"""What one run changed in its store, as text."""

import difflib
from collections.abc import Mapping

from memkit.models.chain import StoreChange
from memkit.models.run import Run
from memkit.report.text import NOT_AVAILABLE
from memkit.storage.run_folder import RunFolder
from memkit.storage.saved_store import DamagedStore, read_listing
from memkit.words import few, plural


def store_summary(change: StoreChange) -> str:
    lists = {"added": change.added, "edited": change.edited, "removed": change.removed}
    done = "; ".join(f"{verb} {few(names, 4)}" for verb, names in lists.items() if names) or "no change"
    return f"{done}; it then held {plural(change.notes, 'note')} of about {change.tokens_estimate:,} tokens"


def store_diff(folder: RunFolder, run: Run) -> str:
    if not folder.spec().chain:
        memory = folder.json(folder.MEMORY)
        return NOT_AVAILABLE if memory["after"] is None else _diff(memory["before"], memory["after"])
    try:
        listing = read_listing(folder)
    except DamagedStore:
        return "(not available: this step handed on no store, or its store.zip is damaged)"
    before, after = (
        {name: one.readable for name, one in notes.items()} for notes in (listing.before, listing.after)
    )
    renamed = run.store_change.renamed if run.store_change else {}
    # A note that has taken another's place is shown as an edit of it.
    for old, new in renamed.items():
        if new not in before and old in before:
            before[new] = before.pop(old)
    return _diff(before, after) or "(none)"


def _diff(before: Mapping[str, str], after: Mapping[str, str]) -> str:
    return "\n".join(
        line
        for name in dict.fromkeys([*before, *after])
        for line in difflib.unified_diff(
            before.get(name, "").splitlines(), after.get(name, "").splitlines(), name, name, lineterm=""
        )
    )
