"""The runs that are still to do, and what ends a study early."""

from collections import Counter, deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from memkit.errors import MemkitError
from memkit.models.condition import Condition
from memkit.models.control import ControlSpec
from memkit.models.plan import Slot
from memkit.models.record import Record
from memkit.models.run import Run
from memkit.models.task import Task
from memkit.study.budget import Budget

ERRORS_IN_A_ROW = 3
MOST_LOSSES = 3  # of one run's worker, in one command


@dataclass(frozen=True)
class Job:
    """A planned run, with all that it needs."""

    slot: Slot
    task: Task
    records: Sequence[Record] = ()
    tracked_files: Mapping[str, list[str]] = field(default_factory=dict)
    control_spec: ControlSpec | None = None
    context: Condition | None = None  # by default the protocol's
    expect: list[str] | None = None


@dataclass
class RunQueue:
    waiting: deque[tuple[Job, int]]  # each with its attempt's number
    budget: Budget
    errors: list[Run] = field(default_factory=list)  # of the infrastructure, in a row
    losses: Counter[Slot] = field(default_factory=Counter)

    @property
    def goes_on(self) -> bool:
        return bool(self.waiting) and len(self.errors) < ERRORS_IN_A_ROW and not self.budget.exhausted

    def note(self, job: Job, run: Run) -> None:
        self.budget.add(run)
        if run.status == "interrupted":  # its worker was lost
            self.losses[job.slot] += 1
            if self.losses[job.slot] < MOST_LOSSES:
                self.waiting.appendleft((job, run.attempt + 1))
        elif run.status == "infra-error":
            self.errors.append(run)
        elif len(self.errors) < ERRORS_IN_A_ROW:
            self.errors.clear()

    def raise_if_unfinished(self, study: Path) -> None:
        if len(self.errors) >= ERRORS_IN_A_ROW:
            raise MemkitError(
                f"Stopped after {len(self.errors)} infrastructure errors in a row. The last, in run "
                f"{self.errors[-1].run_id}: {self.errors[-1].reason}\n"
                "Mend that, then repeat the command with --retry-errors."
            )
        if self.waiting:
            raise MemkitError(
                f"{study} stopped with {len(self.waiting)} runs to do: {self.budget.exhausted}."
            )
        for slot in (slot for slot, times in self.losses.items() if times >= MOST_LOSSES):
            raise MemkitError(
                f"{study}: a run of {slot.task} lost its worker {MOST_LOSSES} times, and may be what ends "
                "them; see the workers' logs, then repeat the command."
            )
