"""Loads a protocol, with the fixtures, agent and conditions that it names."""

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from memkit import tree
from memkit.agents import load_agent
from memkit.agents.base import Agent, ModelEndpoint
from memkit.aliases import aliases
from memkit.bundle import BUNDLE, SHIPPED
from memkit.config.chains import chain_members, refuse_unchainable
from memkit.config.conditions import ConditionLoader
from memkit.config.frozen_protocol import is_frozen_copy, read_frozen_copy
from memkit.config.protocol_table import ProtocolTable
from memkit.config.record_catalog import RecordCatalog, build_catalog, can_run
from memkit.config.user_classes import explaining_user_errors
from memkit.errors import MemkitError, naming
from memkit.fixtures.definition import Fixture, load_fixture, task_id
from memkit.memory.base import MemorySystem
from memkit.memory.systems import load_system
from memkit.models.chain import ChainMember
from memkit.models.chain_plan import plan_chains
from memkit.models.condition import CAPTURED_AS, Condition, owned, owner_of, role_of_capture
from memkit.models.plan import Slot, plan
from memkit.models.record import Role
from memkit.storage.study_folder import open_study
from memkit.userfiles import match_paths, read_text, read_toml, suggest


@aliases(default="default_condition", contexts="conditions", shelf="catalog")
@dataclass(frozen=True)
class Protocol:
    path: Path  # the paths in the protocol are relative to this file
    text: str
    settings: ProtocolTable
    agent: Agent
    fixtures: list[Fixture]
    default_condition: Condition  # of the controls
    conditions: dict[str, Condition]
    catalog: RecordCatalog
    installed: tree.Tree  # skills and plug-ins for the agent
    frozen_copy: Path | None = None  # the study's own copy, if that is what was read
    frozen_texts: Mapping[str, str] = field(default_factory=dict)
    # Of the texts and corpora as they were read, since their files may be edited before a study begins.
    text_hashes: Mapping[str, str] = field(default_factory=dict)
    capture_skill: str | None = None  # a study's own copy of memkit's text, for captures with memkit's store
    screening: bool = False  # it has been cut down to its baseline, to screen its tasks

    @property
    def name(self) -> str:
        return self.settings.name or self.path.stem

    @cached_property
    def folder(self) -> Path:
        return self.path.absolute().parent.resolve()

    @property
    def skill(self) -> str:
        return self.default_condition.skill

    @property
    def memory_systems(self) -> list[MemorySystem]:
        systems = [one.memory for one in (self.default_condition, *self.conditions.values())]
        return [one for place, one in enumerate(systems) if one not in systems[:place]]

    def first_with_memory_of(self, condition: Condition) -> str:
        """The first condition that has the same memory system and skill text."""
        return next((name for name, one in self.conditions.items() if one.has_memory_of(condition)), "")

    def label_of(self, condition: Condition) -> str:
        """Its memory system's name in a report. The second of two with one name gets its condition's too."""

        def plain(one: Condition) -> str:
            return str(one.memory.label or one.memory.kind)

        first = next((one for one in self.conditions.values() if plain(one) == plain(condition)), condition)
        owner = not first.has_memory_of(condition) and self.first_with_memory_of(condition)
        return f"{plain(condition)} ({owner})" if owner else plain(condition)

    def capture_owner(self, name: str) -> str:
        """Empty for the conditions that share captures in memkit's own format."""
        condition = self.conditions[name]
        return self.first_with_memory_of(condition) if condition.memory.has_entries else ""

    @property
    def uses_gateway(self) -> bool:
        if self.settings.network != "model" or self.agent.started_by_hand:
            return False
        return bool(not self.agent.is_scripted or self.agent.model_endpoint() or self.settings.allow_hosts)

    @property
    def gateway_endpoint(self) -> ModelEndpoint | None:
        """Where the gateway sends the agent's model calls. None if it sends none."""
        return self.agent.model_endpoint() if self.uses_gateway else None

    @property
    def fixture_images(self) -> list[str | None]:
        """Of its fixtures, and of those that give a placebo. None for each that has no image of its own."""
        return [one.settings.image for one in (*self.fixtures, *self.catalog.fixtures.values())]

    def conditions_for(self, fixture: Fixture) -> list[str]:
        """Those of the protocol's conditions for which the fixture has a record."""
        return [name for name, table in self.settings.chosen.items() if can_run(fixture, table)]

    def slots(self) -> list[Slot]:
        """The planned task runs, in order."""
        return [slot for slot in self.sessions() if slot.kind == "task"]

    def sessions(self) -> list[Slot]:
        """The task runs, with any practice runs."""
        conditions = {fixture.task: self.conditions_for(fixture) for fixture in self.fixtures}
        if not self.chains:
            return plan(conditions, self.settings.repetitions)
        records = {name: table.records for name, table in self.settings.chosen.items()}
        return plan_chains(self.chains, conditions, records, self.settings.repetitions)

    @cached_property
    def chains(self) -> dict[str, ChainMember]:
        """By task. It is empty unless memory accumulates."""
        return chain_members(self.fixtures) if self.settings.records == "accumulated" else {}

    def accumulates(self, name: str) -> bool:
        """Whether the agent fills the store of this condition, and hands it on."""
        return bool(self.chains and name in self.conditions and self.conditions[name].table.roles)


