"""Asks the protocol's agent for one text, in an ordinary session with no memory."""

import threading
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel, ValidationError

from memkit import tree
from memkit.config.protocol import Protocol
from memkit.errors import MemkitError
from memkit.fixtures.check import Checker
from memkit.fixtures.proof_steps import new_proof
from memkit.fixtures.protection import Protection
from memkit.fixtures.repository import create_repository
from memkit.memory.systems import load_system
from memkit.mining.requests import ANSWER
from memkit.models.condition import Condition
from memkit.models.run_spec import Identity, RunSpec, new_run_id
from memkit.models.task import Task
from memkit.sandbox.workspace import scratch
from memkit.scoring.score import score
from memkit.session import preflight
from memkit.session.run import perform
from memkit.session.settings import StudySettings
from memkit.storage.manifest import now
from memkit.storage.run_folder import RunFolder
from memkit.study.budget import Budget
from memkit.version import __version__

Answer = TypeVar("Answer", bound=BaseModel)
CONDITION = "no-memory"


class Unusable(MemkitError):
    """The agent ran, and left no text that can be used."""


def writer_settings(protocol: Protocol, hidden_paths: Sequence[Path], space: Path) -> StudySettings:
    """Refuses what a study would refuse, so that a missing key shows before anything is proved."""
    preflight.refuse_manual(protocol)
    if protocol.agent.is_scripted:
        raise MemkitError(
            f"{protocol.path}: a scripted agent cannot write drafts; give --draft-with a protocol whose "
            "agent has a model, or leave the option out."
        )
    bare = Condition(load_system({"kind": "none"}, protocol.path, "memory"), "")
    protocol = replace(
        protocol,
        fixtures=[],
        catalog=replace(protocol.catalog, fixtures={}),
        default_condition=bare,
        conditions={CONDITION: bare},
    )
    hidden = [path.absolute() for path in (protocol.path, *hidden_paths)]
    sandbox = preflight.agent_sandbox(protocol, hidden, [])
    keys, logins = preflight.passed_environment(protocol), preflight.login_files(protocol)
    preflight.refuse_budget_without_cost(protocol)
    preflight.refuse_unusable_network(protocol, sandbox)
    return StudySettings(protocol, [], hidden, sandbox, space, keys, logins, installed=protocol.installed)


@dataclass
class Writer:
    settings: StudySettings
    sessions: Path  # has a folder for each text, with a run folder for each time that it was asked for
    _locks: dict[str, threading.Lock] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._budget = Budget(self.settings.protocol.settings.max_cost_usd)
        for outcome in self.sessions.glob(f"*/*/{RunFolder.OUTCOME}"):
            self._budget.add(score(RunFolder(outcome.parent)))

    def ask(self, name: str, request: str, files: tree.Tree, model: type[Answer]) -> tuple[Answer, str]:
        """Gives the answer and its author. An earlier answer is not paid for again."""
        with self._locks.setdefault(name, threading.Lock()):
            for outcome in sorted((self.sessions / name).glob(f"*/{RunFolder.OUTCOME}")):
                try:
                    return _answer_in(RunFolder(outcome.parent), model)
                except Unusable:
                    continue
            if reason := self._budget.exhausted:
                raise MemkitError(f"{self.settings.protocol.path}: drafting has stopped, because {reason}.")
            folder = self._perform(name, request, files)
        self._budget.add(run := score(folder))
        if run.status in ("infra-error", "interrupted"):
            raise MemkitError(
                f"Drafting has stopped: {run.reason}. The session is in {folder.root}. The proved fixtures "
                "and the finished drafts are kept; repeat the command to go on."
            )
        return _answer_in(folder, model)

    def _perform(self, name: str, request: str, files: tree.Tree) -> RunFolder:
        with scratch("", self.settings.scratch) as space:
            repository = create_repository(files, space / "project")
            checker = Checker(self.settings.sandbox, repository, space, timeout_s=1)
            proof, project = new_proof(name, "", checker, [], []), repository.files
            task = Task(name, request, project, checker, proof, project, Protection([], [], [], []))
            spec = RunSpec(identity=self._identity(task), records=[], tracked_files={}, required_tests=[])
            folder = RunFolder(self.sessions / name / spec.identity.run_id, self.settings.redactor)
            folder.create(spec)
            perform(spec, replace(self.settings, tasks={name: task}), folder)
        return folder

    def _identity(self, task: Task) -> Identity:
        agent = self.settings.protocol.agent
        return Identity(
            run_id=new_run_id(),
            session_id=str(uuid.uuid4()),
            task=task.name,
            condition=CONDITION,
            repetition=1,
            attempt=1,
            sequence=1,
            position=None,
            started_at=now(),
            agent=agent.kind,
            agent_version=None,
            model=agent.model,
            skill_version=None,
            settings=self.settings.redactor.value(
                agent.model_dump(mode="json", include={"base_url", "prices"})
            ),
            revision=task.proof.revision,
            sandbox=self.settings.sandbox.name,
            memkit_version=__version__,
        )


def _answer_in(folder: RunFolder, model: type[Answer]) -> tuple[Answer, str]:
    outcome, run = folder.outcome(), folder.spec().identity
    if not outcome or outcome.fault:
        raise Unusable(f"the session in {folder.root} does not count")
    kept = next((one.sha256 for one in outcome.changes or [] if one.path == ANSWER), None)
    if not kept:
        raise Unusable(f"the agent wrote no {ANSWER} (see {folder.root})")
    try:
        answer = model.model_validate_json(folder.text(f"{folder.FILES}/{kept}"))
    except ValidationError as error:
        first = error.errors()[0]
        where = "".join(f"{key}: " for key in first["loc"])
        raise Unusable(
            f"the agent's {ANSWER} is malformed ({where}{first['msg']}; see {folder.root})"
        ) from None
    return answer, ", ".join(filter(None, [run.agent, run.model]))
