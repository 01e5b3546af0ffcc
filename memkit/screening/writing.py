"""Writes a copy of a protocol that has fewer fixtures. Its other settings and its comments stay."""

import os
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

import tomli_w
import tomlkit

from memkit.bundle import BUNDLE, SHIPPED
from memkit.config.protocol import Protocol
from memkit.config.screened import ScreenedTable
from memkit.controls.definition import shipped_controls
from memkit.errors import MemkitError
from memkit.fixtures.definition import task_id
from memkit.models.condition import SOURCES
from memkit.sandbox.programs import command_files
from memkit.userfiles import match_paths, resolve_path

COMMENT = "# `memkit fixture screen` chose the fixtures of this protocol. Reports quote this table.\n"
# The keys that may hold a relative path, at any depth.
PATH_KEYS = {
    *("ballast", "corpora", "controls", "preamble", "records", "skill"),
    *("program", "read_paths", "login_files", "skills", "plugins"),
}
WITH_PATHS = {"agent", "memory", "systems"}  # the tables in which to look for them, beside the conditions


def check_target(protocol: Protocol, target: Path | None, study: Path) -> None:
    """Before any money is spent."""
    file = target or next(_default_files(protocol))
    if target and (file.is_dir() or file.resolve() == protocol.path.resolve()):
        raise MemkitError(f"{file} is a folder or the protocol itself; give --write the path of a new file.")
    for place in (study, *(one.folder for one in protocol.fixtures)):
        if target and file.resolve().is_relative_to(place.resolve()):
            raise MemkitError(
                f"{file} is inside the study or fixture {place}; give --write a path elsewhere."
            )
    folder = next(place for place in file.absolute().parents if place.exists())
    if not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise MemkitError(f"{file} cannot be written; give --write a path in a folder that you can write to.")


def write_protocol(
    protocol: Protocol, tasks: Collection[str], table: ScreenedTable, target: Path | None
) -> Path:
    """No file is overwritten: it may have been edited, or a study may be running it."""
    for file in [target] if target else _default_files(protocol):
        data = _text(protocol, tasks, table, moved=file.parent.resolve() != protocol.folder).encode()
        if not os.path.lexists(file):
            file.parent.mkdir(parents=True, exist_ok=True)
            # A protocol that its owner keeps private may hold a key.
            mode = protocol.path.stat().st_mode & 0o666 | 0o600 if protocol.path.exists() else 0o600
            file.touch(mode, exist_ok=False)
            file.write_bytes(data)
            return file
        if file.is_file() and file.read_bytes() == data:
            return file
    raise MemkitError(
        f"{target} exists and has other content. Remove it or give --write another path, and repeat the "
        "command; the screening runs are kept."
    )


def _default_files(protocol: Protocol) -> Iterator[Path]:
    """Beside the original, where all of its relative paths still hold."""
    shipped = protocol.folder == (BUNDLE / "protocols").resolve()
    folder = Path() if shipped else protocol.path.parent
    yield folder / f"{protocol.path.stem}-screened.toml"
    yield from (folder / f"{protocol.path.stem}-screened-{number}.toml" for number in count(2))


def _text(protocol: Protocol, tasks: Collection[str], table: ScreenedTable, moved: bool) -> str:
    document = tomlkit.parse(protocol.text)
    entries: Any = next(document[key] for key in document if key.lower() == "fixtures")
    for place, pattern in reversed(list(enumerate(map(str, entries)))):
        names = _entries(protocol.folder, pattern, tasks, moved)
        if not names:
            del entries[place]
        elif names != [pattern]:
            entries[place] = names[0]
            for name in reversed(names[1:]):
                entries.insert(place + 1, name)
    if len(entries) > 1 and "\n" not in entries.as_string():
        entries.multiline(True)
    if moved:
        _anchor(document, protocol.folder)
    chosen = tomli_w.dumps({"screened": table.model_dump(exclude_none=True)})
    return f"{document.as_string().rstrip()}\n\n{COMMENT}{chosen}"


def _entries(folder: Path, pattern: str, tasks: Collection[str], moved: bool) -> list[str]:
    """One for each kept fixture that the pattern matches. A glob could come to match more."""
    library = (BUNDLE / "fixtures").resolve()
    shipped = pattern.startswith(SHIPPED)
    names = []
    for match in match_paths(library if shipped else folder, pattern.removeprefix(SHIPPED)):
        if not (match.is_dir() and task_id(match) in tasks):
            continue
        if shipped:
            names.append(SHIPPED + os.path.relpath(match, library))
        elif pattern.startswith("~") and match.is_relative_to(Path.home()):
            names.append(f"~/{match.relative_to(Path.home())}")
        elif moved or pattern.startswith(("/", "~")):
            names.append(str(match.parent.resolve() / match.name))
        else:
            names.append(str(match.relative_to(folder)))
    return names


def _anchor(table: Any, folder: Path) -> None:
    """Makes the relative paths absolute, for a copy that lies in another folder."""
    for key, value in list(table.items()):
        name = key.lower()
        if name == "condition":
            for condition in value.values():
                _anchor(condition, folder)
        elif name in WITH_PATHS:
            for one in value if isinstance(value, list) else [value]:
                if isinstance(one, dict):
                    _anchor(one, folder)
        elif name == "command" and isinstance(value, list):
            for place, file in _files_of(list(map(str, value)), folder).items():
                if file == resolve_path(folder, value[place]) and not value[place].startswith(("/", "~")):
                    value[place] = str(file)
        elif name == "login_files" and isinstance(value, dict):
            value.update({place: _absolute(name, file, folder) for place, file in value.items()})
        elif name in PATH_KEYS and isinstance(value, list):
            for place, entry in enumerate(list(value)):
                if (path := _absolute(name, entry, folder)) != entry:
                    value[place] = path
        elif name in PATH_KEYS and isinstance(value, str):
            table[key] = _absolute(name, value, folder)


def _files_of(command: list[str], folder: Path) -> dict[int, Path]:
    for in_image in (False, True):  # the program may exist only in a container
        with suppress(MemkitError):
            return command_files(command, folder, "'command'", in_image)
    return {}


def _absolute(key: str, entry: Any, folder: Path) -> Any:
    if not isinstance(entry, str) or entry.startswith(("/", "~")) or not match_paths(folder, entry):
        return entry
    word = entry.strip().lower()
    is_name = {
        "records": word in SOURCES,
        "controls": word in ("all", *shipped_controls()),
        "program": "/" not in word,
    }
    return entry if is_name.get(key) else str(resolve_path(folder, entry))
