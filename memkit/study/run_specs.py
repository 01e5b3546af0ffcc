"""Gives each planned run the records and texts of its condition."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from memkit import tree
from memkit.config.protocol import Protocol
from memkit.errors import naming
from memkit.memory.helper.store import STORE, Store
from memkit.memory.systems.helper import ExternalHelper, capture_through
from memkit.models.condition import Condition
from memkit.models.plan import Slot
from memkit.models.record import Record
from memkit.models.task import Task
from memkit.session.settings import Bench
from memkit.study.run_queue import Job


@dataclass
class Provider:
    protocol: Protocol
    tasks: Mapping[str, Task]
    bench: Bench
    _captured: dict[tuple[str, str], Record] = field(default_factory=dict)  # by helper and record
    _chosen: dict[tuple[str, str], list[Record]] = field(default_factory=dict)  # by task and condition

    def task_job(self, slot: Slot, own: Sequence[Record]) -> Job:
        """`own` are the task's records, authored or captured."""
        task, context = self.tasks[slot.task], self.protocol.contexts[slot.condition]
        if (slot.task, slot.condition) not in self._chosen:
            self._chosen[slot.task, slot.condition] = self._records(task, context, own)
        lesson = [record.id for record in own if record.role == "lesson"]
        expect = lesson if task.expect is None else task.expect
        return Job(
            slot,
            task,
            self._chosen[slot.task, slot.condition],
            _files_to_look_at(task, own),
            None,
            context,
            expect,
        )

    def as_stored(self, record: Record, origin: tree.Tree | None, context: Condition) -> Record:
        """With the path and the file that it has in this memory system."""
        if not isinstance(context.memory, ExternalHelper) or context.table.up_front:
            return record.model_copy(update={"path": f"{STORE}/{record.id}.md", "stored": None})
        if record.stored and context.memory == self.protocol.default.memory:  # the agent captured it so
            return record
        command = context.memory.helper_command(self.protocol.folder)
        key = repr(command), record.text
        if key not in self._captured:
            with naming(self.protocol.path):
                self._captured[key] = capture_through(
                    command, record, origin, self.bench.sandbox, self.bench.scratch
                )
        return record.model_copy(update=self._captured[key].model_dump(include={"path", "stored"}))

    def _records(self, task: Task, context: Condition, own: Sequence[Record]) -> list[Record]:
        catalog = self.protocol.catalog
        roles = catalog.own_roles(task.name, context.table)
        chosen: list[tuple[Record, tree.Tree | None]] = [
            (record, task.repairs[role].after) for role in roles for record in own if record.role == role
        ]
        project = Store(task.checker.repository.root)
        for item in catalog.borrowed(task.name, context.table):
            if isinstance(item, Record):
                record, origin = item, None
            else:
                lender = self.tasks[item[0]]
                record = next(record for record in lender.proof.records if record.role == item[1])
                origin = lender.repairs[item[1]].after
            if all(record.id != other.id for other, _ in chosen[: len(own)]):
                status = project.evidence_status(record.metadata)
                chosen.append(
                    (record.model_copy(update={"role": "unrelated", "evidence_status": status}), origin)
                )
        return [self.as_stored(record, origin, context) for record, origin in chosen]


def _files_to_look_at(task: Task, records: Sequence[Record]) -> dict[str, list[str]]:
    """The tracked files by role. Where they have all vanished, the code to be mended stands in for them."""
    tracked: dict[str, list[str]] = {}
    for record in records:
        tracked.setdefault(record.role, []).extend(record.files)
    for files in tracked.values():
        if not any(path in task.project for path in files):
            files += tree.compare(task.project, task.solution).modified
    return tracked
