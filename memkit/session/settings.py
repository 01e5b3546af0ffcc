"""What all sessions of a study share."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from memkit import tree
from memkit.config.protocol import Protocol
from memkit.fixtures.check import programs_in
from memkit.gateway.client import Gateway
from memkit.models.plan import Slot
from memkit.models.run_spec import Identity
from memkit.models.task import Task
from memkit.redact import Redactor
from memkit.sandbox.base import Sandbox


@dataclass(frozen=True)
class TaskSource:
    """A fixture, or a variant of a control, before it is proved."""

    name: str
    label: str
    paths: Sequence[Path]
    commands: Sequence[str]  # its checks and set-up
    prove: Callable[[Sandbox, Path], Task]

    @property
    def programs(self) -> tuple[Path, ...]:
        """Those that the commands start, as this machine has them."""
        return tuple(programs_in(self.commands))


@dataclass(frozen=True)
class StudySettings:
    protocol: Protocol
    sources: Sequence[TaskSource]
    hidden_paths: Sequence[Path]  # what no agent may see
    sandbox: Sandbox
    scratch: Path
    passed_env: Mapping[str, str] = field(default_factory=dict, repr=False)
    login_files: Mapping[str, Path] = field(default_factory=dict)  # by place in HOME
    gateway: Gateway = field(default_factory=Gateway, repr=False)
    # `preflight.prove_tasks` fills in the rest.
    tasks: Mapping[str, Task] = field(default_factory=dict)
    capture_tasks: Mapping[tuple[str, str], Task] = field(default_factory=dict)  # by task and condition
    installed: tree.Tree = field(default_factory=dict)  # the agent's skills and plug-ins, by place in HOME

    @property
    def redactor(self) -> Redactor:
        return Redactor.for_variables(self.passed_env)

    def task_of(self, run: Slot | Identity) -> Task:
        return self.capture_tasks[run.task, run.condition] if run.kind == "capture" else self.tasks[run.task]
