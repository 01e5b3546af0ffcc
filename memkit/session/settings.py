"""What all sessions of a study share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from memkit import tree
from memkit.agents.base import Agent
from memkit.memory.systems.solutions import Solutions
from memkit.models.condition import Condition
from memkit.sandbox.base import Sandbox


@dataclass(frozen=True)
class Bench:
    agent: Agent
    context: Condition
    sandbox: Sandbox
    timeout_s: float
    protocol_folder: Path
    passed_env: Mapping[str, str] = field(repr=False)
    secrets: Sequence[Path]  # what no agent may see
    scratch: Path
    installed: tree.Tree = field(default_factory=dict)  # in each HOME
    logins: Mapping[str, Path] = field(default_factory=dict)  # by place in HOME

    @property
    def foreign_helper(self) -> list[str] | None:
        memory = self.context.memory
        return memory.helper_command(self.protocol_folder) if isinstance(memory, Solutions) else None


class Invalid(Exception):
    """The run would not measure what its condition says."""
