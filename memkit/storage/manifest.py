"""study.json: what a study froze."""

import json
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, cast

from pydantic import BaseModel, Field

from memkit import tree
from memkit.models.chain import ChainMember
from memkit.models.chain_plan import plan_chains
from memkit.models.condition import BUILT_IN, CONTROL, FrozenCondition
from memkit.models.deciding import DEFAULT_MARGIN, DecideOn, Look, StopReason
from memkit.models.plan import Slot, plan

FORMAT = 1
SCREENING = "screening"  # starts the fingerprint of a screening run, and is a key of its settings


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds")


def skill_version_of(text: str) -> str:
    return f"sha256:{tree.sha256(text.encode())[:12]}"


class FrozenTask(BaseModel, frozen=True):
    title: str
    split: str
    conditions: list[str]  # those of the protocol for which the fixture has a record
    files: dict[str, str]  # a hash for each
    knowledge: str | None = None
    series: str | None = None


class FrozenControl(BaseModel, frozen=True):
    title: str
    variants: list[str]
    repetitions: int
    counts_only_with: str | None
    has_unrelated: bool  # some record is there to be left alone, so false matches are counted
    fingerprint: str
    # By the condition under which its runs are listed. An older study has only the protocol's own system.
    systems: dict[str, str] = Field(default_factory=dict)  # the label of each memory system
    not_applicable: dict[str, str] = Field(default_factory=dict)  # why it is not run with that system

    @property
    def planned(self) -> int:
        return len(self.variants) * self.repetitions * ((len(self.systems) or 1) - len(self.not_applicable))


class Raise(BaseModel, frozen=True):
    """The repetitions were raised."""

    at: str
    previous: int
    repetitions: int
    attempts_before: int


class Correction(BaseModel, frozen=True):
    """A task's check was corrected after runs had been scored."""

    at: str
    task: str
    changed: int  # runs that passed before and fail now, or the other way round


class Upgrade(BaseModel, frozen=True):
    """The study was resumed with a memkit whose own code or behaviour differs."""

    at: str
    first_sequence: int  # of the runs made since
    earlier_code: dict[str, str]  # for each part whose code differs, the version that it had
    changes: dict[str, list[str]]  # each change of behaviour, with the kinds of run that it affects


class ImportDesign(BaseModel, frozen=True):
    """Which of the imported conditions are compared first."""

    baseline: str = "no-memory"
    primary: str = "with-memory"


