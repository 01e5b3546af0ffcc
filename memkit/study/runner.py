"""Runs a protocol's tasks into a study, or resumes them."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from memkit import tree
from memkit.errors import MemkitError
from memkit.fixture.evidence import ProvenRecord
from memkit.fixture.proof import check_programs, prove
from memkit.fixture.task import Task
from memkit.study.capturing import captured_records
from memkit.study.dispatch import Job
from memkit.study.opening import open_for_sessions
from memkit.study.plan import plan
from memkit.study.preflight import Material
from memkit.study.progress import Progress
from memkit.study.protocol import CONDITIONS, Protocol, load_protocol
from memkit.study.store import Study


def run_study(
    protocol: str | Path | Protocol,
    out: str | Path,
    *,
    jobs: int = 1,
    retry_errors: bool = False,
    progress: Progress | None = None,
) -> Study:
    """Does the protocol's runs that the study at `out` still lacks."""
    protocol = protocol if isinstance(protocol, Protocol) else load_protocol(protocol)
    if not any(map(protocol.conditions_for, protocol.fixtures)):
        raise MemkitError(
            f"{protocol.path}: no fixture has a record for these 'conditions'; add another condition."
        )
    material = [
        Material(
            f"The fixture {fixture.folder}",
            [fixture.folder],
            check_programs(fixture),
            partial(prove, fixture),
        )
        for fixture in protocol.fixtures
    ]
    with open_for_sessions(protocol, Path(out), material, jobs, progress or Progress(), {}) as (
        dispatcher,
        tasks,
    ):
        records = {name: task.proof.records for name, task in tasks.items()}
        if protocol.settings.records == "captured":
            records = captured_records(dispatcher, tasks, retry_errors)
        planned = [
            Job(
                slot,
                tasks[slot.task],
                records=[
                    record for record in records[slot.task] if record.role == CONDITIONS[slot.condition]
                ],
                tracked_files=_files_to_look_at(tasks[slot.task], records[slot.task]),
            )
            for slot in plan(dispatcher.study.manifest)
            if slot.task in records
        ]
        dispatcher.run(planned, retry_errors)
        return dispatcher.study


def _files_to_look_at(task: Task, records: Sequence[ProvenRecord]) -> dict[str, list[str]]:
    """The tracked files by role. Where they have all vanished, the code to be mended stands in for them."""
    tracked: dict[str, list[str]] = {}
    for record in records:
        tracked.setdefault(record.role, []).extend(record.files)
    for files in tracked.values():
        if not any(path in task.project for path in files):
            files += tree.compare(task.project, task.solution).modified
    return tracked
