"""Has the agent under test write the records, and freezes what it wrote."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from memkit import tree
from memkit.config.protocol import Protocol
from memkit.fixtures.capture import capture_task
from memkit.memory import solutions
from memkit.memory.helper.store import STORE
from memkit.memory.systems.solutions import Solutions
from memkit.models.condition import FILED_UNDER, Condition, role_of_capture
from memkit.models.plan import Slot
from memkit.models.record import Record, Role
from memkit.models.run import Run
from memkit.models.task import Task
from memkit.sandbox.workspace import scratch
from memkit.storage.run_folder import RunFolder
from memkit.study.dispatch import Dispatcher
from memkit.study.run_queue import Job


def capture_slots(protocol: Protocol) -> list[Slot]:
    if protocol.settings.records != "captured":
        return []
    # One capture serves every condition that has that record, and is filed under the standard one.
    return [
        Slot(fixture.task, FILED_UNDER[role], 1, 1, "capture")
        for fixture in protocol.fixtures
        for role in fixture.problems
        if any(
            role in protocol.catalog.own_roles(fixture.task, protocol.contexts[name].table)
            for name in protocol.conditions_for(fixture)
        )
    ]


def capture_job(protocol: Protocol, slot: Slot, task: Task, space: Path) -> Job:
    asked = capture_task(
        task, role_of_capture(slot.condition), space / f"capture-{slot.task}-{slot.condition}"
    )
    # A system with no helper has no way to write, so its records are captured with ours.
    ours = Solutions(kind="solutions")
    return Job(
        slot,
        asked,
        context=None if protocol.default.memory.has_helper else Condition(ours, ours.default_skill()),
    )


def waiting_tasks(captures: Sequence[Slot], runs: Sequence[Run]) -> set[str]:
    """Those with a capture that is not graded."""
    graded = _graded(runs)
    return {slot.task for slot in captures if (slot.task, slot.condition) not in graded}


def captured_records(
    dispatcher: Dispatcher, captures: Sequence[Slot], tasks: Mapping[str, Task]
) -> dict[str, list[Record]]:
    """Each task's records. A task that is waiting is left out."""
    study, space, runs = dispatcher.study, dispatcher.bench.scratch, dispatcher.table.all()
    graded = {key: run for key, run in _graded(runs).items() if run.task in tasks}
    waiting = waiting_tasks(captures, runs)
    records: dict[str, list[Record]] = {name: [] for name in tasks}
    frozen = study.captured_records()
    for (name, condition), run in graded.items():
        if run.run_id not in frozen:
            with scratch("", space) as copy:
                frozen[run.run_id] = _records_left(
                    study.folder(run), role_of_capture(condition), tasks[name], copy
                )
            study.freeze_records(run.run_id, frozen[run.run_id])
        records[name] += frozen[run.run_id]
    for name in sorted(waiting):
        dispatcher.progress.caution(f"{name} waits, as a capture of its was not graded; see --retry-errors.")
    return {name: found for name, found in records.items() if name not in waiting}


def _graded(runs: Sequence[Run]) -> dict[tuple[str, str], Run]:
    own = (run for run in runs if run.kind == "capture" and run.source != "import")
    return {(run.task, run.condition): run for run in own if run.graded}


def _records_left(folder: RunFolder, role: Role, task: Task, space: Path) -> list[Record]:
    """The valid records in the store, and nothing else that the session left."""
    store = folder.store()
    by_digest = {tree.sha256(text.encode()): path for path, text in store.items()}
    foreign = {}  # another helper's files, by id: known from the tape
    for call in folder.call_log():
        output, name = call.output or {}, call.captured_id
        path = by_digest.get(str(output.get("digest")))
        if name and path and not store[path].startswith("---\nrecord: "):
            foreign[name] = {"path": path, "stored": store[path]}
            store[f"{STORE}/{Path(name).name}.md"] = solutions.as_ours(output.get("metadata"))
    records = [
        Record(id=name, role=role, path=path, text=store[path], evidence_status=status).model_copy(
            update=foreign.get(name)
        )
        for name, status in solutions.statuses_against(task.project, store, space).items()
        if (path := f"{STORE}/{name}.md") in store
    ]
    # The hash status alone would also count a file that the capturing agent itself made or changed.
    moved_on = set(tree.compare(task.repairs[role].after, task.project).paths)
    return [
        record.model_copy(update={"files_moved_on": bool(moved_on & set(record.files))}) for record in records
    ]
