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
from memkit.sandbox.bytecode import with_bytecode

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
        **with_bytecode({f"memory/helper/{name}": source for name, source in helper_source().items()}),
        "memory/__main__.py": start.encode(),
        "bin/memory": f'#!/bin/sh\nexec {command} "$@"\n'.encode(),
    }


def foreign_files(kit: Path, command: list[str]) -> dict[str, bytes]:
    """Laid over `helper_files`, these tape another helper in the place of ours."""
    return _package(
        "from functools import partial\n"
        "from memory.foreign import execute_foreign\nfrom memory.helper.cli import answer, execute_on_tape\n"
        f"sys.exit(answer(execute_on_tape(sys.argv[1:], {str(kit / SOCKET)!r}, "
        f"partial(execute_foreign, {command!r}))))\n",
        "foreign.py",
    )


def file_tape_files(kit: Path, settings: Mapping[str, Any]) -> dict[str, bytes]:
    """Laid over `helper_files`, these make the helper append to a file. The paths are in `settings`."""
    file = "memory/settings.json"
    start = (
        "from memory.file_tape import main\nsys.exit(main(sys.argv[1:], "
        f"pathlib.Path({str(kit / file)!r})))\n"
    )
    return {
        **_package(start, "file_tape.py", "colleague.py", "foreign.py"),
        file: json.dumps(settings).encode(),
    }


def _package(start: str, *modules: str) -> dict[str, bytes]:
    return {
        **{f"memory/{name}": Path(__file__).with_name(name).read_bytes() for name in modules},
        "memory/__init__.py": b"",
        "memory/__main__.py": (
            f"import pathlib, sys\nsys.path[0] = str(pathlib.Path(__file__).parents[1])\n{start}"
        ).encode(),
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
