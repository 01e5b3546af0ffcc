"""Starts the sessions that a study lacks, a few at a time, and commits each as it ends."""

import secrets
import uuid
from collections import deque
from collections.abc import Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, field, replace

from memkit.agents.manual import ManualAgent
from memkit.context.conditions import Context
from memkit.control.situation import Situation
from memkit.errors import MemkitError
from memkit.fixture.evidence import ProvenRecord
from memkit.fixture.task import Task
from memkit.measures.row import Run
from memkit.measures.score import pending_run, score
from memkit.sandbox.redact import Redactor
from memkit.session.bench import Bench
from memkit.session.facts import Identity, Setup, new_run_id
from memkit.session.folder import RunFolder
from memkit.session.run import perform
from memkit.study import recovery, store
from memkit.study.budget import Budget
from memkit.study.database import RunTable
from memkit.study.manifest import now
from memkit.study.plan import Slot, next_attempts
from memkit.study.progress import Progress
from memkit.study.store import Study
from memkit.version import __version__

ERRORS_IN_A_ROW = 3


@dataclass(frozen=True)
class Job:
    """A planned run, with all that it needs."""

    slot: Slot
    task: Task
    records: Sequence[ProvenRecord] = ()
    tracked_files: Mapping[str, list[str]] = field(default_factory=dict)
    situation: Situation | None = None
    context: Context | None = None  # by default the protocol's
    expect: list[str] | None = None


Attempt = tuple[Job, int, int]


@dataclass(frozen=True)
class Dispatcher:
    """Sessions run in worker threads. Only the calling thread writes to the database."""

    study: Study
    table: RunTable
    bench: Bench
    redactor: Redactor
    progress: Progress
    jobs: int
    max_cost_usd: float | None = None

    def run(self, planned: Sequence[Job], retry_errors: bool) -> None:
        """Does those of the planned runs that are still to do."""
        runs = self.table.all()
        attempts = next_attempts([job.slot for job in planned], runs, retry_errors)
        to_do = [job for job in planned if job.slot in attempts]
        self.progress.planned(len(to_do), len(planned) - len(to_do))
        first, budget = self.table.next_sequence(), Budget(self.max_cost_usd)
        for run in runs:
            budget.add(run)
        waiting = deque((job, attempts[job.slot], sequence) for sequence, job in enumerate(to_do, first))
        try:
            with ThreadPoolExecutor(self.jobs) as pool:
                try:
                    errors = self._work_off(waiting, pool, budget)
                except BaseException:
                    self.bench.sandbox.stop.set()
                    raise
        except KeyboardInterrupt:
            recovery.recover_runs(self.study.path, self.table)
            raise
        if len(errors) >= ERRORS_IN_A_ROW:
            raise MemkitError(
                f"Stopped after {len(errors)} infrastructure errors in a row. The last, in run "
                f"{errors[-1].run_id}: {errors[-1].reason}\n"
                "Mend that, then repeat the command with --retry-errors."
            )
        if waiting:
            raise MemkitError(
                f"{self.study.path} stopped with {len(waiting)} runs to do: {budget.exhausted}."
            )

    def _work_off(self, waiting: deque[Attempt], pool: ThreadPoolExecutor, budget: Budget) -> list[Run]:
        """Gives the infrastructure errors with which it ended."""
        running: set[Future[Run]] = set()
        errors: list[Run] = []
        ended: list[Run] = []
        while True:
            begun = []
            while (
                waiting
                and len(running) < self.jobs
                and len(errors) < ERRORS_IN_A_ROW
                and not budget.exhausted
            ):
                job, attempt, sequence = waiting.popleft()
                setup, folder = self.begin(job, attempt, sequence)
                folder.create(setup)
                begun.append(pending_run(setup, folder))
                running.add(pool.submit(self._perform, job, setup, folder))
            # The next sessions are under way while the disk is waited for.
            self.table.save(*ended, *begun)
            for run in ended:
                self.progress.finished(run)
            if not running:
                return errors
            done, running = wait(running, return_when=FIRST_COMPLETED)
            ended = [future.result() for future in done]
            for run in ended:
                budget.add(run)
                if run.status == "infra-error":
                    errors.append(run)
                elif len(errors) < ERRORS_IN_A_ROW:
                    errors.clear()

    def _perform(self, job: Job, setup: Setup, folder: RunFolder) -> Run:
        perform(self.bench_for(job), job.task, setup, folder)
        return score(folder)

    def bench_for(self, job: Job) -> Bench:
        return replace(self.bench, context=job.context) if job.context else self.bench

    def begin(self, job: Job, attempt: int, sequence: int) -> tuple[Setup, RunFolder]:
        """Names a new attempt. Nothing is written yet."""
        manifest, situation, agent = self.study.manifest, job.situation, self.bench.agent
        by_hand = isinstance(agent, ManualAgent)
        if situation and situation.credential:
            situation = situation.model_copy(update={"marker": secrets.token_hex(12)})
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
        setup = Setup(
            identity=identity,
            records=list(job.records),
            tracked_files=dict(job.tracked_files),
            required_tests=job.task.proof.required_tests,
            situation=situation,
            task_prompt=job.task.prompt,
            expect=job.expect,
            poison=job.task.poison,
            stale_claims=job.task.stale_claims,
            criteria=job.task.criteria,
        )
        return setup, RunFolder(self.study.path / store.RUNS / identity.run_id, self.redactor)
