"""Starts the sessions that a study lacks, a few at a time, and commits each as it ends."""

import secrets
import uuid
from collections import deque
from collections.abc import Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass

from memkit import tree
from memkit.errors import MemkitError
from memkit.fixture.proof import ProvenRecord, Task
from memkit.measures.row import Run
from memkit.measures.score import score
from memkit.sandbox.redact import Redactor
from memkit.session.folder import Identity, RunFolder, Setup
from memkit.session.run import Bench, perform
from memkit.study import recovery, store
from memkit.study.database import RunTable
from memkit.study.manifest import now
from memkit.study.plan import Slot
from memkit.study.progress import Progress
from memkit.study.protocol import CONDITIONS
from memkit.study.store import Study
from memkit.version import __version__

ERRORS_IN_A_ROW = 3


@dataclass(frozen=True)
class Dispatcher:
    """Sessions run in worker threads. Only the calling thread writes to the database."""

    study: Study
    table: RunTable
    bench: Bench
    tasks: Mapping[str, Task]
    redactor: Redactor
    progress: Progress

    def run(self, to_do: Sequence[tuple[Slot, int]], last_sequence: int, jobs: int) -> None:
        waiting = deque(enumerate(to_do, last_sequence + 1))
        running: dict[Future[None], RunFolder] = {}
        errors: list[Run] = []
        try:
            with ThreadPoolExecutor(jobs) as pool:
                try:
                    while running or (waiting and len(errors) < ERRORS_IN_A_ROW):
                        while waiting and len(running) < jobs and len(errors) < ERRORS_IN_A_ROW:
                            sequence, (slot, attempt) = waiting.popleft()
                            setup = self._setup(slot, attempt, sequence)
                            folder = RunFolder(
                                self.study.path / store.RUNS / setup.identity.run_id, self.redactor
                            )
                            folder.create(setup)
                            self.table.save(score(folder))
                            running[
                                pool.submit(perform, self.bench, self.tasks[slot.task], setup, folder)
                            ] = folder
                        for future in wait(running, return_when=FIRST_COMPLETED).done:
                            future.result()
                            run = score(running.pop(future))
                            self.table.save(run)
                            self.progress.finished(run)
                            errors = [*errors, run] if run.status == "infra-error" else []
                finally:
                    self.bench.sandbox.stop.set()
        except KeyboardInterrupt:
            recovery.recover_runs(self.study.path, self.table)
            raise
        if len(errors) >= ERRORS_IN_A_ROW:
            raise MemkitError(
                f"Stopped after {len(errors)} infrastructure errors in a row. The last, in run "
                f"{errors[-1].run_id}: {errors[-1].reason}\n"
                "Mend that, then repeat the command with --retry-errors."
            )

    def _setup(self, slot: Slot, attempt: int, sequence: int) -> Setup:
        manifest, task = self.study.manifest, self.tasks[slot.task]
        identity = Identity(
            **vars(slot),
            # Random, so that it says nothing of the condition. The letter keeps it text in a spreadsheet.
            run_id="r" + secrets.token_hex(5),
            session_id=str(uuid.uuid4()),
            attempt=attempt,
            sequence=sequence,
            started_at=now(),
            agent=self.bench.agent.kind,
            agent_version=manifest.agent_version,
            model=self.bench.agent.model,
            skill_version=manifest.skill_version,
            settings={**manifest.settings["agent"], "timeout": manifest.settings["timeout"]},
            revision=task.proof.revision,
            sandbox=manifest.sandbox,
            memkit_version=__version__,
        )
        return Setup(
            identity=identity,
            records=[record for record in task.proof.records if record.role == CONDITIONS[slot.condition]],
            tracked_files={record.role: _files_to_look_at(task, record) for record in task.proof.records},
            required_tests=task.proof.required_tests,
        )


def _files_to_look_at(task: Task, record: ProvenRecord) -> list[str]:
    """The record's tracked files. If they have all vanished, the code to be mended stands in for them."""
    if any(path in task.project for path in record.files):
        return record.files
    return [*record.files, *tree.compare(task.project, task.solution).modified]
