"""The `solutions` memory system as the kit uses it: make records, install the helper, read the store."""

import shlex
import sys
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from memkit import tree
from memkit.memory.helper.store import Store

SKILL = Path(__file__).with_name("skill.md")
SOCKET = "memory.sock"
# Every seeded record has one date, so that its age cannot tell the condition.
SEEDED_AT = "2025-01-01T00:00:00Z"


@cache
def helper_source() -> dict[str, bytes]:
    return {file.name: file.read_bytes() for file in sorted(Path(__file__).with_name("helper").glob("*.py"))}


def helper_hash() -> str:
    return tree.sha256(b"".join(helper_source().values()))


def helper_files(kit: Path) -> dict[str, bytes]:
    """The files that put `memory` on a session's PATH, for a kit folder that the agent sees at `kit`."""
    # The socket is named here and not in a variable, since agents filter their tools' environment.
    start = f"import sys\nfrom helper.cli import main\nsys.exit(main(sys.argv[1:], {str(kit / SOCKET)!r}))\n"
    command = shlex.join([sys.executable, "-I", "-S", "-B", str(kit / "memory")])
    return {
        **{f"memory/helper/{name}": source for name, source in helper_source().items()},
        "memory/__main__.py": start.encode(),
        "bin/memory": f'#!/bin/sh\nexec {command} "$@"\n'.encode(),
    }


def capture(workspace: Path, draft: Mapping[str, Any]) -> tuple[str, str]:
    """Captures the draft against the code in `workspace`, and gives the record's path and text."""
    path = Store(workspace).capture(dict(draft), now=SEEDED_AT).path
    return path, (workspace / path).read_bytes().decode()


def evidence_statuses(workspace: Path) -> dict[str, str]:
    """The hash status of each record that the helper finds in the workspace, by id."""
    store = Store(workspace)
    return {record.metadata["id"]: store.describe(record)["evidenceStatus"] for record in store.read_all()[0]}
