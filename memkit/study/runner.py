"""Runs a protocol's tasks into a study, or resumes them."""

from functools import partial
from pathlib import Path

from memkit.config.protocol import Protocol, as_protocol
from memkit.errors import MemkitError
from memkit.fixtures.proof import commands_of, prove
from memkit.models.progress import Progress
from memkit.session.preflight import TaskSource, refuse_manual
from memkit.storage.study_folder import Study
from memkit.study.capturing import capture_job, capture_slots, captured_records
from memkit.study.opening import open_for_sessions
from memkit.study.run_specs import Provider


def run_study(
    protocol: str | Path | Protocol,
    out: str | Path,
    *,
    jobs: int | None = None,
    retry_errors: bool = False,
    progress: Progress | None = None,
    scheduler: str | None = None,
) -> Study:
    """Does the protocol's runs that the study at `out` still lacks, here or on a Dask cluster."""
    protocol = as_protocol(protocol)
    refuse_manual(protocol)
    opened = open_for_sessions(
        protocol, Path(out), task_material(protocol), jobs, progress or Progress(), scheduler=scheduler
    )
    with opened as (dispatcher, tasks):
        records = {name: task.proof.records for name, task in tasks.items()}
        if captures := capture_slots(protocol):
            space = dispatcher.bench.scratch
            dispatcher.run(
                [capture_job(protocol, slot, tasks[slot.task], space) for slot in captures], retry_errors
            )
            records = captured_records(dispatcher, captures, tasks)
        slots = [slot for slot in protocol.slots() if slot.task in records]
        provider = Provider(protocol, tasks, dispatcher.bench)
        dispatcher.run([provider.task_job(slot, records[slot.task]) for slot in slots], retry_errors)
        return dispatcher.study


def task_material(protocol: Protocol) -> list[TaskSource]:
    if not any(map(protocol.conditions_for, protocol.fixtures)):
        raise MemkitError(
            f"{protocol.path}: no fixture has a record for these 'conditions'; add another condition."
        )
    lenders = [one for name, one in protocol.catalog.fixtures.items() if name not in protocol.catalog.tasks]
    return [
        TaskSource(
            fixture.task,
            f"The fixture {fixture.folder}",
            [fixture.folder],
            commands_of(fixture),
            partial(prove, fixture),
        )
        for fixture in (*protocol.fixtures, *lenders)
    ]
