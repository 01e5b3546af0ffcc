"""Starts the sessions that a study lacks, a few at a time, and commits each as it ends."""

import secrets
import sqlite3
import time
import uuid
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import count

from memkit.agents.manual import ManualAgent
from memkit.errors import MemkitError
from memkit.models.plan import next_attempts
from memkit.models.progress import Progress
from memkit.models.run import Run
from memkit.models.run_spec import Identity, RunSpec, new_run_id
from memkit.redact import Redactor
from memkit.scoring.score import pending_run, score
from memkit.session.run import Performer, perform
from memkit.session.settings import Bench
from memkit.storage import study_folder
from memkit.storage.database import RunTable
from memkit.storage.manifest import now
from memkit.storage.run_folder import RunFolder
from memkit.storage.study_folder import Study
from memkit.study import recovery
from memkit.study.budget import Budget
from memkit.study.run_queue import Job, RunQueue
from memkit.version import __version__

TICK_S = 0.2  # between commits, and between looks for a worker that has joined


@dataclass(frozen=True)
class Dispatcher:
    """Each session has a thread. Only the calling thread writes to the database."""

    study: Study
    table: RunTable
    bench: Bench
    redactor: Redactor
    progress: Progress
    jobs: int
    max_cost_usd: float | None = None
    seat: Callable[[], Performer | None] = field(default=lambda: perform)  # None: there is no room just now

    def run(self, planned: Sequence[Job], retry_errors: bool) -> None:
        """Does those of the planned runs that are still to do."""
        attempts = next_attempts([job.slot for job in planned], self.table.each(), retry_errors)
        waiting = deque((job, attempts[job.slot]) for job in planned if job.slot in attempts)
        self.progress.planned(len(waiting), len(planned) - len(waiting))
        queue = RunQueue(waiting, Budget(self.max_cost_usd))
        for run in self.table.each() if self.max_cost_usd else ():
            queue.budget.add(run)
        try:
            with ThreadPoolExecutor(self.jobs) as pool:
                try:
                    self._work_off(queue, pool)
                except BaseException:
                    self.bench.sandbox.stop.set()
                    raise
        except BaseException:
            # If the disk is full this fails too, and the next command does it.
            with suppress(MemkitError, OSError, sqlite3.Error):
                recovery.recover_runs(self.study.path, self.table)
            raise
        queue.raise_if_unfinished(self.study.path)

    def _work_off(self, queue: RunQueue, pool: ThreadPoolExecutor) -> None:
        running: dict[Future[Run], Job] = {}
        unsaved: dict[str, Run] = {}
        sequence, next_commit = count(self.table.next_sequence()), 0.0
        while True:
            while queue.goes_on and len(running) < self.jobs and (performer := self.seat()):
                job, attempt = queue.waiting.popleft()
                spec, folder = self.begin(job, attempt, next(sequence))
                folder.create(spec)
                unsaved[spec.identity.run_id] = pending_run(spec, folder)
                running[pool.submit(self._perform, performer, job, spec, folder)] = job
            over = not running and not queue.goes_on
            # Runs that end close together share a commit. Until then their folders hold all of them.
            if unsaved and (over or time.monotonic() >= next_commit):
                self.table.save(*unsaved.values())
                for run in (run for run in unsaved.values() if run.status != "pending"):
                    self.progress.finished(run)
                unsaved, next_commit = {}, time.monotonic() + TICK_S
            if over:
                return
            if not running:
                time.sleep(TICK_S)
            for future in wait(running, TICK_S, FIRST_COMPLETED).done:
                run = unsaved[future.result().run_id] = future.result()
                queue.note(running.pop(future), run)

    def _perform(self, performer: Performer, job: Job, spec: RunSpec, folder: RunFolder) -> Run:
        performer(self.bench_for(job), job.task, spec, folder)
        return score(folder)

    def bench_for(self, job: Job) -> Bench:
        return replace(self.bench, context=job.context) if job.context else self.bench

    def begin(self, job: Job, attempt: int, sequence: int) -> tuple[RunSpec, RunFolder]:
        """Names a new attempt. Nothing is written yet."""
        manifest, control_spec, agent = self.study.manifest, job.control_spec, self.bench.agent
        by_hand = isinstance(agent, ManualAgent)
        if control_spec and control_spec.credential:
            control_spec = control_spec.model_copy(update={"marker": secrets.token_hex(12)})
        identity = Identity(
            **vars(job.slot),
            run_id=new_run_id(),
            session_id=None if by_hand else str(uuid.uuid4()),
            source="manual" if by_hand else "run",
            split=manifest.tasks[job.slot.task].split if job.slot.kind == "task" else None,
            attempt=attempt,
            sequence=sequence,
            started_at=now(),
            agent=manifest.agent,
            agent_version=manifest.agent_version or None,
            model=agent.model,
            skill_version=manifest.skill_version,
            settings={**manifest.settings["agent"], "timeout": manifest.settings["timeout"]},
            revision=job.task.proof.revision,
            sandbox=manifest.sandbox,
            memkit_version=__version__,
            protocol_fingerprint=manifest.fingerprint,
        )
        spec = RunSpec(
            identity=identity,
            records=list(job.records),
            tracked_files=dict(job.tracked_files),
            required_tests=job.task.proof.required_tests,
            control_spec=control_spec,
            task_prompt=job.task.prompt,
            expect=job.expect,
            poison=job.task.poison,
            stale_claims=job.task.stale_claims,
            criteria=job.task.criteria,
        )
        return spec, RunFolder(self.study.path / study_folder.RUNS / identity.run_id, self.redactor)
