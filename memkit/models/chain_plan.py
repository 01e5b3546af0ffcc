"""The order of the sessions in a study whose memory accumulates."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from memkit import tree
from memkit.models.chain import FOLLOW_UP, ChainMember
from memkit.models.plan import Slot, rotated
from memkit.models.record import Role

PHASES: tuple[Role | Literal["task"], ...] = ("stale", "lesson", "task")


class Event(NamedTuple):
    task: str
    phase: Role | Literal["task"]


def practised_by(records: Collection[str]) -> tuple[Role, ...]:
    """The problems that a condition with these `records` works through. With none, nothing carries over."""
    return ("stale", "lesson") if "lesson" in records else ("stale",) if "stale" in records else ()


def plan_chains(
    members: Mapping[str, ChainMember],
    conditions_by_task: Mapping[str, Sequence[str]],
    records: Mapping[str, Collection[str]],
    repetitions: int,
) -> list[Slot]:
    """`records` has those of each condition. A step has the same number in every condition."""
    series: dict[str, dict[str, ChainMember]] = {}
    for task, member in members.items():
        series.setdefault(member.series, {})[task] = member
    slots = []
    for repetition in range(1, repetitions + 1):
        for name, own in series.items():
            used = [one for one in records if any(one in conditions_by_task[task] for task in own)]
            for step, (task, variant, conditions) in enumerate(
                _steps(own, repetition, conditions_by_task, {one: records[one] for one in used}), 1
            ):
                slots += [
                    Slot(
                        task,
                        one,
                        repetition,
                        place,
                        "practice" if variant else "task",
                        None,
                        variant,
                        name,
                        step,
                    )
                    for place, one in enumerate(rotated(conditions, step + repetition), 1)
                ]
    return slots


def _steps(
    members: Mapping[str, ChainMember],
    repetition: int,
    conditions_by_task: Mapping[str, Sequence[str]],
    records: Mapping[str, Collection[str]],
) -> Iterator[tuple[str, str | None, Sequence[str]]]:
    """Each step's task, its variant if it is practice, and the conditions that take it."""
    practised: set[tuple[str, str]] = set()
    for task, phase in _events(members, repetition):
        if phase == "task":
            yield task, None, conditions_by_task[task]
            continue
        problem = members[task].problems[phase]
        wanted = (name for name in records if phase in practised_by(records[name]))
        if conditions := [name for name in wanted if (name, problem) not in practised]:
            practised.update((name, problem) for name in conditions)
            yield task, phase, conditions
            yield task, phase + FOLLOW_UP, conditions


def _events(members: Mapping[str, ChainMember], repetition: int) -> list[Event]:
    events = [
        Event(task, phase)
        for phase in PHASES
        for task, member in members.items()
        if phase == "task" or phase in member.problems
    ]
    if all(member.places for member in members.values()):
        return sorted(events, key=lambda one: ((members[one.task].places or {})[one.phase], one.task))
    # A hash, since Python does not promise that a seeded shuffle stays the same between its versions.
    return sorted(
        events,
        key=lambda one: (
            PHASES.index(one.phase),
            tree.sha256(f"{repetition} {one.phase} {one.task}".encode()),
        ),
    )
