"""The `solutions` memory system as the kit uses it: make records, install the helper, read the store."""

import json
import shlex
import sys
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from memkit import tree
from memkit.memory.helper.record import render
from memkit.memory.helper.store import STORE, Store
from memkit.sandbox.archive import archive

SKILL = Path(__file__).with_name("skill.md")
SOCKET = "memory.sock"
PROGRAM = "memory.pyz"
# Every seeded record has one date, so that its age cannot tell the condition.
SEEDED_AT = "2025-01-01T00:00:00Z"
# By the start of its hash: an earlier helper, and the one that gives the same answers faster.
SUCCESSORS = {"f03a95f04d24": "992e5380551d"}


@cache
def helper_source() -> dict[str, bytes]:
    return {file.name: file.read_bytes() for file in sorted(Path(__file__).with_name("helper").glob("*.py"))}


def helper_hash() -> str:
    return tree.sha256(b"".join(helper_source().values()))


def helper_files(kit: Path, foreign: list[str] | None = None) -> dict[str, bytes]:
    """The files that put `memory` on a session's PATH, for a kit folder that the agent sees at `kit`.

    With `foreign`, that helper is taped in the place of ours.
    """
    # The socket is named here and not in a variable, since agents filter their tools' environment.
    socket = str(kit / SOCKET)
    if not foreign:
        return _command(
            kit, f"from memory.helper.cli import main\nsys.exit(main(sys.argv[1:], {socket!r}))\n"
        )
    start = (
        "from functools import partial\n"
        "from memory.external_helper import execute_external\n"
        "from memory.helper.cli import answer, execute_on_tape\n"
        f"sys.exit(answer(execute_on_tape(sys.argv[1:], {socket!r}, partial(execute_external, "
        f"{foreign!r}))))\n"
    )
    return _command(kit, start, "external_helper.py")


def file_tape_files(kit: Path, settings: Mapping[str, Any]) -> dict[str, bytes]:
    """Laid over `helper_files`, these make the helper append to a file. The paths are in `settings`."""
    file = kit / "memory.json"
    start = (
        "from pathlib import Path\nfrom memory.file_call_log import main\n"
        f"sys.exit(main(sys.argv[1:], Path({str(file)!r})))\n"
    )
    modules = ("file_call_log.py", "concurrent_edit.py", "external_helper.py")
    return {**_command(kit, start, *modules), file.name: json.dumps(settings).encode()}


def _command(kit: Path, start: str, *more: str) -> dict[str, bytes]:
    modules = {
        "memory/__init__.py": b"",
        **{f"memory/helper/{name}": source for name, source in helper_source().items()},
        **{f"memory/{name}": Path(__file__).with_name(name).read_bytes() for name in more},
    }
    # Python starts sooner when it imports the archive than when it runs it.
    launch = f"import gc, sys; gc.disable(); sys.path.insert(0, {str(kit / PROGRAM)!r}); import start"
    command = shlex.join([sys.executable, "-I", "-S", "-B", "-c", launch])
    return {
        PROGRAM: archive({**modules, "start.py": f"import sys\n{start}".encode()}),
        "bin/memory": f'#!/bin/sh\nexec {command} "$@"\n'.encode(),
    }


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
    tree.write_tree({path: entry for path, entry in code.items() if not tree.is_under(path, STORE)}, space)


def evidence_statuses(workspace: Path) -> dict[str, str]:
    """The hash status of each record that the helper finds in the workspace, by id."""
    store = Store(workspace)
    return {record.metadata["id"]: store.describe(record)["evidenceStatus"] for record in store.read_all()[0]}
