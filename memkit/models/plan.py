"""The order of a study's runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from memkit.models.run import Run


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

    @staticmethod
    def of(run: Run) -> "Slot":
        return Slot(
            run.task, run.condition, run.repetition, run.position or 1, run.kind, run.control, run.variant
        )


def plan(conditions_by_task: Mapping[str, Sequence[str]], repetitions: int) -> list[Slot]:
    """A task's conditions run together, and each takes every position in turn.

    Repetitions are the outer loop, so a study that stops early is still balanced and more can be appended.
    """
    slots = []
    for repetition in range(1, repetitions + 1):
        for index, (name, conditions) in enumerate(conditions_by_task.items()):
            shift = (index + repetition - 1) % max(len(conditions), 1)
            order = [*conditions[shift:], *conditions[:shift]]
            slots += [Slot(name, condition, repetition, place) for place, condition in enumerate(order, 1)]
    return slots
