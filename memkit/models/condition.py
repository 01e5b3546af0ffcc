"""A condition: which records an agent gets, in what way, and what else it is told."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import BaseModel, Field, field_validator

from memkit import tree
from memkit.models.record import Role
from memkit.userfiles import AnyCase, Table

if TYPE_CHECKING:
    from memkit.memory.base import MemorySystem

SOURCES = ("lesson", "stale", "other-lessons", "placebo", "corpora", "filler")


class ConditionTable(Table):
    records: list[str] = Field(default_factory=list)  # one of SOURCES, a folder, or a record's id
    memory: dict[str, Any] | None = None  # by default the protocol's
    up_front: bool = False  # the records go into the prompt, and the memory system gets none
    preamble: str | None = None
    preamble_in: Annotated[Literal["prompt", "instructions"], AnyCase] = "prompt"
    names_helper: bool = False

    @field_validator("records")
    @classmethod
    def _any_case(cls, entries: list[str]) -> list[str]:
        return [entry.lower() if entry.lower() in SOURCES else entry for entry in entries]

    @field_validator("memory", mode="before")
    @classmethod
    def _kind_alone(cls, memory: Any) -> Any:
        return {"kind": memory} if isinstance(memory, str) else memory

    @property
    def roles(self) -> list[Role]:
        """Which of a task's own records it has. The first is the one whose retrieval is measured."""
        return [role for role in CAPTURED_AS if role in self.records]


STANDARD = ("no-memory", "with-memory", "stale-memory")
BUILT_IN = {
    "no-memory": ConditionTable(),
    "with-memory": ConditionTable(records=["lesson"]),
    "stale-memory": ConditionTable(records=["stale"]),
    "placebo-memory": ConditionTable(records=["placebo"]),
    "explicit-recall": ConditionTable(records=["lesson"], names_helper=True),
    "dump": ConditionTable(records=["lesson", "other-lessons"], up_front=True),
    "dump-growth": ConditionTable(records=["lesson", "other-lessons", "corpora"], up_front=True),
}
# The condition under which the capture of each record is listed.
CAPTURED_AS: dict[Role, str] = {"lesson": "with-memory", "stale": "stale-memory"}
CONTROL = "control"  # the condition under which a control's run is listed


def role_of_capture(condition: str) -> Role:
    return "stale" if condition.partition("@")[0] == CAPTURED_AS["stale"] else "lesson"


def owned(name: str, owner: str) -> str:
    """A capture or a control that uses the memory system of the condition `owner` is listed as NAME@OWNER."""
    return f"{name}@{owner}" if owner else name


def owner_of(name: str) -> str:
    """Empty for one that uses the protocol's own [memory]."""
    return name.partition("@")[2]


@dataclass(frozen=True)
class Condition:
    """All that a session is given beside its task and its records."""

    memory: "MemorySystem"
    skill: str
    table: ConditionTable = field(default_factory=ConditionTable)
    preamble: str = ""
    ballast: str = ""
    # In a capture: the system that will later deliver what is captured. The agent may depend on its files.
    reader: "MemorySystem | None" = None

    @property
    def systems(self) -> list["MemorySystem"]:
        return [self.memory, self.reader] if self.reader else [self.memory]

    def has_memory_of(self, other: "Condition") -> bool:
        return (self.memory, self.skill) == (other.memory, other.skill)


INSTRUCTION_FILES = ("AGENTS.md", "CLAUDE.md", "GEMINI.md")


class FrozenCondition(BaseModel, frozen=True):
    """What a study keeps of a condition, so that its report can say how two differ."""

    records: list[str]
    role: Role | None
    up_front: bool = False
    memory: str = "solutions"
    skill: str = ""  # a hash, as is the preamble
    preamble: str = ""
    names_helper: bool = False

    @property
    def system(self) -> str:
        """The same memory system with another skill text counts as another."""
        return f"{self.memory} {self.skill}"

    @staticmethod
    def of(condition: Condition, protocol_folder: Path) -> "FrozenCondition":
        table = condition.table
        return FrozenCondition(
            records=table.records,
            role=next(iter(table.roles), None),
            up_front=table.up_front,
            memory=condition.memory.frozen_name(protocol_folder),
            skill=short_hash(condition.skill),
            preamble=condition.preamble and f"{short_hash(condition.preamble)} in the {table.preamble_in}",
            names_helper=table.names_helper,
        )


def short_hash(text: str) -> str:
    return text and f"sha256:{tree.sha256(text.encode())[:12]}"
