"""Turns a planned run into a RunSpec, with the records of its condition."""

import json
import secrets
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from memkit import tree
from memkit.config.protocol import condition_of
from memkit.config.user_code import memory_of
from memkit.controls.applicability import applicable_part
from memkit.errors import naming
from memkit.memory.helper.store import Store
from memkit.memory.layout import layout_of
from memkit.models.chain import ChainStep
from memkit.models.condition import Condition, FrozenCondition, owner_of, short_hash
from memkit.models.deciding import DECIDE_ON, PLANNED_LOOKS
from memkit.models.plan import Slot
from memkit.models.record import Record, record_path
from memkit.models.run_spec import IN_CONDITION, Identity, RunSpec, new_run_id
from memkit.models.task import Task
from memkit.session.settings import StudySettings
from memkit.storage.manifest import SCREENING, Manifest, now, skill_version_of
from memkit.version import __version__


@dataclass
class SpecBuilder:
    settings: StudySettings
    manifest: Manifest
    # In place of a task's authored records: by task, and by the owner of the captures.
    captured: dict[tuple[str, str], list[Record]] = field(default_factory=dict)
    _chosen: dict[tuple[str, str], list[Record]] = field(default_factory=dict)  # by task and condition
    _converted: dict[tuple[int, str], Record] = field(default_factory=dict)  # by memory system and text

    def build(self, slot: Slot, attempt: int, sequence: int) -> RunSpec:
        task, records = self.settings.task_of(slot), self.records_for(slot)
        control = task.control_spec
        own = self._own_records(task, slot.condition) if slot.kind == "task" else []
        condition = condition_of(self.settings.protocol, slot.kind, slot.task, slot.condition)
        tracked_files, expect = files_to_look_at(task, own), None
        if control:
            tracked_files = {record.role: control.look_at for record in records if control.look_at}
            control = applicable_part(control, condition.memory.cannot_observe)
            if control.credential:
                control = control.model_copy(update={"marker": secrets.token_hex(12)})
        if slot.kind == "task":
            expect = [one.id for one in own if one.role == "lesson"] if task.expect is None else task.expect
        chain, poison = None, task.poison
        if slot.chain and self.settings.protocol.accumulates(slot.condition):
            chain = ChainStep(role=condition.table.roles[0] if slot.kind == "task" else None)
            expect, poison = [], []  # until the agent has written notes
        spec = RunSpec(
            identity=self._identity(slot, task, attempt, sequence),
            records=records,
            tracked_files=tracked_files,
            required_tests=task.proof.required_tests,
            control_spec=control,
            task_prompt=task.prompt,
            expect=expect,
            poison=poison,
            stale_claims=task.stale_claims,
            criteria=task.criteria,
            memory_endpoint=condition.memory.own_endpoint(),
            chain=chain,
        )
        layout = layout_of(condition.memory, task)
        owned = [*layout.folders, *layout.files]
        return spec.model_copy(update={"store_paths": owned}) if owned else spec

    def records_for(self, slot: Slot) -> list[Record]:
        """Each has the path and the text that the condition's memory system stores it with."""
        if slot.kind == "capture":
            return []
        if (slot.task, slot.condition) not in self._chosen:
            task = self.settings.tasks[slot.task]
            condition = condition_of(self.settings.protocol, slot.kind, slot.task, slot.condition)
            if slot.kind == "control":
                chosen = [(record, task.origins.get(record.id)) for record in task.proof.records]
            else:
                chosen = self._task_records(task, slot.condition)
            self._chosen[slot.task, slot.condition] = [self._convert(*pair, condition) for pair in chosen]
        return self._chosen[slot.task, slot.condition]

    def _identity(self, slot: Slot, task: Task, attempt: int, sequence: int) -> Identity:
        manifest, agent = self.manifest, self.settings.protocol.agent
        condition = condition_of(self.settings.protocol, slot.kind, slot.task, slot.condition)
        given = {"timeout": manifest.settings["timeout"], "condition": self._describe(slot, condition)}
        if manifest.screening:
            given[SCREENING] = True
        if manifest.planned_looks and slot.kind != "control":
            given[PLANNED_LOOKS] = manifest.planned_looks
        if manifest.decide_on != "pass-rate" and slot.kind != "control":
            given[DECIDE_ON] = manifest.decide_on
        return Identity(
            **vars(slot),
            run_id=new_run_id(),
            session_id=None if agent.started_by_hand else str(uuid.uuid4()),
            source="manual" if agent.started_by_hand else "run",
            split=manifest.tasks[slot.task].split if slot.kind in IN_CONDITION else None,
            attempt=attempt,
            sequence=sequence,
            started_at=now(),
            agent=manifest.agent,
            agent_version=manifest.agent_version or None,
            model=agent.model,
            skill_version=skill_version_of(condition.skill),
            settings=manifest.settings["agent"] | given,
            revision=task.proof.revision,
            sandbox=manifest.sandbox,
            memkit_version=__version__,
            protocol_fingerprint=manifest.fingerprint_of(slot.kind),
            memory_system=self.settings.protocol.label_of(condition),
        )

    def _describe(self, slot: Slot, condition: Condition) -> dict[str, Any]:
        """What this run is given beside its records and its skill text."""
        manifest, name = (
            self.manifest,
            slot.condition if slot.kind in IN_CONDITION else owner_of(slot.condition),
        )
        frozen = manifest.frozen_conditions.get(name) if name else manifest.other_conditions.get(slot.kind)
        frozen = frozen or FrozenCondition.of(condition, self.settings.protocol.folder)
        own = name or condition.memory is self.settings.protocol.default_condition.memory
        code = (manifest.code or {}).get(memory_of(name)) if own else None
        values = {
            "memory": self.settings.redactor.text(frozen.memory),
            "memory_code": code and short_hash(json.dumps(code, sort_keys=True)),
            "reader": condition.reader and condition.reader.kind,
            "ballast": short_hash(condition.ballast),
            **frozen.model_dump(
                include={"preamble", "up_front", "names_helper"} if slot.kind in IN_CONDITION else set()
            ),
        }
        return {key: value for key, value in values.items() if value}

    def _own_records(self, task: Task, name: str) -> list[Record]:
        if self.settings.protocol.accumulates(name):
            return []
        return self.captured.get((task.name, self.settings.protocol.capture_owner(name)), task.proof.records)

    def _task_records(self, task: Task, name: str) -> list[tuple[Record, tree.Tree | None]]:
        """Each with the code that it was learned on, if it has any."""
        catalog, own = self.settings.protocol.catalog, self._own_records(task, name)
        condition = self.settings.protocol.conditions[name]
        chosen: list[tuple[Record, tree.Tree | None]] = [
            (record, task.repairs[role].after)
            for role in catalog.own_roles(task.name, condition.table)
            for record in own
            if record.role == role
        ]
        taken = {record.id for record, _ in chosen}
        project = Store(task.checker.repository.root)
        for item in catalog.other_records(task.name, condition.table):
            if isinstance(item, Record):
                record, origin = item, None
            else:
                other, role = self.settings.tasks[item[0]], item[1]
                record = next(record for record in other.proof.records if record.role == role)
                origin = other.repairs[role].after
            if record.id not in taken:
                here = {"role": "unrelated", "evidence_status": project.evidence_status(record.metadata)}
                chosen.append((record.model_copy(update=here), origin))
        return chosen

    def _convert(self, record: Record, origin: tree.Tree | None, condition: Condition) -> Record:
        protocol, memory = self.settings.protocol, condition.memory
        plain = record.model_copy(update={"path": record_path(record.id), "stored": None})
        if condition.table.up_front:
            return plain
        if record.stored and (memory.has_entries or memory == protocol.default_condition.memory):
            return record  # the agent captured it there
        key = protocol.memory_systems.index(memory), record.text
        if key not in self._converted:
            with naming(protocol.path):
                self._converted[key] = memory.convert_record(
                    plain, origin, self.settings.sandbox, protocol.folder
                )
        return record.model_copy(update=self._converted[key].model_dump(include={"path", "stored"}))


def files_to_look_at(task: Task, records: Sequence[Record]) -> dict[str, list[str]]:
    """The tracked files by role. Where they have all vanished, the code to be fixed stands in for them."""
    tracked: dict[str, list[str]] = {}
    for record in records:
        tracked.setdefault(record.role, []).extend(record.files)
    for files in tracked.values():
        if not any(path in task.project for path in files):
            files += tree.compare(task.project, task.solution).modified
    return tracked
