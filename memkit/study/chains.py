"""Says which step of each chain is next. A chain never goes past a step that may yet be repeated."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from memkit.models.chain import is_follow_up
from memkit.models.chain_plan import practised_by
from memkit.models.condition import Condition
from memkit.models.plan import Slot
from memkit.models.run import GRADED, Run

ChainKey = tuple[str | None, str, int]  # series, condition, repetition


def _key(step: Slot | Run) -> ChainKey:
    return step.chain, step.condition, step.repetition


class Chains:
    def __init__(
        self, planned: Sequence[Slot], conditions: Mapping[str, Condition], runs: Iterable[Run]
    ) -> None:
        self._steps: dict[ChainKey, list[Slot]] = {}
        for slot in planned:
            if slot.chain and practised_by(conditions[slot.condition].table.records):
                self._steps.setdefault(_key(slot), []).append(slot)
        self._latest: dict[tuple[ChainKey, int | None], Run] = {}
        for run in runs if self._steps else ():
            self.record(run)

    def __contains__(self, slot: Slot) -> bool:
        return _key(slot) in self._steps

    def record(self, run: Run) -> None:
        if run.source == "run" and _key(run) in self._steps:
            self._latest[_key(run), run.step] = run

    def next_step(self, slot: Slot) -> Slot | None:
        """Of the chain that `slot` is in. An invalid run is passed over, and so is its follow-up."""
        was_invalid = False
        for step in self._steps[_key(slot)]:
            run = self._latest.get((_key(step), step.step))
            if not (
                (run and run.status in (*GRADED, "invalid")) or (was_invalid and is_follow_up(step.variant))
            ):
                return step
            was_invalid = bool(run and run.status == "invalid")
        return None

    def earlier(self, slot: Slot) -> list[Run]:
        """The steps before this one that handed on their store."""
        steps = self._steps[_key(slot)]
        runs = (self._latest.get((_key(step), step.step)) for step in steps[: steps.index(slot)])
        return [run for run in runs if run and run.status in GRADED]

    def halted(self) -> Iterator[Run]:
        """The infrastructure errors at which chains wait."""
        for steps in self._steps.values():
            step = self.next_step(steps[0])
            if step and (run := self._latest.get((_key(step), step.step))) and run.status == "infra-error":
                yield run


def describe_chain(step: Slot | Run) -> str:
    return f"{step.chain} under {step.condition}, repetition {step.repetition}"
