"""Starts the runs that a study lacks, a few at a time, and commits each as it ends."""

import sqlite3
import time
from collections import deque
from collections.abc import Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass
from itertools import count

from memkit.errors import MemkitError
from memkit.executors.base import Executor
from memkit.models.plan import Slot
from memkit.models.progress import Progress
from memkit.models.run import Run
from memkit.models.run_spec import RunSpec
from memkit.scoring.score import pending_run, score
from memkit.session.settings import StudySettings
from memkit.storage.database import RunTable
from memkit.storage.run_folder import RunFolder
from memkit.storage.study_folder import RUNS, Study
from memkit.study import recovery
from memkit.study.budget import Budget
from memkit.study.run_queue import RunQueue, next_attempts
from memkit.study.run_specs import SpecBuilder

TICK_S = 0.2  # between commits, and between looks for a worker that has joined


@dataclass(frozen=True)
class Dispatcher:
    """Each run has a thread. Only the calling thread writes to the database."""

    study: Study
    table: RunTable
    settings: StudySettings
    specs: SpecBuilder
    executor: Executor
    progress: Progress
    jobs: int

    def run(self, planned: Sequence[Slot], retry_errors: bool) -> None:
        """Does those of the planned runs that are still to do."""
        for slot in planned:  # a record that cannot be seeded should stop the study before money is spent
            self.specs.records_for(slot)
        attempts = next_attempts(planned, self.table.each(), retry_errors)
        self.progress.planned(len(attempts), len(planned) - len(attempts))
        queue = RunQueue(deque(attempts.items()), self._budget())
        try:
            with ThreadPoolExecutor(self.jobs) as pool:
                try:
                    self._drain(queue, pool)
                except BaseException:
                    self.settings.sandbox.stop.set()
                    raise
        except BaseException:
            # If the disk is full this fails too, and the next command does it.
            with suppress(MemkitError, OSError, sqlite3.Error):
                recovery.recover_runs(self.study.path, self.table)
            raise
        queue.raise_if_unfinished(self.study.path)

    def folder_for(self, spec: RunSpec) -> RunFolder:
        return RunFolder(self.study.path / RUNS / spec.identity.run_id, self.settings.redactor)

    def _budget(self) -> Budget:
        budget = Budget(self.settings.protocol.settings.max_cost_usd)
        if budget.limit_usd:
            for run in self.table.each():
                budget.add(run)
        return budget

    def _drain(self, queue: RunQueue, pool: ThreadPoolExecutor) -> None:
        running: dict[Future[Run], Slot] = {}
        unsaved: dict[str, Run] = {}
        sequence, next_commit = count(self.table.next_sequence()), 0.0
        while True:
            capacity = self.executor.capacity(self.jobs) if running or queue.has_next else 0
            while queue.has_next and len(running) < capacity:
                slot, attempt = queue.waiting.popleft()
                spec = self.specs.build(slot, attempt, next(sequence))
                folder = self.folder_for(spec)
                folder.create(spec)
                unsaved[spec.identity.run_id] = pending_run(spec, folder)
                running[pool.submit(self._perform, spec, folder)] = slot
            over = not running and not queue.has_next
            # Runs that end close together share a commit. Until then their folders hold all of them.
            if unsaved and (over or time.monotonic() >= next_commit):
                self.table.save(*unsaved.values())
                for run in unsaved.values():
                    if run.status != "pending":
                        self.progress.finished(run)
                unsaved, next_commit = {}, time.monotonic() + TICK_S
            if over:
                return
            if not running:
                time.sleep(TICK_S)
            for future in wait(running, TICK_S, FIRST_COMPLETED).done:
                run = unsaved[future.result().run_id] = future.result()
                queue.record(running.pop(future), run)

    def _perform(self, spec: RunSpec, folder: RunFolder) -> Run:
        self.executor.perform(spec, folder)
        return score(folder)
