"""What a condition holds for a task. Its part in the analysis follows from that, and not from its name."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

from memkit.models.condition import BUILT_IN, SOURCES
from memkit.models.proof import Proof
from memkit.models.record import Role
from memkit.models.run import Run

OwnRecords = Mapping[str, Mapping[str, str]]  # by task: the role of each of its records, by id


@dataclass(frozen=True)
class Holding:
    lesson: bool = False
    stale: bool = False
    notes: bool = False  # what may be of use besides the lesson, such as a corpus
    unrelated: bool = False  # the records of other tasks
    useless: bool = False  # it has the lesson, but the fixture says that this is of no use for the task

    @property
    def role(self) -> Role | None:
        return "lesson" if self.lesson else "stale" if self.stale else None

    @property
    def useful(self) -> bool:
        """Whether a gain could be credited to it."""
        return (self.lesson and not self.useless) or (self.notes and not self.stale)

    @property
    def placebo(self) -> bool:
        return self == Holding(unrelated=True)


def own_records(proofs: Sequence[Proof]) -> OwnRecords:
    return {proof.task: {record.id: record.role for record in proof.records} for proof in proofs}


def holding_of(entries: Collection[str], task: str, own: OwnRecords, runs: Sequence[Run] = ()) -> Holding:
    """`entries` is the condition's `records`, and `runs` are those of the task under the condition."""
    named = [entry for entry in entries if entry not in SOURCES]
    roles = {*entries, *(own.get(task, {}).get(entry) for entry in named)}
    of_tasks = [entry for entry in named if any(entry in records for records in own.values())]
    # A fixture may expect another task's lesson. Recall is measured only if the run had an expected record.
    expected = any(run.selection and run.selection.recall is not None for run in runs)
    return Holding(
        lesson="lesson" in roles,
        stale="stale" in roles,
        notes="corpora" in entries or len(of_tasks) < len(named) or (expected and "lesson" not in roles),
        unrelated=bool({"placebo", "other-lessons", "filler"} & roles)
        or any(entry not in own.get(task, {}) for entry in of_tasks),
    )


def imported_holding(condition: str, runs: Sequence[Run], present: Collection[str] = ()) -> Holding:
    """A file does not say what a condition held, so any but a built-in one is taken to hold useful notes."""
    if condition in BUILT_IN:
        return holding_of(BUILT_IN[condition].records, "", {})
    if system_named(condition, present) != condition:
        return Holding(stale=condition.endswith("-stale"))
    exported_empty = all(run.memkit_version and not run.record_ids for run in runs)
    return Holding(notes=not exported_empty)


def system_named(condition: str, present: Collection[str]) -> str:
    """For imported runs. As with `systems` in a protocol, NAME-stale and NAME-empty belong to NAME."""
    name, _, suffix = condition.rpartition("-")
    return name if suffix in ("stale", "empty") and name in present else condition