def capture_slots(protocol: Protocol) -> list[Slot]:
    """One for each record that some condition needs. A system with entries has captures of its own."""
    if protocol.settings.records != "captured":
        return []
    return [
        Slot(fixture.task, owned(CAPTURED_AS[role], owner), 1, 1, "capture")
        for fixture in protocol.fixtures
        for role in fixture.problems
        for owner in dict.fromkeys(
            map(protocol.capture_owner, _conditions_with(protocol, fixture.task, role))
        )
    ]


def shared_captures(protocol: Protocol) -> list[Slot]:
    return [slot for slot in capture_slots(protocol) if not owner_of(slot.condition)]


def condition_of(protocol: Protocol, kind: str, task: str, name: str) -> Condition:
    """The condition of a run of any kind."""
    default = protocol.default_condition
    if owner := owner_of(name):
        return Condition(protocol.conditions[owner].memory, protocol.conditions[owner].skill)
    if kind != "capture":
        return default if kind == "control" else protocol.conditions[name]
    users = (protocol.conditions[one] for one in _conditions_with(protocol, task, role_of_capture(name)))
    reader = next((one.memory for one in users if not one.memory.writable), None)
    if default.memory.writable and not default.memory.has_entries:
        return Condition(default.memory, default.skill, reader=reader)
    # The agent cannot write to the protocol's system, so it captures with memkit's own.
    own = load_system({}, protocol.path, "memory")
    reader = reader or (None if default.memory.has_entries else default.memory)
    return Condition(own, protocol.capture_skill or own.default_skill(), reader=reader)


def _conditions_with(protocol: Protocol, task: str, role: Role) -> list[str]:
    names = protocol.conditions_for(protocol.catalog.fixtures[task])
    return [
        name for name in names if role in protocol.catalog.own_roles(task, protocol.conditions[name].table)
    ]


def as_protocol(protocol: str | Path | Protocol) -> Protocol:
    return protocol if isinstance(protocol, Protocol) else load_protocol(protocol)


@explaining_user_errors()
def load_protocol(path: str | Path) -> Protocol:
    """Reads and validates a protocol and its fixtures. Nothing is run.

    `path` may also be memkit:NAME for a shipped protocol, or the protocol.toml of a study.
    """
    file = shipped_protocol(str(path).removeprefix(SHIPPED)) if str(path).startswith(SHIPPED) else Path(path)
    if not file.exists() and file.parent.name == "protocols" and file.stem in shipped_protocols():
        raise MemkitError(
            f"{file} does not exist. For the protocol that ships with memkit, name {SHIPPED}{file.stem}."
        )
    if is_frozen_copy(file):
        study = open_study(file.parent)
        loader, frozen_copy = read_frozen_copy(study), file
        folders = fixture_folders(loader.path, loader.settings.fixtures, only=study.manifest.tasks)
    else:
        loader, frozen_copy = ConditionLoader(file, read_toml(file, ProtocolTable)), None
        folders = fixture_folders(file, loader.settings.fixtures)
    path, settings = loader.path, loader.settings
    agent, default = load_agent(settings.agent, path).for_sandbox(loader.sandbox), loader.default()
    conditions = {name: loader.condition(name, default) for name in settings.conditions}
    fixtures = [load_fixture(folder) for folder in folders]
    with naming(path):
        installed = agent.installed_files(path.absolute().parent)
        catalog = build_catalog(path, fixtures, settings.chosen, settings.corpora, settings.filler)
        if settings.records == "accumulated":
            refuse_unchainable(chain_members(fixtures), settings.chosen, catalog)
    parts = agent, fixtures, default, conditions, catalog, installed
    return Protocol(
        path, read_text(file), settings, *parts, frozen_copy, loader.frozen_texts, loader.hashes()
    )


def shipped_protocols() -> dict[str, Path]:
    return {file.stem: file for file in sorted(BUNDLE.glob("protocols/*.toml"))}


def shipped_protocol(name: str) -> Path:
    shipped, name = shipped_protocols(), name.strip().lower().removesuffix(".toml")
    if name not in shipped:
        raise MemkitError(f"memkit ships no protocol called '{name}'; {suggest(name, shipped)}")
    return shipped[name]


def fixture_folders(path: Path, patterns: list[str], only: Collection[str] = ()) -> list[Path]:
    """With `only`, a fixture that a glob has come to match since is left out."""
    folders: dict[str, Path] = {}
    for pattern in patterns:
        shipped = pattern.startswith(SHIPPED)
        found = match_paths(BUNDLE / "fixtures" if shipped else path.parent, pattern.removeprefix(SHIPPED))
        matches = [_tidy(match) for match in found if match.is_dir() and match.name not in tree.IGNORED]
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
    return [folder for name, folder in folders.items() if not only or name in only]


def _tidy(path: Path) -> Path:
    """The path without its `..` steps, where that names the same folder."""
    tidy = Path(os.path.normpath(path))
    return tidy if tidy.resolve() == path.resolve() else path
