"""The state of one session. Runs, controls, captures, `doctor` and work by hand all use it."""

import socket
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import cached_property
from urllib.parse import urlsplit

from memkit.agents.base import Agent
from memkit.config.protocol import condition_of
from memkit.memory.base import RunningServer, SessionStore
from memkit.models.chain import Note
from memkit.models.condition import Condition
from memkit.models.entries import SeededStore
from memkit.models.outcome import Outcome
from memkit.models.run_spec import RunSpec
from memkit.models.task import Task
from memkit.sandbox.base import Sandbox
from memkit.sandbox.workspace import Workspace
from memkit.session.delivery import Delivered, deliver
from memkit.session.settings import StudySettings
from memkit.storage.run_folder import RunFolder

GATEWAY_PORT = 29517  # below the ports that the kernel hands out, and unknown to common servers


class InvalidRun(Exception):
    """The run would not measure what its condition says."""


@dataclass
class Session:
    spec: RunSpec
    settings: StudySettings
    workspace: Workspace
    folder: RunFolder
    outcome: Outcome = field(default_factory=Outcome)
    server: RunningServer | None = None  # of the memory system
    seeded: SeededStore | None = None  # if the store lies outside the project
    # In a chain: the store as the agent found it, and for each restored note the name that it had before.
    notes_before: dict[str, Note] = field(default_factory=dict)
    note_names: dict[str, str] = field(default_factory=dict)
    resources: ExitStack = field(default_factory=ExitStack)  # whoever prepares the session closes it

    @property
    def agent(self) -> Agent:
        return self.settings.protocol.agent

    @cached_property
    def sandbox(self) -> Sandbox:
        return self.settings.sandbox.with_image(self.task.image)

    @cached_property
    def task(self) -> Task:
        task = self.settings.task_of(self.spec.identity)
        # A follow-up's prompt tells how the step before it went.
        return replace(task, prompt=self.spec.task_prompt or "") if self.spec.chain else task

    @cached_property
    def condition(self) -> Condition:
        run = self.spec.identity
        return condition_of(self.settings.protocol, run.kind, run.task, run.condition)

    @cached_property
    def delivered(self) -> Delivered:
        if (chain := self.spec.chain) and chain.continues:  # its records come with the restored store
            return deliver(self.condition, [], self.agent, self.task, chain.instructions)
        return deliver(self.condition, self.spec.records, self.agent, self.task)

    @cached_property
    def gateway_port(self) -> int:
        if self.sandbox.isolates:
            return GATEWAY_PORT
        with socket.create_server(("127.0.0.1", 0)) as free:  # the sessions share this machine's loopback
            return int(free.getsockname()[1])

    @property
    def model_url(self) -> str | None:
        """Where the agent finds its model, if that is the gateway."""
        endpoint = self.settings.protocol.gateway_endpoint
        return f"http://127.0.0.1:{self.gateway_port}{urlsplit(endpoint.url).path}" if endpoint else None

    @property
    def store(self) -> SessionStore:
        folder, by_hand = self.settings.protocol.folder, self.agent.started_by_hand
        return SessionStore(
            self.workspace,
            self.sandbox,
            folder,
            by_hand,
            self.spec.concurrent_edit,
            native=self.agent.native_memory(),
            server=self.server,
            redactor=self.folder.redactor,
        )
