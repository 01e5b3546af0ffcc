"""What all sessions of a study share."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from memkit import tree
from memkit.config.protocol import Protocol
from memkit.errors import naming
from memkit.fixtures.check import programs_in
from memkit.gateway.client import Gateway
from memkit.gateway.outbound import Outbound
from memkit.models.plan import Slot
from memkit.models.run_spec import Identity
from memkit.models.task import Task
from memkit.redact import Redactor
from memkit.sandbox import sandbox_if_available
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
    practice_tasks: Mapping[tuple[str, str | None], Task] = field(default_factory=dict)  # by task and variant
    installed: tree.Tree = field(default_factory=dict)  # the agent's skills and plug-ins, by place in HOME

    @cached_property
    def redactor(self) -> Redactor:
        names = (name for system in self.protocol.memory_systems for name in system.secret_names())
        of_memory = {name: os.environ[name] for name in names if os.environ.get(name)}
        return Redactor.for_variables({**of_memory, **self.passed_env})

    @cached_property
    def outbound(self) -> Outbound:
        """For the agent's gateway. Finding the certificates may mean reading hundreds of files."""
        return Outbound.of({**os.environ, **self.protocol.agent.env})

    @cached_property
    def memory_outbound(self) -> Outbound:
        """For the gateway of a memory system that calls a model."""
        return Outbound.of(os.environ)

    @cached_property
    def check_sandbox(self) -> Sandbox:
        """An agent that is started by hand has no sandbox, but the checks of its work do."""
        protocol, sandbox = self.protocol, self.sandbox
        # Dependencies that were installed in the sandbox would not work for that agent.
        if not protocol.agent.started_by_hand or any(one.settings.setup for one in protocol.fixtures):
            return sandbox
        with naming(protocol.path):
            own = sandbox_if_available(protocol.settings.sandbox)(sandbox.view, sandbox.stop)
            return own.configured(protocol.settings.container, protocol.fixture_images)

    def task_of(self, run: Slot | Identity) -> Task:
        if run.kind == "practice":
            return self.practice_tasks[run.task, run.variant]
        return self.capture_tasks[run.task, run.condition] if run.kind == "capture" else self.tasks[run.task]
