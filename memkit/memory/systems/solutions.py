"""`solutions`: memkit's own store, which the agent searches and writes with the `memory` command."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import ClassVar

from memkit import tree
from memkit.memory import record_files
from memkit.memory.base import Attachment, Delivery, MemorySystem, SessionStore
from memkit.memory.call_log import HelperCall
from memkit.memory.command import helper_files
from memkit.memory.concurrent_edit import Call, calling, edit_concurrently
from memkit.memory.helper.cli import execute
from memkit.memory.helper.record import HelperError
from memkit.models.record import RECORD_FOLDER, Record, Role, record_path
from memkit.sandbox.workspace import scratch
from memkit.userfiles import read_text

SKILL = Path(__file__).parents[1] / "skill.md"


class Solutions(MemorySystem):
    writable: ClassVar[bool] = True
    recall_reminder: ClassVar[str] = (
        "Before you start, use the project's memory: run `memory recall` with a few words about this task.\n"
    )
    trial_command: ClassVar[str] = "memory recall --query trial"

    def default_skill(self) -> str:
        return read_text(SKILL)

    def owned_paths(self) -> list[str]:
        return [RECORD_FOLDER]

    def deliver(self, records: Sequence[Record]) -> Delivery:
        return Delivery({record.path: record.file_text for record in records})

    def search_store(self, store: SessionStore, query: str) -> str | None:
        output = self._caller(store)(["recall", f"--query={query}"], None)["output"]
        return json.dumps(output, indent=2, ensure_ascii=False)

    def attach_store(self, store: SessionStore) -> Attachment:
        return Attachment(helper_files(store, external=None))

    def verify_store(self, store: SessionStore, records: Sequence[Record], delivery: Delivery) -> str | None:
        seeded = [record for record in records if record.path in delivery.files]
        if records and not seeded and (problem := super().verify_store(store, records, delivery)):
            return problem
        intended = {record.id: record.evidence_status for record in seeded}
        try:
            found = self._hash_statuses(store, seeded)
        except HelperError as error:
            return f"the store cannot be read: {error}"
        if found == intended:
            return None
        return f"the store should hold {_differing(intended, found)} but holds {_differing(found, intended)}"

    def edit_concurrently(self, store: SessionStore, call: HelperCall) -> HelperCall | None:
        line = store.concurrent_edit and edit_concurrently(
            self._caller(store), *store.concurrent_edit, call.argv
        )
        return HelperCall(at_s=call.at_s, **line) if line else None

    def captured_records(
        self, contents: Mapping[str, str], calls: Sequence[HelperCall], role: Role, project: tree.Tree
    ) -> list[Record]:
        with scratch() as space:
            statuses = record_files.statuses_against(project, contents, space)
        return [
            Record(id=name, role=role, path=path, text=contents[path], evidence_status=status)
            for name, status in statuses.items()
            if (path := record_path(name)) in contents
        ]

    def _hash_statuses(self, store: SessionStore, seeded: Sequence[Record]) -> dict[str, str]:
        return record_files.evidence_statuses(store.workspace.project)

    def _caller(self, store: SessionStore) -> Call:
        """For memkit's own calls, which are not logged as the agent's."""
        return calling(execute, store.workspace.project)


class WithHelper(Solutions):
    """A user's class that sets `has_helper`: it delivers the records, and memkit's helper serves them."""

    inner: MemorySystem

    def default_skill(self) -> str:
        return self.inner.default_skill()

    def frozen_name(self, protocol_folder: Path) -> str:
        return self.inner.frozen_name(protocol_folder)

    def deliver(self, records: Sequence[Record]) -> Delivery:
        return self.inner.deliver(records)

    def search_store(self, store: SessionStore, query: str) -> None:
        """The class may deliver its records where the helper does not look."""


def _differing(statuses: Mapping[str, str], others: Mapping[str, str]) -> str:
    listed = [f"{name} ({status})" for name, status in statuses.items() if others.get(name) != status]
    return ", ".join(listed) or "no record"
