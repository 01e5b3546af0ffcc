"""What every kind of agent has in common."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

from pydantic import Field, field_validator

from memkit.errors import MemkitError
from memkit.fixture.task import Task
from memkit.sandbox.room import Room
from memkit.userfiles import Table, resolve_path


@dataclass(frozen=True)
class Brief:
    """All that an agent is told of a run. The condition is not in it."""

    task: Task
    skill: str
    repetition: int
    room: Room  # as the agent sees it
    protocol_folder: Path


@dataclass(frozen=True)
class Launch:
    command: list[str]
    prompt: str  # given on standard input and in $MEMKIT_PROMPT
    files: Mapping[str, bytes] = field(default_factory=dict)  # written to the room's read-only kit folder


class Agent(Table):
    """The [agent] table of a protocol. A subclass adds its own keys as fields."""

    calibration: ClassVar[bool] = False  # no model takes part, so its runs are evidence about none

    kind: str
    model: str | None = None
    pass_env: list[str] = Field(default_factory=list)
    env: dict[str, str] = Field(default_factory=dict)
    read_paths: list[str] = Field(default_factory=list)

    @field_validator("pass_env", "env")
    @classmethod
    def _variable_names(cls, names: Any) -> Any:
        for name in names:
            if not name.isidentifier():
                raise ValueError(
                    "an entry is not a variable's name; give the name alone, without $ or a value"
                )
            if name in ("HOME", "PATH", "TMPDIR") or name in (
                "MEMKIT_PROMPT",
                "MEMKIT_SKILL",
                "MEMKIT_TRAJECTORY",
            ):
                raise ValueError(f"{name} is set by memkit for each session; remove it")
        return names

    def programs(self, protocol_folder: Path) -> list[Path]:
        """The files that start the agent. The sandbox shows them and their installations."""
        return []

    def shown_paths(self, protocol_folder: Path) -> list[Path]:
        paths = [resolve_path(protocol_folder, name) for name in self.read_paths]
        for path in paths:
            if not path.exists():
                raise MemkitError(
                    f"{path} in 'agent.read_paths' does not exist; give a path relative to the protocol."
                )
        return paths

    @abstractmethod
    def version(self, protocol_folder: Path) -> str:
        """Text that changes whenever the agent does. A study freezes it."""

    @abstractmethod
    def launch(self, brief: Brief) -> Launch: ...
