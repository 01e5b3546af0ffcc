"""The runs that are still to do, and what ends a study early."""

from bisect import insort
from collections import Counter, deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from memkit.errors import MemkitError
from memkit.models.plan import Slot
from memkit.models.run import Run
from memkit.study.budget import Budget
from memkit.study.chains import Chains

ERRORS_IN_A_ROW = 3
MOST_LOSSES = 3  # of one run's worker, in one command


@dataclass
class RunQueue:
    attempts: dict[Slot, int]  # the number of each slot's next attempt, in the planned order
    budget: Budget
    chains: Chains
    damaged: list[str] = field(default_factory=list)  # why chains cannot go on
    errors: list[Run] = field(default_factory=list)  # of the infrastructure, in a row
    losses: Counter[Slot] = field(default_factory=Counter)

    def __post_init__(self) -> None:
        self._places = {slot: place for place, slot in enumerate(self.attempts)}
        # Of a chain, only the next step can start.
        ready = (one for one in self.attempts if one not in self.chains or self.chains.next_step(one) == one)
        self.waiting = deque(ready)

    def take(self) -> tuple[Slot, int]:
        slot = self.waiting.popleft()
        return slot, self.attempts.pop(slot)

    @property
    def has_next(self) -> bool:
        return bool(self.waiting) and len(self.errors) < ERRORS_IN_A_ROW and not self.budget.exhausted

    def record(self, slot: Slot, run: Run) -> None:
        self.budget.add(run)
        self.chains.record(run)
        if slot in self.chains and (step := self.chains.next_step(slot)) and step in self.attempts:
            insort(self.waiting, step, key=self._places.__getitem__)
        if run.status == "interrupted":  # its worker was lost
            self.losses[slot] += 1
            if self.losses[slot] < MOST_LOSSES:
                self.attempts[slot] = run.attempt + 1
                self.waiting.appendleft(slot)
        elif run.status == "infra-error":
            self.errors.append(run)
        elif len(self.errors) < ERRORS_IN_A_ROW:
            self.errors.clear()

    def raise_if_unfinished(self, study: Path) -> None:
        if len(self.errors) >= ERRORS_IN_A_ROW:
            raise MemkitError(
                f"Stopped after {len(self.errors)} infrastructure errors in a row. The last, in run "
                f"{self.errors[-1].run_id}: {self.errors[-1].reason}\n"
                "Fix that, then repeat the command with --retry-errors."
            )
        if self.waiting:
            raise MemkitError(
                f"{study} stopped with {len(self.attempts)} runs to do: {self.budget.exhausted}."
            )
        if self.damaged:
            raise MemkitError(" ".join([*self.damaged, "The other runs are done."]))
        if lost := [slot for slot, times in self.losses.items() if times >= MOST_LOSSES]:
            raise MemkitError(
                f"{study}: a run of {lost[0].task} lost its worker {MOST_LOSSES} times, and may itself be "
                "what kills the workers. Read their logs, then repeat the command."
            )


def unfinished_attempts(slots: Sequence[Slot], runs: Iterable[Run], retry_errors: bool) -> dict[Slot, Run]:
    """Each slot's last attempt, where that is one to be repeated."""
    own = (run for run in runs if run.source != "import")
    latest = {_key(run): run if _to_repeat(run, retry_errors) else None for run in own}
    return {slot: run for slot in slots if (run := latest.get(_key(slot)))}


def _key(run: Run | Slot) -> tuple[str, str, str | None, str, int]:
    return run.kind, run.task, run.variant, run.condition, run.repetition


def _to_repeat(run: Run, retry_errors: bool) -> bool:
    return run.status == "interrupted" or (retry_errors and run.status == "infra-error")


def next_attempts(slots: Sequence[Slot], runs: Iterable[Run], retry_errors: bool) -> dict[Slot, int]:
    """Each slot that needs an attempt, with that attempt's number. A pending run needs none."""
    latest = {
        _key(run): (run.attempt, _to_repeat(run, retry_errors)) for run in runs if run.source != "import"
    }
    states = ((slot, latest.get(_key(slot), (0, True))) for slot in slots)
    return {slot: attempt + 1 for slot, (attempt, needed) in states if needed}