class Manifest(BaseModel, frozen=True):
    memkit_study: int  # the format's version
    name: str
    created_at: str
    protocol_path: str  # relative to the study, as it lay at the last run
    settings: dict[str, Any]  # the protocol's values, with defaults filled in
    conditions: list[str]
    repetitions: int
    raises: list[Raise] = Field(default_factory=list)
    calibration: bool
    sandbox: str
    agent_version: str
    skill_sha256: str
    helper_sha256: str
    tasks: dict[str, FrozenTask]
    controls: dict[str, FrozenControl] = Field(default_factory=dict)  # each from its first run on
    installed_sha256: str | None = None  # of the agent's skills and plug-ins
    frozen_conditions: dict[str, FrozenCondition] = Field(default_factory=dict)
    context_files: dict[str, str] = Field(
        default_factory=dict
    )  # hashes of the ballast, preambles and corpora
    placebos: dict[str, str] = Field(default_factory=dict)  # by task: the record's id and hash
    imports: ImportDesign | None = None
    corrections: list[Correction] = Field(default_factory=list)
    first_fingerprint: str | None = None  # it outlasts a correction or an upgrade
    isolated: bool | None = None  # None: an older study, in which the sandbox's name tells
    behaviour: int = 0  # how many of memkit's changes of behaviour its latest runs were made with
    upgrades: list[Upgrade] = Field(default_factory=list)
    unfrozen_settings: dict[str, Any] = Field(default_factory=dict)  # as they were at the last run
    follows_frozen_copy: bool = False  # it was last resumed from its own protocol.toml
    # What runs of the kinds "control" and "capture" are given, which need not be any of the conditions.
    other_conditions: dict[str, FrozenCondition] = Field(default_factory=dict)
    # Hashes of the user's classes and programs, by owner and part. None: an older study, until it resumes.
    code: dict[str, dict[str, str]] | None = None
    images: dict[str, str] = Field(default_factory=dict)  # the digest of each, by name
    edits_during_runs: list[str] = Field(default_factory=list)  # of that code; undoing one does not clear it
    # For each condition whose system captures for itself: the condition that those captures are named after.
    capture_owners: dict[str, str] = Field(default_factory=dict)
    screening: bool = False  # its runs choose tasks, and never count towards a verdict
    chains: dict[str, ChainMember] = Field(default_factory=dict)  # by task, if memory accumulates
    looks: list[Look] = Field(default_factory=list)  # one for each round so far, if it may stop early

    @property
    def margin(self) -> float:
        return float(self.settings.get("margin", DEFAULT_MARGIN))

    @property
    def decide_on(self) -> DecideOn:
        return cast(DecideOn, self.settings.get("decide_on", "pass-rate"))

    @property
    def planned_looks(self) -> int:
        """0 for a fixed design."""
        return self.repetitions if self.settings.get("stopping") == "early" and not self.screening else 0

    @property
    def stops(self) -> dict[str, tuple[int, StopReason]]:
        """For each condition that was dropped: after which round, and why."""
        return {name: (look.round, reason) for look in self.looks for name, reason in look.stopped.items()}

    def rounds_of(self, condition: str) -> int:
        """How many it is to have. The baseline runs for as long as any other condition."""
        stops, names = self.stops, self.conditions[1:] if condition in self.conditions[:1] else [condition]
        return max(
            (stops[one][0] if one in stops else self.repetitions for one in names), default=self.repetitions
        )

    @property
    def was_isolated(self) -> bool:
        return self.sandbox != "none" if self.isolated is None else self.isolated

    @property
    def imports_only(self) -> bool:
        return not self.protocol_path

    @property
    def agent(self) -> str:
        table = self.settings["agent"]
        return str((table["kind"] == "manual" and table.get("name")) or table["kind"])

    @cached_property
    def fingerprint(self) -> str:
        """Equal for two studies only if their runs are of the same thing."""
        if self.first_fingerprint:
            return self.first_fingerprint
        frozen = {"tasks", "sandbox", "agent_version", "skill_sha256", "helper_sha256", "installed_sha256"}
        later = ("frozen_conditions", "context_files", "placebos", "behaviour", "other_conditions", "code")
        frozen |= {key for key in (*later, "images") if getattr(self, key)}
        settings = {key: value for key, value in self.settings.items() if key != "name"}
        # Stored studies lack these keys, and the hash of fixture.toml covers them.
        values = self.model_dump(include=frozen, exclude={"tasks": {"__all__": {"knowledge", "series"}}})
        digest = tree.sha256(json.dumps([values, settings], sort_keys=True).encode())[:12]
        return f"{SCREENING}-{digest}" if self.screening else digest

    def fingerprint_of(self, kind: str) -> str:
        """For a new run. It tells runs made after a change of behaviour from those made before."""
        changes = sum(kind in kinds for upgrade in self.upgrades for kinds in upgrade.changes.values())
        return f"{self.fingerprint}~{changes}" if changes else self.fingerprint

    @property
    def described(self) -> dict[str, FrozenCondition]:
        """An older study has only the standard conditions, and did not describe them."""
        standard = {name: BUILT_IN[name] for name in self.conditions if not self.frozen_conditions}
        return self.frozen_conditions or {
            name: FrozenCondition(records=table.records, role=next(iter(table.roles), None))
            for name, table in standard.items()
        }

    def systems_of(self, control: FrozenControl) -> dict[str, str]:
        return control.systems or {CONTROL: self.settings.get("memory", {}).get("kind", "solutions")}

    def slots(self) -> list[Slot]:
        return [slot for slot in self.sessions() if slot.kind == "task"]

    def sessions(self) -> list[Slot]:
        """The task runs, with any practice runs, and without those that a planned stop has saved."""
        conditions = {name: task.conditions for name, task in self.tasks.items()}
        if self.chains:
            records = {name: one.records for name, one in self.described.items()}
            slots = plan_chains(self.chains, conditions, records, self.repetitions)
        else:
            slots = plan(conditions, self.repetitions)
        rounds = {name: self.rounds_of(name) for name in self.conditions}
        return [slot for slot in slots if slot.repetition <= rounds[slot.condition]]

    @property
    def skill_version(self) -> str:
        """Of the protocol's own [memory]."""
        return f"sha256:{self.skill_sha256[:12]}"

    @property
    def skill_versions(self) -> list[str]:
        """Of the texts that the conditions use. A study from before they were described had one for all."""
        used = (one.skill or skill_version_of("") for one in self.frozen_conditions.values())
        return list(dict.fromkeys(used)) or [self.skill_version]


def imports_only(name: str) -> Manifest:
    """For a study that has no protocol yet."""
    blank = dict.fromkeys(("protocol_path", "sandbox", "agent_version", "skill_sha256", "helper_sha256"), "")
    rest = {"settings": {"agent": {"kind": "import"}}, "conditions": [], "repetitions": 0, "tasks": {}}
    return Manifest.model_validate(
        {"memkit_study": FORMAT, "name": name, "created_at": now(), "calibration": False, **blank, **rest}
    )
