"""Makes records in memkit's own file format, and finds their hash status."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from memkit import tree
from memkit.memory.helper.record import render
from memkit.memory.helper.store import Store
from memkit.models.record import RECORD_FOLDER

# Every seeded record has one date, so that its age cannot tell the condition.
SEEDED_AT = "2025-01-01T00:00:00Z"


def as_ours(metadata: Any) -> str:
    """Another helper's metadata as our record's file. It is not validated, and `parse` may refuse it."""
    try:
        return render(
            {"schemaVersion": 1, "createdAt": SEEDED_AT, "updatedAt": SEEDED_AT, **metadata}
        ).decode()
    except (KeyError, TypeError):
        return ""


def capture(code: tree.Tree, draft: Mapping[str, Any], space: Path) -> tuple[str, str]:
    """Captures the draft against a copy of `code`, and gives the record's path and text."""
    _copy_without_store(code, space)
    path = Store(space).capture(dict(draft), now=SEEDED_AT).path
    return path, (space / path).read_bytes().decode()


def statuses_against(code: tree.Tree, store: Mapping[str, str], space: Path) -> dict[str, str]:
    """The hash status that each record among these store files would have in `code`, by id."""
    _copy_without_store(code, space)
    tree.write_files({path: text.encode() for path, text in store.items()}, space)
    return evidence_statuses(space)


def _copy_without_store(code: tree.Tree, space: Path) -> None:
    tree.write_tree(
        {path: entry for path, entry in code.items() if not tree.is_under(path, RECORD_FOLDER)}, space
    )


def evidence_statuses(workspace: Path) -> dict[str, str]:
    """The hash status of each record that the helper finds in the workspace, by id."""
    store = Store(workspace)
    return {record.metadata["id"]: store.describe(record)["evidenceStatus"] for record in store.read_all()[0]}
