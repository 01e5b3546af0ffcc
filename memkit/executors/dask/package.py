"""Packs a study's inputs for a worker that shares no filesystem, and unpacks them there.

Every path is moved below the worker's mirror folder, so paths relative to the protocol still hold.
"""

import io
import os
import pickle
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import memkit
from memkit import tree
from memkit.config.protocol import Protocol
from memkit.config.user_classes import version_of
from memkit.config.user_code import AGENT, FILE, READ_PATH, SANDBOX, code_of, memory_of
from memkit.errors import MemkitError
from memkit.limits import GIB, SHIPMENT_BYTES
from memkit.sandbox.base import Sandbox
from memkit.sandbox.installations import installation_of
from memkit.session.preflight import own_programs
from memkit.session.settings import StudySettings, TaskSource
from memkit.userfiles import resolve_path


@dataclass(frozen=True)
class StudyPackage:
    """It holds only plain values, so that a worker with another memkit can read it and say so."""

    code: str
    pickled: bytes
    contents: dict[str, bytes]  # by hash
    hidden_paths: list[str]  # as they are named here, in case the worker sees them there too
    facts: dict[str, str]


@cache
def code_hash() -> str:
    package = Path(memkit.__file__).parent
    files = (file for file in sorted(package.rglob("*.py")) if package / "bundled" not in file.parents)
    return tree.sha256("".join(map(tree.hash_file, files)).encode())[:12]


def facts_of(settings: StudySettings) -> dict[str, str]:
    """What must be the same on each machine for their runs to be of one study."""
    protocol = settings.protocol
    facts = {
        "the sandbox": settings.sandbox.name,
        **{f"the image {name}": digest for name, digest in settings.sandbox.images.items()},
        "the agent's version": version_of(protocol.agent, settings.sandbox, protocol.folder),
    }
    for name, condition in {"the protocol": protocol.default_condition, **protocol.conditions}.items():
        facts[f"the memory system of {name}"] = condition.memory.frozen_name(protocol.folder)
    # Of the files around a script and in read paths, a worker is sent only those that a session may see.
    code = code_of(protocol)
    for owner in (AGENT, SANDBOX, *map(memory_of, (None, *protocol.conditions))):
        parts = sorted(one for one in code.get(owner, {}).items() if not one[0].startswith((FILE, READ_PATH)))
        facts[f"the code of {owner}"] = tree.sha256(repr(parts).encode())[:12]
    for name, task in settings.tasks.items():
        proved = (
            task.proof.revision,
            task.proof.required_tests,
            task.shortcut_check,
            tree.hashes(task.check_files),
        )
        facts[f"the proof of {name}"] = tree.sha256(repr(proved).encode())[:12]
    return facts


def pack(settings: StudySettings) -> StudyPackage:
    protocol, hidden = settings.protocol, settings.hidden_paths
    anchored = replace(protocol, path=protocol.folder / protocol.path.name)
    packer = _Packer(pickled := io.BytesIO())
    packer.dump((anchored, settings.sources, hidden, _agent_files(protocol, hidden, settings.sandbox)))
    return StudyPackage(
        code_hash(), pickled.getvalue(), packer.contents, list(map(str, hidden)), facts_of(settings)
    )


def unpack(
    package: StudyPackage, mirror: Path, space: Path
) -> tuple[Protocol, Sequence[TaskSource], list[Path]]:
    """Writes the files below `mirror`, and gives the protocol, its tasks' sources and the paths to hide."""
    unpacker = _Unpacker(io.BytesIO(package.pickled), mirror)
    protocol, sources, hidden, _ = unpacker.load()
    tree.write_files(package.contents, space)
    files = {
        name: replace(entry, path=f"{space}/{entry.content}") for name, entry in unpacker.entries.items()
    }
    tree.write_tree(files, mirror)
    protocol.folder.mkdir(parents=True, exist_ok=True)
    return protocol, sources, [*hidden, *map(Path, package.hidden_paths)]


class _Packer(pickle.Pickler):
    """Takes along the content of each file that a tree among the inputs lists."""

    def __init__(self, stream: io.BytesIO) -> None:
        super().__init__(stream)
        self.contents: dict[str, bytes] = {}
        self._size = 0

    def persistent_id(self, value: Any) -> Any:
        if isinstance(value, tree.FileEntry):
            if value.kind == "file" and value.content not in self.contents:
                self._take(value)
            return _place(value.path), value.kind, value.content, value.executable
        return _place(value) if isinstance(value, Path) else None

    def _take(self, file: tree.FileEntry) -> None:
        self._size += file.source.stat().st_size
        if self._size > SHIPMENT_BYTES:
            raise MemkitError(
                f"With {file.source}, the files for each worker are over {SHIPMENT_BYTES // GIB} GiB; "
                "split the study, or have 'setup' install what is large."
            )
        self.contents[file.content] = content = file.source.read_bytes()
        if tree.sha256(content) != file.content:
            raise MemkitError(f"{file.source} changed while the study was starting; repeat the command.")


class _Unpacker(pickle.Unpickler):
    def __init__(self, stream: io.BytesIO, mirror: Path) -> None:
        super().__init__(stream)
        self.entries: dict[str, tree.FileEntry] = {}
        self._mirror = mirror

    def persistent_load(self, packed: Any) -> Any:
        if isinstance(packed, str):
            return self._mirror / packed
        place, kind, content, executable = packed
        self.entries[place] = tree.FileEntry(kind, f"{self._mirror}/{place}", content, executable)
        return self.entries[place]


def _place(path: str | Path) -> str:
    return os.path.abspath(path).lstrip("/")  # noqa: PTH100 - a link keeps its own name


def _agent_files(protocol: Protocol, hidden: Sequence[Path], sandbox: Sandbox) -> dict[str, tree.FileEntry]:
    """The programs and read paths that the protocol gives relative to itself, as a session sees them."""
    tables = [protocol.agent, *protocol.memory_systems]
    words = (word for table in tables for word in _words(table.model_dump()))
    relative = {resolve_path(protocol.folder, word) for word in words if not word.startswith(("/", "~"))}
    roots = [path for path in protocol.agent.shown_paths(protocol.folder) if path in relative]
    private = [
        Path.home().resolve(),
        Path(tempfile.gettempdir()).resolve(),
        *(path.resolve() for path in hidden),
    ]
    for program in (program for program in own_programs(protocol) if program in relative):
        if (program.parents[1] / "pyvenv.cfg").exists():
            raise MemkitError(
                f"{protocol.path}: {program} is in a virtual environment, which cannot be sent to a worker; "
                "install it on each, and name it as it is on their PATH or by its whole path."
            )
        roots += [program, *installation_of(program, private)]
    logins = {resolve_path(protocol.folder, name).resolve() for name in protocol.agent.login_files.values()}
    files = {entry.path: entry for root in roots for entry in _entries(root)}
    environments = tuple(path.removesuffix("pyvenv.cfg") for path in files if path.endswith("/pyvenv.cfg"))
    return {
        path: entry
        for path, entry in files.items()
        if sandbox.view.shows(real := entry.source.resolve())
        and real not in logins
        and not path.startswith(environments)
    }


def _entries(root: Path) -> Iterator[tree.FileEntry]:
    if root.is_file():
        yield tree.FileEntry("file", str(root), tree.hash_file(root), os.access(root, os.X_OK))
    elif root.is_dir():
        yield tree.FileEntry("folder", str(root))
        yield from tree.scan(root).values()


def _words(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _words(item)
