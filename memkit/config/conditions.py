"""Builds a protocol's conditions, with the memory systems and texts that they name."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from memkit import tree
from memkit.config.corpus import note_files
from memkit.config.filler import filler_records
from memkit.config.protocol_table import ProtocolTable
from memkit.config.record_catalog import folders_named
from memkit.config.user_classes import checked_call
from memkit.errors import MemkitError, naming
from memkit.memory.base import MemorySystem
from memkit.memory.systems import load_system
from memkit.models.condition import Condition
from memkit.sandbox import sandbox_class
from memkit.sandbox.base import Sandbox
from memkit.userfiles import read_text, resolve_path


@dataclass(frozen=True)
class ConditionLoader:
    path: Path  # of the protocol
    settings: ProtocolTable
    frozen_texts: Mapping[str, str] = field(default_factory=dict)  # by file name; they stand in for the files

    def default(self) -> Condition:
        """The protocol's own [memory], with no records. The controls run under it."""
        return Condition(*self._memory(self.settings.memory, "memory"))

    def condition(self, name: str, default: Condition) -> Condition:
        table, key = self.settings.chosen[name], f"condition.{name}"
        memory, skill = default.memory, default.skill
        if table.memory is not None:
            memory, skill = self._memory(
                table.memory, f"{key}.memory" if name in self.settings.condition else "systems"
            )
        if table.names_helper and not memory.recall_reminder:
            raise MemkitError(
                f"{self.path}: the condition {name} tells the agent to use the helper, but the memory system "
                f"'{memory.kind}' has none. Choose another condition or another memory system."
            )
        if memory.kind == "none" and table.records and not table.up_front:
            raise MemkitError(
                f"{self.path}: the condition {name} has records, which the memory system 'none' would not "
                "deliver. Remove the records, or choose another memory system."
            )
        preamble = self.text(table.preamble, f"{key}.preamble")
        if table.preamble and not preamble.strip():
            raise MemkitError(
                f"{self.path}: '{key}.preamble' names an empty file; write in it, or remove the key."
            )
        return Condition(memory, skill, table, preamble, self.text(self.settings.ballast, "ballast"))

    def text(self, name: str | None, key: str) -> str:
        """The text of the file that the protocol names under `key`."""
        if name is None or name in self.frozen_texts:
            return self.frozen_texts.get(name or "", "")
        if not (file := resolve_path(self.path.parent, name)).is_file():
            raise MemkitError(
                f"{self.path}: '{key}' names {file}, which is not a file; "
                "give a path relative to the protocol."
            )
        return read_text(file)

    def files(self) -> dict[str, Path]:
        """The files and folders from which conditions take text, by their names in the protocol."""
        tables = list(self.settings.chosen.values())
        names = [
            self.settings.ballast,
            *(one.preamble for one in tables),
            *(skill_file(one.memory) for one in tables),
        ]
        files = {name: resolve_path(self.path.parent, name) for name in names if name is not None}
        return files | folders_named(self.path, self.settings.corpora, tables)

    def hashes(self) -> dict[str, str]:
        def texts(name: str, place: Path) -> list[tuple[str, str]]:
            if name in self.frozen_texts:
                return [(".", self.frozen_texts[name])]
            files = note_files(place) if place.is_dir() else [place]
            return [(str(file.relative_to(place)), read_text(file)) for file in files]

        hashes = {
            name: tree.sha256(repr(texts(name, place)).encode()) for name, place in self.files().items()
        }
        if filler := "".join(record.text for record in filler_records(self.settings.filler)):
            hashes["memkit's filler"] = tree.sha256(filler.encode())
        return hashes

    @property
    def sandbox(self) -> type[Sandbox]:
        with naming(self.path):
            return sandbox_class(self.settings.sandbox)

    def _memory(self, table: Mapping[str, Any], section: str) -> tuple[MemorySystem, str]:
        system = load_system(table, self.path, section, self.sandbox)
        if system.skill:
            return system, self.text(system.skill, f"{section}.skill")
        return system, checked_call(system, "default_skill", returns=str)


def skill_file(memory: Mapping[str, Any] | None) -> str | None:
    """The file that a [memory] table names as its skill text. This imports no class of the user's."""
    names = (value for key, value in (memory or {}).items() if key.lower() == "skill")
    return next((name for name in names if isinstance(name, str)), None)
