"""Takes the sessions out of opencode's database, which alone holds what its sub-agents did."""

import json
import sqlite3
import tempfile
from collections import defaultdict
from contextlib import closing
from pathlib import Path
from typing import Any

from memkit import tree
from memkit.transcripts.events import parse_json

MAX_STEPS = 10**8  # of SQLite's machine, since the agent could have replaced a table by an endless view


def export_sessions(database: Path, limit: int) -> list[bytes]:
    """One document for each session, as `opencode export` prints it. Empty if the file cannot be read."""
    with tempfile.TemporaryDirectory() as folder:
        # Opening the file itself would write to it, while the agent may still be running.
        for suffix in ("", "-wal"):
            data = tree.read_untrusted(Path(f"{database}{suffix}"), limit)
            Path(folder, f"copy{suffix}").write_bytes(data or b"")
        try:
            with closing(sqlite3.connect(Path(folder, "copy"))) as connection:
                connection.set_progress_handler(lambda: 1, MAX_STEPS)
                return [json.dumps(session, default=str).encode() for session in _sessions(connection)]
        except sqlite3.Error:
            return []


def _sessions(connection: sqlite3.Connection) -> list[dict[str, Any]]:
    parts, messages = defaultdict(list), defaultdict(list)
    for name, message, data in connection.execute("SELECT id, message_id, data FROM part ORDER BY id"):
        parts[message].append(_object(data) | {"id": name, "messageID": message})
    for name, session, data in connection.execute(
        "SELECT id, session_id, data FROM message ORDER BY time_created, id"
    ):
        messages[session].append({"info": _object(data) | {"id": name}, "parts": parts[name]})
    return [
        {"info": {"id": name, "parentID": parent, "version": version}, "messages": messages[name]}
        for name, parent, version in connection.execute(
            "SELECT id, parent_id, version FROM session ORDER BY time_created"
        )
    ]


def _object(data: object) -> dict[str, Any]:
    return {key: field.value for key, field in parse_json(str(data)).fields.items()}
