"""Hashes the code that a protocol brings along: its own classes, and what its commands load."""

import os
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from memkit import tree
from memkit.agents.base import Agent
from memkit.config.protocol import Protocol
from memkit.config.user_classes import programs_of
from memkit.errors import MemkitError, is_users_module
from memkit.memory.base import MemorySystem
from memkit.memory.systems.solutions import WithHelper
from memkit.sandbox import sandbox_class
from memkit.sandbox.installations import interpreter_of
from memkit.sandbox.programs import INTERPRETER
from memkit.sandbox.script_imports import CODE, code_files, is_script, script_imports
from memkit.sandbox.source_files import PythonCode, files_named_by, source_hash

Parts = dict[str, str]  # a hash or a version for each, by a name that holds no place on this machine
AGENT, SANDBOX = "the agent", "the sandbox"
MODULE, LIBRARY, FILE, READ_PATH = "the module ", "the library ", "the file ", "the read path "
PROGRAM, PROGRAM_MODULE, PROGRAM_LIBRARY = "the program ", "the program's module ", "the program's library "
# Each session reads these parts from the disk again, whereas a class is imported once.
READ_BY_SESSIONS = (PROGRAM, PROGRAM_MODULE, PROGRAM_LIBRARY, FILE, READ_PATH)
_imported: dict[str, tuple[object, str]] = {}  # by module: its spec, which a reload replaces, and its hash


def memory_of(condition: str | None) -> str:
    """Without a condition it is the protocol's own, which controls and captures use."""
    return f"the memory system of {condition or 'the protocol'}"


def code_of(protocol: Protocol) -> dict[str, Parts]:
    """By owner. What is built into memkit is left out."""
    classes = _by_owner(protocol, lambda one: _class_code(type(one)) | _default_settings(one))
    owners = {owner: classes[owner] | parts for owner, parts in program_code_of(protocol).items()}
    owners[SANDBOX] = _class_code(sandbox_class(protocol.settings.sandbox))
    return {owner: parts for owner, parts in owners.items() if parts}


def program_code_of(protocol: Protocol) -> dict[str, Parts]:
    """Only the parts that are READ_BY_SESSIONS."""
    owners = _by_owner(protocol, lambda one: _programs(one, protocol.folder))
    owners[AGENT] |= _read_paths(protocol.agent.shown_paths(protocol.folder))
    return owners


def _by_owner(protocol: Protocol, parts_of: Callable[[Agent | MemorySystem], Parts]) -> dict[str, Parts]:
    systems, owners = protocol.memory_systems, {AGENT: parts_of(protocol.agent)}
    code = [parts_of(one.inner if isinstance(one, WithHelper) else one) for one in systems]
    for name, condition in ((None, protocol.default_condition), *protocol.conditions.items()):
        owners[memory_of(name)] = code[systems.index(condition.memory)]
    return owners


def search_path() -> list[Path]:
    return [Path(folder).absolute() for folder in sys.path]


def _programs(owner: Agent | MemorySystem, folder: Path) -> Parts:
    command = getattr(owner, "command", None)
    if not (command or is_users_module(type(owner).__module__)):
        return {}  # a vendor's program states its version
    programs = [program for program in programs_of(owner, folder) if program.is_file()]
    return _program_code(programs, command if isinstance(command, list) else [], owner.in_image)


def _default_settings(owner: Agent | MemorySystem) -> Parts:
    """The protocol does not state them, and a class may take them from the environment."""
    if isinstance(owner, Agent) or not is_users_module(type(owner).__module__):
        return {}  # an agent's are frozen with the protocol's values
    return {
        f"the setting '{key}'": tree.sha256(repr(value).encode())[:12]
        for key, value in owner
        if key not in owner.model_fields_set and isinstance(value, str | int | float)
    }


def _class_code(cls: type) -> Parts:
    """The modules of the class and of its bases, and all that they import."""
    code = PythonCode(search_path())
    for name in filter(is_users_module, (base.__module__ for base in cls.__mro__)):
        if (file := getattr(sys.modules.get(name), "__file__", None)) and Path(file).is_file():
            code.add_file(name, Path(file))
    parts = _python_parts(code, MODULE, LIBRARY)
    for name in code.files.keys() & sys.modules.keys():
        _refuse_stale(name, parts[MODULE + name])
    return parts


def _refuse_stale(module: str, digest: str) -> None:
    """A notebook or a worker goes on with the code that it imported, whatever the file now holds."""
    spec = sys.modules[module].__spec__
    if module not in _imported or _imported[module][0] is not spec:
        _imported[module] = spec, digest
    elif _imported[module][1] != digest:
        raise MemkitError(
            f"The module {module} was edited after this Python imported it, so runs would use its old code. "
            "Undo the edit, or start Python again."
        )


def _program_code(programs: Sequence[Path], command: Sequence[str], in_image: bool) -> Parts:
    """The libraries of an image are frozen with its digest."""
    interpreters = [one for one in programs if INTERPRETER.fullmatch(one.name)]
    if not in_image and interpreters == programs and "-m" in command[:-1]:
        code, module = PythonCode(_site_packages(interpreters)), command[command.index("-m") + 1]
        code.add_modules([module, f"{module}.__main__"])
        return _python_parts(code, PROGRAM_MODULE, PROGRAM_LIBRARY)
    parts: Parts = {}
    for program in (one for one in programs if one not in interpreters):
        if is_script(file := program.resolve()):
            # An installer writes this machine's path into the first line.
            digest = tree.sha256(re.sub(rb"\A#!.*", b"", file.read_bytes()))
            parts |= _loaded_by(file, [] if in_image else interpreters or [interpreter_of(file)])
        else:
            digest = tree.hash_file(file)
        parts[PROGRAM + program.name] = digest[:12]
    return parts


def _loaded_by(script: Path, interpreters: Sequence[Path | None]) -> Parts:
    pythons = [one for one in interpreters if one and "python" in one.name]
    if not pythons and script.suffix != ".py":
        beside = {file.name: file for file in script_imports(script) if file.is_file()}
        return {FILE + name: source_hash(file) for name, file in (beside | files_named_by(script)).items()}
    code = PythonCode([script.parent, *_site_packages(pythons)])
    code.add_file("__main__", script)
    del code.files["__main__"]
    return _python_parts(code, PROGRAM_MODULE, PROGRAM_LIBRARY)


def _site_packages(pythons: Iterable[Path]) -> list[Path]:
    return [found for one in pythons for found in sorted(one.parent.parent.glob("lib/python*/*-packages"))]


def _python_parts(code: PythonCode, module: str, library: str) -> Parts:
    modules = {module + name: source_hash(file) for name, file in code.files.items()}
    return modules | {library + name: version for name, version in code.libraries.items()}


def _read_paths(paths: Sequence[Path]) -> Parts:
    """Only their code, such as a server that the agent starts. A certificate or a token may be renewed."""
    hashes: Parts = {}
    for path in paths:
        for file in code_files(path):
            if file.suffix in CODE and os.access(file, os.R_OK):
                hashes[path.name] = tree.sha256((hashes.get(path.name, "") + source_hash(file)).encode())
    return {READ_PATH + name: digest[:12] for name, digest in hashes.items()}
