"""Builds the `memory` command for a session: the helper, set up to report each call to the call log."""

import json
import shlex
import time
from functools import cache, lru_cache
from pathlib import Path

from memkit import tree
from memkit.memory.base import SessionStore
from memkit.memory.call_log import FILE, SOCKET
from memkit.sandbox.archive import archive, with_bytecode

COMMAND = "bin/memory"  # in the kit folder
PROGRAM = "memory.pyz"
SETTINGS = "memory.json"
START_OWN = """from memory.helper.cli import main
sys.exit(main(sys.argv[1:], {socket!r}))
"""
START_EXTERNAL = """from functools import partial
from memory.external_helper import execute_external
from memory.helper.cli import answer, execute_logged
sys.exit(answer(execute_logged(sys.argv[1:], {socket!r}, partial(execute_external, {external!r}))))
"""
START_BY_HAND = """from pathlib import Path
from memory.file_call_log import main
sys.exit(main(sys.argv[1:], Path({settings!r})))
"""


@cache
def helper_source() -> dict[str, bytes]:
    return {file.name: file.read_bytes() for file in sorted(Path(__file__).with_name("helper").glob("*.py"))}


def helper_hash() -> str:
    return tree.sha256(b"".join(helper_source().values()))


def helper_files(store: SessionStore, external: list[str] | None) -> dict[str, bytes]:
    """The files for the kit folder. With `external`, that command answers in the place of our helper."""
    kit = store.inside.kit
    place = store.sandbox.python, kit
    # The socket is named in the program and not in a variable, since agents filter their tools' environment.
    socket = str(store.sandbox.socket_address(store.workspace, SOCKET))
    if store.by_hand:
        settings = {
            "call_log": str(store.inside.out / FILE),
            "workspace": str(store.inside.project),
            "command": external,
            "began": time.time(),
            "other_change": store.concurrent_edit,
        }
        start = START_BY_HAND.format(settings=str(kit / SETTINGS))
        modules = ("file_call_log.py", "concurrent_edit.py", "external_helper.py")
        return {**_program(*place, start, *modules), SETTINGS: json.dumps(settings).encode()}
    if external:
        return _program(*place, START_EXTERNAL.format(socket=socket, external=external), "external_helper.py")
    return _program(*place, START_OWN.format(socket=socket))


@lru_cache(maxsize=4)  # it is the same in every isolated session
def _program(python: str, kit: Path, start: str, *more_modules: str) -> dict[str, bytes]:
    modules = {
        "__main__.py": f"import sys\n{start}".encode(),
        "memory/__init__.py": b"",
        **{f"memory/helper/{name}": source for name, source in helper_source().items()},
        **{f"memory/{name}": Path(__file__).with_name(name).read_bytes() for name in more_modules},
    }
    command = shlex.join([python, "-I", "-S", "-B", str(kit / PROGRAM)])
    program = archive(with_bytecode(modules))
    return {PROGRAM: program, COMMAND: f'#!/bin/sh\nexec {command} "$@"\n'.encode()}
