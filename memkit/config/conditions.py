"""A condition: which records an agent gets, in what way, and what else it is told."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from memkit.errors import MemkitError
from memkit.memory.base import MemorySystem
from memkit.memory.systems.helper import ExternalHelper
from memkit.memory.systems.instructions import Instructions
from memkit.memory.systems.solutions import Solutions
from memkit.userfiles import load_kind, read_text, resolve_path

SYSTEMS: dict[str, type[MemorySystem]] = {
    "solutions": Solutions,
    "instructions": Instructions,
    "helper": ExternalHelper,
    "none": MemorySystem,
}
NAMES_HELPER = (
    "Before you start, use the project's memory: run `memory recall` with a few words about this task.\n"
)


def load_memory(table: Mapping[str, Any], protocol: Path, section: str) -> tuple[MemorySystem, str]:
    """The system and its skill text."""
    given = {"kind": "solutions"} | {key.lower(): value for key, value in table.items()}
    system = load_kind(given, SYSTEMS, MemorySystem, protocol, section)
    skill = read_named(protocol, system.skill, f"{section}.skill") if system.skill else system.default_skill()
    return system, skill


def read_named(protocol: Path, name: str | None, key: str) -> str:
    if name is None:
        return ""
    if not (file := resolve_path(protocol.parent, name)).is_file():
        raise MemkitError(
            f"{protocol}: '{key}' names {file}, which is no file; give a path relative to the protocol."
        )
    return read_text(file)
