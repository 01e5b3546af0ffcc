"""Loads a protocol, with the fixtures, agent and skill text that it names."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from memkit import tree
from memkit.agents import load_agent
from memkit.agents.base import Agent
from memkit.aliases import aliases
from memkit.bundle import BUNDLE
from memkit.config.conditions import load_memory, read_named
from memkit.config.corpus import note_files
from memkit.config.record_catalog import RecordCatalog, build_catalog, can_run, folders_named
from memkit.config.rubric import ReviewTable
from memkit.errors import MemkitError, naming
from memkit.fixtures.definition import Fixture, load_fixture, task_id
from memkit.models.condition import BUILT_IN, STANDARD, Condition, ConditionTable
from memkit.models.plan import Slot, plan
from memkit.tree import IGNORED
from memkit.userfiles import AnyCase, Table, match_paths, read_text, read_toml, resolve_path, suggest

DEFAULT_MARGIN = 0.15
SHIPPED = "memkit:"  # before a path among the fixtures that come with memkit


class ProtocolTable(Table):
    name: str | None = None
    fixtures: list[str] = Field(min_length=1)
    conditions: list[Annotated[str, AnyCase]] = Field(default=list(STANDARD), min_length=1)
    repetitions: int = Field(default=3, ge=1)
    margin: float = Field(default=DEFAULT_MARGIN, gt=0, lt=1)
    timeout: float = Field(default=600, gt=0)  # seconds a session
    sandbox: Annotated[Literal["auto", "bubblewrap", "none"], AnyCase] = "auto"
    max_cost_usd: float | None = Field(default=None, gt=0)
    records: Annotated[Literal["authored", "captured"], AnyCase] = "authored"
    controls: list[str] = Field(default=["all"], min_length=1)
    agent: dict[str, Any]
    memory: dict[str, Any] = Field(default_factory=dict)
    condition: dict[str, ConditionTable] = Field(default_factory=dict)
    ballast: str | None = None
    corpora: list[str] = Field(default_factory=list)
    review: ReviewTable = ReviewTable()

    @field_validator("condition", mode="before")
    @classmethod
    def _own_names(cls, tables: Any) -> Any:
        for name in tables if isinstance(tables, dict) else ():
            if name.lower() in (*BUILT_IN, "control") or not re.fullmatch(r"[\w-]+", name):
                raise ValueError(f"'{name}' is built in, or is not one word; give the condition another name")
        return {name.lower(): table for name, table in tables.items()} if isinstance(tables, dict) else tables

    @model_validator(mode="after")
    def _known_and_distinct(self) -> Self:
        known = BUILT_IN | self.condition
        for name in self.conditions:
            if name not in known:
                raise ValueError(f"in 'conditions', '{name}' is not a condition; {suggest(name, known)}")
            if self.conditions.count(name) > 1:
                raise ValueError(f"in 'conditions', '{name}' is listed twice; remove one")
        if unused := [name for name in self.condition if name not in self.conditions]:
            raise ValueError(
                f"the condition {unused[0]} is defined but would not run; list it in 'conditions'"
            )
        return self

    @property
    def chosen(self) -> dict[str, ConditionTable]:
        return {name: (BUILT_IN | self.condition)[name] for name in self.conditions}


@aliases(shelf="catalog")
@dataclass(frozen=True)
class Protocol:
    path: Path
    text: str
    settings: ProtocolTable
    agent: Agent
    fixtures: list[Fixture]
    default: Condition  # of controls and captures
    contexts: dict[str, Condition]  # by condition
    catalog: RecordCatalog
    installed: tree.Tree  # skills and plug-ins for the agent

    @property
    def name(self) -> str:
        return self.settings.name or self.path.stem

    @property
    def folder(self) -> Path:
        return self.path.absolute().parent.resolve()

    @property
    def skill(self) -> str:
        return self.default.skill

    def conditions_for(self, fixture: Fixture) -> list[str]:
        """Those of the protocol's conditions for which the fixture has a record."""
        return [name for name, table in self.settings.chosen.items() if can_run(fixture, table)]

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
    default = Condition(*load_memory(settings.memory, path, "memory"))
    contexts = {name: _context(path, settings, name, default) for name in settings.conditions}
    fixtures = [load_fixture(folder) for folder in fixture_folders(path, settings.fixtures)]
    with naming(path):
        installed = agent.installed_files(path.absolute().parent)
        catalog = build_catalog(path, fixtures, settings.chosen, settings.corpora)
    return Protocol(path, read_text(path), settings, agent, fixtures, default, contexts, catalog, installed)


def _context(path: Path, settings: ProtocolTable, name: str, default: Condition) -> Condition:
    table, key = settings.chosen[name], f"condition.{name}"
    memory, skill = (
        (default.memory, default.skill)
        if table.memory is None
        else load_memory(table.memory, path, f"{key}.memory")
    )
    if table.names_helper and not memory.has_helper:
        raise MemkitError(
            f"{path}: the condition {name} names the helper, but '{memory.kind}' has none; change one."
        )
    if memory.kind == "none" and table.records and not table.up_front:
        raise MemkitError(
            f"{path}: the condition {name} has records, which 'none' would not deliver; change one."
        )
    preamble = read_named(path, table.preamble, f"{key}.preamble")
    if table.preamble and not preamble.strip():
        raise MemkitError(f"{path}: '{key}.preamble' names an empty file; write in it, or remove the key.")
    return Condition(memory, skill, table, preamble, read_named(path, settings.ballast, "ballast"))


def context_files(path: Path, settings: ProtocolTable) -> dict[str, Path]:
    """The files and folders from which conditions take text, by their names in the protocol."""
    tables = list(settings.chosen.values())
    skills = (value for one in tables for key, value in (one.memory or {}).items() if key.lower() == "skill")
    names = [settings.ballast, *(one.preamble for one in tables), *skills]
    files = {name: resolve_path(path.parent, name) for name in names if isinstance(name, str)}
    return files | folders_named(path, settings.corpora, tables)


def context_hashes(path: Path, settings: ProtocolTable) -> dict[str, str]:
    def texts(place: Path) -> list[tuple[str, str]]:
        return [
            (str(file.relative_to(place)), read_text(file))
            for file in (note_files(place) if place.is_dir() else [place])
        ]

    return {
        name: tree.sha256(repr(texts(place)).encode())
        for name, place in context_files(path, settings).items()
    }


def fixture_folders(path: Path, patterns: list[str]) -> list[Path]:
    folders: dict[str, Path] = {}
    for pattern in patterns:
        shipped = pattern.startswith(SHIPPED)
        found = match_paths(BUNDLE / "fixtures" if shipped else path.parent, pattern.removeprefix(SHIPPED))
        matches = [_tidy(match) for match in found if match.is_dir() and match.name not in IGNORED]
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
