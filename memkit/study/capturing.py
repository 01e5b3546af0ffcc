"""Takes the records that the agent under test has written, and freezes them."""

from collections.abc import Sequence

from memkit import tree
from memkit.config.protocol import condition_of
from memkit.models.condition import owner_of, role_of_capture
from memkit.models.plan import Slot
from memkit.models.record import Record
from memkit.models.run import Run
from memkit.session.settings import StudySettings
from memkit.storage.run_folder import RunFolder
from memkit.study.dispatch import Dispatcher


def waiting_tasks(captures: Sequence[Slot], runs: Sequence[Run]) -> set[str]:
    """Those with a capture that is not graded."""
    graded = _graded_captures(runs)
    return {slot.task for slot in captures if (slot.task, slot.condition) not in graded}


def use_captured_records(dispatcher: Dispatcher) -> None:
    """From here on, each proved task's own records are those that its captures left, even if none."""
    study, settings = dispatcher.study, dispatcher.settings
    frozen = study.captured_records()
    owners = set(map(settings.protocol.capture_owner, settings.protocol.conditions))
    captured = {(name, owner): list[Record]() for name in settings.tasks for owner in owners}
    for run in _graded_captures(dispatcher.table.all()).values():
        if run.task in settings.tasks:
            if run.run_id not in frozen:
                frozen[run.run_id] = _records_left(run, study.folder(run), settings)
                study.freeze_records(run.run_id, frozen[run.run_id])
            captured[run.task, owner_of(run.condition)] += frozen[run.run_id]
    dispatcher.specs.captured = captured


def _graded_captures(runs: Sequence[Run]) -> dict[tuple[str, str], Run]:
    own = (run for run in runs if run.kind == "capture" and run.source != "import")
    return {(run.task, run.condition): run for run in own if run.graded}


def _records_left(run: Run, folder: RunFolder, settings: StudySettings) -> list[Record]:
    task, role = settings.tasks[run.task], role_of_capture(run.condition)
    memory = condition_of(settings.protocol, run.kind, run.task, run.condition).memory
    records = memory.captured_records(folder.store(), folder.call_log(), role, task.project)
    # The hash status alone would also count a file that the capturing agent itself made or changed.
    changed_since = set(tree.compare(task.repairs[role].after, task.project).paths)
    elsewhere = role == "stale" and settings.protocol.catalog.fixtures[run.task].changed_elsewhere
    return [
        one.model_copy(
            update={"files_moved_on": bool(changed_since & set(one.files)), "changed_elsewhere": elsewhere}
        )
        for one in records
    ]
