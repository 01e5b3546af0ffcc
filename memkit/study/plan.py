"""The order of a study's runs, and which of them are still to do."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from memkit.measures.row import Run
from memkit.study.manifest import Manifest


@dataclass(frozen=True)
class Slot:
    """One planned run. Its kind, task, condition and repetition are the key that its attempts share."""

    task: str
    condition: str
    repetition: int
    position: int
    kind: Literal["task", "control", "capture"] = "task"
    control: str | None = None
    variant: str | None = None


def plan(manifest: Manifest) -> list[Slot]:
    """A task's conditions run together, and each takes every position in turn.

    Repetitions are the outer loop, so a study that stops early is still balanced and more can be appended.
    """
    slots = []
    for repetition in range(1, manifest.repetitions + 1):
        for index, (name, task) in enumerate(manifest.tasks.items()):
            shift = (index + repetition - 1) % max(len(task.conditions), 1)
            order = task.conditions[shift:] + task.conditions[:shift]
            slots += [Slot(name, condition, repetition, place) for place, condition in enumerate(order, 1)]
    return slots


def next_attempts(slots: Sequence[Slot], runs: Sequence[Run], retry_errors: bool) -> dict[Slot, int]:
    """Each slot that needs an attempt, with that attempt's number."""
    again = ("interrupted", "pending", "infra-error") if retry_errors else ("interrupted", "pending")
    latest = {(run.kind, run.task, run.condition, run.repetition): run for run in runs}
    attempts = {slot: latest.get((slot.kind, slot.task, slot.condition, slot.repetition)) for slot in slots}
    return {
        slot: run.attempt + 1 if run else 1
        for slot, run in attempts.items()
        if not run or run.status in again
    }
