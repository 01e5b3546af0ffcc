"""The order of a study's runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from memkit.models.run import Run
from memkit.models.run_spec import Kind


@dataclass(frozen=True)
class Slot:
    """One planned run. Its attempts share its kind, task, variant, condition and repetition."""

    task: str
    condition: str
    repetition: int
    position: int
    kind: Kind = "task"
    control: str | None = None
    variant: str | None = None
    chain: str | None = None
    step: int | None = None

    @staticmethod
    def of(run: Run) -> "Slot":
        parts = run.kind, run.control, run.variant, run.chain, run.step
        return Slot(run.task, run.condition, run.repetition, run.position or 1, *parts)


def plan(conditions_by_task: Mapping[str, Sequence[str]], repetitions: int) -> list[Slot]:
    """A task's conditions run together, and each takes every position in turn.

    Repetitions are the outer loop, so a study that stops early is still balanced and more can be appended.
    """
    slots = []
    for repetition in range(1, repetitions + 1):
        for index, (name, conditions) in enumerate(conditions_by_task.items()):
            order = rotated(conditions, index + repetition - 1)
            slots += [Slot(name, condition, repetition, place) for place, condition in enumerate(order, 1)]
    return slots


def rotated(conditions: Sequence[str], turns: int) -> list[str]:
    shift = turns % max(len(conditions), 1)
    return [*conditions[shift:], *conditions[:shift]]
