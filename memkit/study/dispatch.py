"""Starts the runs that a study lacks, a few at a time, and commits each as it ends."""

import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count

from memkit.errors import MemkitError
from memkit.executors.base import Executor
from memkit.models.plan import Slot
from memkit.models.progress import Progress
from memkit.models.run import Run
from memkit.models.run_spec import RunSpec
from memkit.scoring.score import pending_run, score
from memkit.session.late_check import check_saved_work
from memkit.session.settings import StudySettings
from memkit.storage.database import RunTable
from memkit.storage.run_folder import RunFolder
from memkit.storage.saved_store import DamagedStore
from memkit.storage.study_folder import RUNS, Study
from memkit.study import recovery
from memkit.study.budget import Budget
from memkit.study.chain_specs import continued
from memkit.study.chains import Chains, describe_chain
from memkit.study.run_queue import RunQueue, next_attempts, unfinished_attempts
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

    def run(
        self, planned: Sequence[Slot], retry_errors: bool, ended: Callable[[Run], None] | None = None
    ) -> None:
        """Does those of the planned runs that are still to do. `ended` hears of each."""
        for slot in planned:  # a record that cannot be seeded should stop the study before money is spent
            self.specs.records_for(slot)
        with self._threads() as pool:
            unchecked = self._check_saved_work(planned, retry_errors, pool)
            attempts = next_attempts(
                [one for one in planned if one not in unchecked], self.table.each(), retry_errors
            )
            self.progress.planned(len(attempts), len(planned) - len(attempts))
            chains = Chains(planned, self.settings.protocol.conditions, self.table.each())
            queue = RunQueue(attempts, self._budget(), chains)
            self._drain(queue, pool, ended)
        queue.raise_if_unfinished(self.study.path)
        for run in chains.halted():
            self.progress.caution(
                f"The chain {describe_chain(run)} waits at step {run.step}, which ended in an infrastructure "
                f"error in run {run.run_id}. Repeat the command with --retry-errors."
            )

    def folder_for(self, spec: RunSpec) -> RunFolder:
        return RunFolder(self.study.path / RUNS / spec.identity.run_id, self.settings.redactor)

    @contextmanager
    def _threads(self) -> Iterator[ThreadPoolExecutor]:
        """After any error, the sessions are stopped and what they have left is committed."""
        try:
            with ThreadPoolExecutor(self.jobs) as pool:
                try:
                    yield pool
                except BaseException:
                    self.settings.sandbox.stop.set()
                    raise
        except BaseException:
            # If the disk is full this fails too, and the next command does it.
            with suppress(MemkitError, OSError, sqlite3.Error):
                recovery.recover_runs(self.study.path, self.table)
            raise

    def _check_saved_work(
        self, planned: Sequence[Slot], retry_errors: bool, pool: ThreadPoolExecutor
    ) -> list[Slot]:
        """Repeats only the check of a session that had ended. Gives the slots whose check failed again."""
        marked = {file.parent.name for file in self.study.path.glob(f"{RUNS}/*/{RunFolder.UNCHECKED}")}
        if not marked:
            return []
        saved = {
            slot: RunFolder(self.study.path / RUNS / run.run_id, self.settings.redactor)
            for slot, run in unfinished_attempts(planned, self.table.each(), retry_errors).items()
            if run.run_id in marked
        }
        if saved:
            self.progress.checking_saved_work(len(saved))
        for folder in saved.values():
            # Pending, so that a result which is written just before another kill is still picked up.
            self.table.save(pending_run(folder.spec(), folder))
        checks = {
            slot: pool.submit(check_saved_work, self.settings, folder) for slot, folder in saved.items()
        }
        for slot, check in checks.items():
            check.result()
            self.table.save(run := score(saved[slot]))
            if saved[slot].unchecked():
                self.progress.caution(
                    f"The work of run {run.run_id} could not be checked again: {run.reason}"
                )
        return [slot for slot, folder in saved.items() if folder.unchecked()]

    def _budget(self) -> Budget:
        budget = Budget(self.settings.protocol.settings.max_cost_usd)
        if budget.limit_usd:
            for run in self.table.each():
                budget.add(run)
        return budget

    def _drain(self, queue: RunQueue, pool: ThreadPoolExecutor, ended: Callable[[Run], None] | None) -> None:
        running: dict[Future[Run], Slot] = {}
        unsaved: dict[str, Run] = {}
        sequence, next_commit = count(self.table.next_sequence()), 0.0
        while True:
            capacity = self.executor.capacity(self.jobs) if running or queue.has_next else 0
            while queue.has_next and len(running) < capacity:
                slot, attempt = queue.take()
                spec = self.specs.build(slot, attempt, next(sequence))
                try:
                    if slot in queue.chains:
                        spec = continued(spec, queue.chains.earlier(slot), self.study, self.settings)
                except DamagedStore as error:
                    queue.damaged.append(
                        f"The chain {describe_chain(slot)} cannot go on, because {error}; restore that file "
                        "from a copy of the study, and repeat the command."
                    )
                    continue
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
                if ended:
                    ended(run)

    def _perform(self, spec: RunSpec, folder: RunFolder) -> Run:
        self.executor.perform(spec, folder)
        run = score(folder)
        if run.status == "interrupted" and folder.unchecked() and not self.settings.sandbox.stop.is_set():
            check_saved_work(self.settings, folder)  # its worker was lost after it had sent the work
            return score(folder)
        return run
