"""Follows each lesson through its chains: was it written down, did it survive, was it found, did it help?"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel

from memkit.analysis.groups import Group
from memkit.analysis.rates import Rate, rate
from memkit.config.rubric import UNSURE
from memkit.models.chain import ChainMember
from memkit.models.lineage import Lineage, Trail
from memkit.models.record import Role
from memkit.models.run import Run
from memkit.storage.journal import Label

LessonFate = Literal["not-written", "kept", "rewritten", "removed", "unknown"]
StaleFate = Literal["not-written", "left", "edited", "removed", "unknown"]


class ReviewCounts(BaseModel, frozen=True):
    yes: int = 0
    no: int = 0
    open: int = 0  # no reviewer has answered, or they disagree


class LessonCounts(BaseModel, frozen=True):
    """One fixture's lesson under one condition. Each count is of chains in which its task was graded."""

    task: str
    series: str
    condition: str
    chains: int
    written: Rate | None  # the store gained text while the lesson's problem was practised
    fates: dict[LessonFate, int]  # of that text, when the task began
    retrieved: Rate | None  # of the chains in which some of it was still there
    passed: int
    passed_if_retrieved: Rate | None
    stale_fates: dict[StaleFate, int]  # of the notes on its stale problem, when the task had ended
    # By review: whether the notes stated the lesson when written and when the task began, and whether an
    # edit corrected the stale notes.
    stated: ReviewCounts
    still_stated: ReviewCounts
    corrected: ReviewCounts
    group: str

    @property
    def survived(self) -> int:
        return self.fates.get("kept", 0) + self.fates.get("rewritten", 0)


@dataclass(frozen=True)
class NotesQuestion:
    """Something about the store after one step that only a reader can judge."""

    run: Run
    task: str
    role: Role

    @property
    def id(self) -> str:
        return f"{self.task}-{'lesson-stated' if self.role == 'lesson' else 'stale-corrected'}".lower()


@dataclass(frozen=True)
class _Followed:
    run: Run  # of the task
    lesson: LessonFate | None  # None: its problem was not practised
    stale: StaleFate | None
    stated: NotesQuestion | None
    still_stated: NotesQuestion | None
    corrected: NotesQuestion | None


def count_lessons(
    group: Group, members: Mapping[str, ChainMember], labels: Sequence[Label]
) -> list[LessonCounts]:
    answers: dict[tuple[str, str], dict[str, str]] = {}
    for label in labels:
        answers.setdefault((label.run_id, label.question), {})[label.who] = label.answer

    def reviewed(questions: Iterator[NotesQuestion | None]) -> ReviewCounts:
        given = ({*answers.get((one.run.run_id, one.id), {}).values()} - {UNSURE} for one in questions if one)
        return ReviewCounts(**Counter(one.pop() if len(one) == 1 else "open" for one in given))

    cells: dict[tuple[str, str], list[_Followed]] = {}
    for one in _follow(group.chains, members):
        cells.setdefault((one.run.task, one.run.condition), []).append(one)
    return [
        LessonCounts(
            task=task,
            series=members[task].series,
            condition=condition,
            chains=len(own),
            written=rate(
                None if one.lesson == "unknown" else one.lesson != "not-written" for one in own if one.lesson
            ),
            fates=Counter(one.lesson for one in own if one.lesson),
            retrieved=rate(one.run.retrieved for one in own if one.lesson in ("kept", "rewritten")),
            passed=sum(bool(one.run.passed) for one in own),
            passed_if_retrieved=rate(one.run.passed for one in own if one.lesson and one.run.retrieved),
            stale_fates=Counter(one.stale for one in own if one.stale),
            stated=reviewed(one.stated for one in own),
            still_stated=reviewed(one.still_stated for one in own),
            corrected=reviewed(one.corrected for one in own),
            group=group.label,
        )
        for task in group.splits
        for condition in group.conditions
        if (own := cells.get((task, condition)))
    ]


def notes_questions(
    chains: Mapping[tuple[str, str, int], Sequence[Run]], members: Mapping[str, ChainMember]
) -> list[NotesQuestion]:
    asked = (
        question
        for one in _follow(chains, members)
        for question in (one.stated, one.still_stated, one.corrected)
    )
    return list({(one.run.run_id, one.id): one for one in asked if one}.values())


def stale_fate(trail: Trail) -> StaleFate:
    if not trail.written_in:
        return "not-written"
    return "left" if not trail.edited_in else "edited" if trail.notes else "removed"


def _lesson_fate(trail: Trail) -> LessonFate:
    if not trail.written_in:
        return "not-written"
    return "removed" if not trail.notes else "rewritten" if trail.lost_text_in else "kept"


def _follow(
    chains: Mapping[tuple[str, str, int], Sequence[Run]], members: Mapping[str, ChainMember]
) -> Iterator[_Followed]:
    for steps in chains.values():
        lineage, is_whole = Lineage(members), True
        for run in steps:
            lesson = lineage.trail(run.task, "lesson") if run.kind == "task" else None
            fate: LessonFate | None = None if not lesson else _lesson_fate(lesson) if is_whole else "unknown"
            stated = still_stated = corrected = None
            if lesson and lesson.written_in:
                stated = NotesQuestion(lesson.written_in, run.task, "lesson")
                still_stated = NotesQuestion(
                    [lesson.written_in, *lesson.lost_text_in][-1], run.task, "lesson"
                )
            lineage.add(run)
            is_whole &= run.store_change is not None
            if run.kind == "task" and run.graded:
                stale = lineage.trail(run.task, "stale")
                if stale and stale.edited_in:
                    corrected = NotesQuestion(stale.edited_in[-1], run.task, "stale")
                after: StaleFate | None = None if not stale else stale_fate(stale) if is_whole else "unknown"
                yield _Followed(run, fate, after, stated, still_stated, corrected)
