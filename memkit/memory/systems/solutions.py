"""`solutions`: memkit's own store, which the agent searches and writes with the `memory` command."""

from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

from memkit.memory import solutions
from memkit.memory.base import Delivery, MemorySystem
from memkit.models.record import Record
from memkit.userfiles import read_text


class Solutions(MemorySystem):
    has_helper: ClassVar[bool] = True

    def default_skill(self) -> str:
        return read_text(solutions.SKILL)

    def deliver(self, records: Sequence[Record]) -> Delivery:
        return Delivery({record.path: record.file_text for record in records})

    def helper_command(self, protocol_folder: Path) -> list[str] | None:
        """None for memkit's own."""
        return None
