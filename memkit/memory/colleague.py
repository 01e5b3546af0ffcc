"""Plays the colleague who changes a record just before the agent replaces it. Standard library only."""

from pathlib import Path

from .helper.record import HelperError, Json
from .helper.store import Store


def interfere(workspace: Path, record_id: str, addition: str, argv: list[str]) -> Json | None:
    """Acts on the first replacement that would have succeeded, and gives its own line for the tape."""
    if argv[:1] != ["capture"]:
        return None
    try:
        store = Store(workspace)
        record = store.read(record_id)
        if record.digest not in " ".join(argv).lower():
            return None
        draft: Json = record.metadata | {"files": [file["path"] for file in record.metadata["files"]]}
        draft["whenToUse"] += f" {addition}"
        changed = store.capture(draft, replace=record.digest)
    except (HelperError, OSError):
        return None  # the agent has wrecked the record or its files, which the judges will see
    return {
        "by": "kit",
        "argv": ["capture", "--replace", record.digest],
        "draft": draft,
        "exit_code": 0,
        "output": {"id": record_id, "digest": changed.digest},
    }
