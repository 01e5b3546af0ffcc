"""One file for each memory system."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from memkit.errors import MemkitError
from memkit.memory.base import MemorySystem
from memkit.memory.systems.basic_memory import BasicMemory
from memkit.memory.systems.helper import ExternalHelper
from memkit.memory.systems.instructions import Instructions
from memkit.memory.systems.mcp import Mcp
from memkit.memory.systems.mcp_memory import McpMemory
from memkit.memory.systems.mem0 import Mem0
from memkit.memory.systems.native import Native
from memkit.memory.systems.solutions import Solutions, WithHelper
from memkit.sandbox.base import Sandbox
from memkit.userfiles import load_kind

DEFAULT = "solutions"
SYSTEMS: dict[str, type[MemorySystem]] = {
    "solutions": Solutions,
    "instructions": Instructions,
    "helper": ExternalHelper,
    "mcp-memory": McpMemory,
    "basic-memory": BasicMemory,
    "mem0": Mem0,
    "mcp": Mcp,
    "native": Native,
    "none": MemorySystem,
}


def load_system(
    table: Mapping[str, Any], protocol: Path, section: str, sandbox: type[Sandbox] = Sandbox
) -> MemorySystem:
    """The system that a table of the file at `protocol` describes."""
    given = {"kind": DEFAULT} | {key.lower(): value for key, value in table.items()}
    system = load_kind(given, SYSTEMS, MemorySystem, protocol, section).for_sandbox(sandbox)
    for path in system.owned_paths():
        if not isinstance(path, str) or {"", ".", ".."} & set(path.split("/")):
            raise MemkitError(
                f"{protocol}: the memory system {system.kind} gives {path!r} as an owned path; write it "
                "relative to the project and with no slash at its end, such as 'notes/team'."
            )
    if system.has_helper:
        return WithHelper(kind=system.kind, inner=system).model_copy(
            update={"skill": system.skill, "file": system.file, "label": system.label}
        )
    return system
