"""Edits a record just before the agent replaces it, as another user might. Standard library only."""

import json
import tempfile
from collections.abc import Callable
from pathlib import Path

from .helper.record import Json, as_draft

Call = Callable[[list[str], Json | None], Json]  # a helper, given arguments and perhaps a draft


def calling(execute: Callable[[list[str]], Json], workspace: Path) -> Call:
    def call(argv: list[str], draft: Json | None) -> Json:
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "draft.json").write_text(json.dumps(draft))
            return execute(
                [
                    *argv,
                    "--workspace",
                    str(workspace),
                    *(["--input", f"{folder}/draft.json"] if draft else []),
                ]
            )

    return call


def edit_concurrently(call: Call, record_id: str, addition: str, argv: list[str]) -> Json | None:
    """Acts on the first replacement that would have succeeded, and gives its own line for the call log."""
    if argv[:1] != ["capture"]:
        return None
    # If a call fails, the agent has damaged the record or its files, which scoring will see.
    record = call(["inspect", "--id", record_id], None)["output"]
    if not {"digest", "metadata"} <= record.keys() or record["digest"] not in " ".join(argv).lower():
        return None
    draft, replacing = as_draft(record["metadata"]), ["capture", "--replace", record["digest"]]
    draft["whenToUse"] += f" {addition}"
    changed = call(replacing, draft)
    return None if changed["exit_code"] else {"by": "kit", **changed, "argv": replacing, "draft": draft}
