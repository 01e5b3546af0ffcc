"""Loads a protocol, with the fixtures, agent and skill text that it names."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, field_validator

from memkit import tree
from memkit.agents import load_agent
from memkit.agents.base import Agent
from memkit.bundle import BUNDLE
from memkit.errors import MemkitError, naming
from memkit.fixture.model import Fixture, Role, load_fixture, task_id
from memkit.memory import solutions
from memkit.study.plan import Slot, plan
from memkit.study.rubric import ReviewTable
from memkit.tree import LITTER
from memkit.userfiles import AnyCase, Table, match_paths, read_text, read_toml, suggest

DEFAULT_MARGIN = 0.15
SHIPPED = "memkit:"  # before a path among the fixtures that come with memkit
# Each condition, and which of the fixture's records it is given.
CONDITIONS: dict[str, Role | None] = {"no-memory": None, "with-memory": "lesson", "stale-memory": "stale"}


class MemoryTable(Table):
    kind: Annotated[Literal["solutions"], AnyCase] = "solutions"
    skill: str | None = None


class ProtocolTable(Table):
    name: str | None = None
    fixtures: list[str] = Field(min_length=1)
    conditions: list[Annotated[str, AnyCase]] = Field(default=list(CONDITIONS), min_length=1)
    repetitions: int = Field(default=3, ge=1)
    margin: float = Field(default=DEFAULT_MARGIN, gt=0, lt=1)
    timeout: float = Field(default=600, gt=0)  # seconds a session
    sandbox: Annotated[Literal["auto", "bubblewrap", "none"], AnyCase] = "auto"
    max_cost_usd: float | None = Field(default=None, gt=0)
    records: Annotated[Literal["authored", "captured"], AnyCase] = "authored"
    controls: list[str] = Field(default=["all"], min_length=1)
    agent: dict[str, Any]
    memory: MemoryTable = MemoryTable()
    review: ReviewTable = ReviewTable()

    @field_validator("conditions")
    @classmethod
    def _known_and_distinct(cls, conditions: list[str]) -> list[str]:
        for condition in conditions:
            if condition not in CONDITIONS:
                raise ValueError(f"'{condition}' is not a condition; {suggest(condition, CONDITIONS)}")
            if conditions.count(condition) > 1:
                raise ValueError(f"'{condition}' is listed twice; remove one")
        return conditions


@dataclass(frozen=True)
class Protocol:
    path: Path
    text: str
    settings: ProtocolTable
    agent: Agent
    fixtures: list[Fixture]
    skill: str
    installed: tree.Tree = field(default_factory=dict)  # skills and plug-ins for the agent

    @property
    def name(self) -> str:
        return self.settings.name or self.path.stem

    @property
    def folder(self) -> Path:
        return self.path.absolute().parent.resolve()

    def conditions_for(self, fixture: Fixture) -> list[str]:
        """Those of the protocol's conditions for which the fixture has a record."""
        return [name for name in self.settings.conditions if CONDITIONS[name] in (None, *fixture.problems)]

    def slots(self) -> list[Slot]:
        conditions = {fixture.task: self.conditions_for(fixture) for fixture in self.fixtures}
        return plan(conditions, self.settings.repetitions)


def as_protocol(protocol: str | Path | Protocol) -> Protocol:
    return protocol if isinstance(protocol, Protocol) else load_protocol(protocol)


def load_protocol(path: str | Path) -> Protocol:
    """Reads and validates a protocol and its fixtures. Nothing is run."""
    path = Path(path)
    settings = read_toml(path, ProtocolTable)
    agent = load_agent(settings.agent, path)
    skill = read_skill(path, settings)
    fixtures = [load_fixture(folder) for folder in fixture_folders(path, settings.fixtures)]
    with naming(path):
        installed = agent.installed_files(path.absolute().parent)
    return Protocol(path, read_text(path), settings, agent, fixtures, skill, installed)


def read_skill(path: Path, settings: ProtocolTable) -> str:
    skill = path.parent / settings.memory.skill if settings.memory.skill else solutions.SKILL
    if not skill.is_file():
        raise MemkitError(
            f"{path}: 'memory.skill' names {skill}, which is no file; give a path relative to the protocol."
        )
    return read_text(skill)


def fixture_folders(path: Path, patterns: list[str]) -> list[Path]:
    folders: dict[str, Path] = {}
    for pattern in patterns:
        shipped = pattern.startswith(SHIPPED)
        found = match_paths(BUNDLE / "fixtures" if shipped else path.parent, pattern.removeprefix(SHIPPED))
        matches = [_tidy(match) for match in found if match.is_dir() and match.name not in LITTER]
        if not matches:
            raise MemkitError(
                f"{path}: '{pattern}' in 'fixtures' matches no folder; "
                "give a path or glob relative to this file."
            )
        for match in matches:
            name = task_id(match)
            if folders.setdefault(name, match).resolve() != match.resolve():
                raise MemkitError(
                    f"{path}: {folders[name]} and {match} would both be the task '{name}'; rename one."
                )
    return list(folders.values())


def _tidy(path: Path) -> Path:
    """The path without its `..` steps, where that names the same folder."""
    tidy = Path(os.path.normpath(path))
    return tidy if tidy.resolve() == path.resolve() else path
