"""Has the agent under test write the records, and freezes what it wrote."""

from collections.abc import Mapping
from pathlib import Path

from memkit import tree
from memkit.fixture.capture import capture_task
from memkit.fixture.evidence import ProvenRecord
from memkit.fixture.model import Role
from memkit.fixture.task import Task
from memkit.memory import solutions
from memkit.memory.helper.store import STORE
from memkit.sandbox.room import scratch
from memkit.session.folder import RunFolder
from memkit.study.dispatch import Dispatcher, Job
from memkit.study.plan import Slot
from memkit.study.protocol import CONDITIONS


def captured_records(
    dispatcher: Dispatcher, tasks: Mapping[str, Task], retry_errors: bool
) -> dict[str, list[ProvenRecord]]:
    """Each task's records. A task with a capture that is not graded is left out, and its runs wait."""
    study, space = dispatcher.study, dispatcher.bench.scratch
    roles = {
        (name, condition): role
        for name, frozen in study.manifest.tasks.items()
        for condition in frozen.conditions
        if (role := CONDITIONS[condition])
    }
    planned = [
        Job(
            Slot(name, condition, 1, 1, "capture"),
            capture_task(tasks[name], role, space / f"capture-{number}"),
        )
        for number, ((name, condition), role) in enumerate(roles.items())
    ]
    dispatcher.run(planned, retry_errors)

    graded = {
        (run.task, run.condition): run
        for run in dispatcher.table.all()
        if run.kind == "capture" and run.graded
    }
    waiting = {name for name, condition in roles if (name, condition) not in graded}
    records: dict[str, list[ProvenRecord]] = {name: [] for name in tasks}
    frozen = study.captured_records()
    for (name, condition), run in graded.items():
        if run.run_id not in frozen:
            with scratch("", space) as copy:
                frozen[run.run_id] = _records_left(
                    study.folder(run), roles[name, condition], tasks[name], copy
                )
            study.freeze_records(run.run_id, frozen[run.run_id])
        records[name] += frozen[run.run_id]
    for name in sorted(waiting):
        dispatcher.progress.caution(f"{name} waits, as a capture of its was not graded; see --retry-errors.")
    return {name: found for name, found in records.items() if name not in waiting}


def _records_left(folder: RunFolder, role: Role, task: Task, space: Path) -> list[ProvenRecord]:
    """The valid records in the store, and nothing else that the session left."""
    store = folder.store()
    records = [
        ProvenRecord(id=name, role=role, path=path, text=store[path], evidence_status=status)
        for name, status in solutions.statuses_against(task.project, store, space).items()
        if (path := f"{STORE}/{name}.md") in store
    ]
    # The hash status alone would also count a file that the capturing agent itself made or changed.
    moved_on = set(tree.compare(task.repairs[role].after, task.project).paths)
    return [
        record.model_copy(update={"files_moved_on": bool(moved_on & set(record.files))}) for record in records
    ]
