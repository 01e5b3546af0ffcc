"""One reviewer's pass through a study's runs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Literal

from memkit import tree
from memkit.config.rubric import STANDARD, UNSURE, Question, ReviewTable, criterion_question
from memkit.errors import MemkitError
from memkit.models.record import Record
from memkit.models.run import GRADED, Run
from memkit.review.blinding import ReviewEvidence, evidence_for
from memkit.review.notes import notes_evidence, questions_on_notes
from memkit.storage import journal
from memkit.storage.study_folder import Study, as_study
from memkit.userfiles import suggest

VERDICT = Question(id="verdict", text="Should this run pass the control?", answers=["pass", "fail"])


@dataclass(frozen=True)
class ReviewItem:
    code: str  # not the run's id, which `memkit runs` would tie to its condition
    run: Run
    questions: Sequence[Question]
    about_notes: bool = False  # it shows the store of a chain after this run, and not the run's work


class Review:
    """Answers are stored as they are given, so a review can stop at any point and go on later."""

    def __init__(
        self, study: str | Path | Study, reviewer: str, kind: Literal["person", "model"] = "person"
    ) -> None:
        if not reviewer.strip():
            raise MemkitError("The reviewer's name is empty. Give a name to store the answers under.")
        self.study, self.kind = as_study(study), kind
        self.rubric = ReviewTable.model_validate(self.study.manifest.settings.get("review", {}))
        labels = journal.read(self.study.path, journal.Label)
        own = [
            one
            for one in labels
            if (one.reviewer.lower(), one.reviewer_kind) == (reviewer.strip().lower(), kind)
        ]
        self.reviewer = own[0].reviewer if own else reviewer.strip()
        self._given = {(label.run_id, label.question): (label.answer, label.note) for label in own}
        self._evidence: dict[str, ReviewEvidence] = {}
        self._notes: dict[str, list[Record]] = {}  # by task

    @cached_property
    def items(self) -> list[ReviewItem]:
        """The runs to review, in a shuffled order that is always the same for one reviewer."""
        own = [run for run in self.study.runs() if run.status in GRADED and run.folder]
        runs = [run for run in own if run.kind in ("task", "control")]
        items = (
            ReviewItem("i" + tree.sha256(f"item {run.run_id}".encode())[:9], run, self._questions(run))
            for run in runs
        )
        asked = [item for item in items if item.questions]
        asked += [
            ReviewItem(
                "i" + tree.sha256(f"notes {run.run_id}".encode())[:9], run, questions, about_notes=True
            )
            for run, questions in questions_on_notes(self.study, own)
        ]
        return sorted(asked, key=lambda item: tree.sha256(f"{self.reviewer.lower()} {item.code}".encode()))

    def open_items(self) -> list[ReviewItem]:
        """The unfinished items, each with only the questions that this reviewer has not answered."""
        items = (
            replace(
                item,
                questions=[one for one in item.questions if (item.run.run_id, one.id) not in self._given],
            )
            for item in self.items
        )
        return [item for item in items if item.questions]

    def evidence(self, item: ReviewItem) -> ReviewEvidence:
        if item.code not in self._evidence:
            self._evidence[item.code] = (
                notes_evidence(self.study, item.run)
                if item.about_notes
                else evidence_for(self.study, item.run, self._records_for(item.run))
            )
        return self._evidence[item.code]

    @staticmethod
    def answers_to(question: Question) -> list[str]:
        return list(dict.fromkeys([*question.answers, UNSURE]))

    def answer(self, item: ReviewItem, question: str, answer: str, note: str = "") -> None:
        self.store([self.label(item, question, answer, note)])

    def label(self, item: ReviewItem, question: str, answer: object, note: str) -> journal.Label:
        allowed = next((self.answers_to(one) for one in item.questions if one.id == question), None)
        if allowed is None:
            raise MemkitError(
                f"The item {item.code} has no question '{question}'. Use one of "
                f"{', '.join(one.id for one in item.questions)}."
            )
        word = "-".join(str(answer).lower().split())
        word = word if word in allowed else {"true": "yes", "false": "no"}.get(word, word.replace("_", "-"))
        if word not in allowed:
            raise MemkitError(
                f"'{answer}' is not an allowed answer to the question '{question}'; {suggest(word, allowed)}"
            )
        blind = not self.evidence(item).giveaways
        return journal.Label(
            run_id=item.run.run_id,
            reviewer=self.reviewer,
            reviewer_kind=self.kind,
            question=question,
            answer=word,
            note=note,
            blind=blind,
        )

    def store(self, labels: Sequence[journal.Label]) -> int:
        """Appends the new and changed answers, and returns their number. The latest answer counts."""
        new = [one for one in labels if self._given.get((one.run_id, one.question)) != (one.answer, one.note)]
        journal.append(self.study.path, new)
        self._given |= {(label.run_id, label.question): (label.answer, label.note) for label in new}
        return len(new)

    def _questions(self, run: Run) -> list[Question]:
        # Ids include the task or control, so that answers to different questions are never compared.
        subject = run.control or run.task
        own = [
            Question.model_construct(id=f"{subject}-{number}".lower(), text=text)
            for number, text in enumerate(run.review_questions, 1)
        ]
        if run.kind == "task":
            left_open = (one for one in run.criteria if one.holds is None)
            own += [
                Question.model_construct(
                    id=criterion_question(run.task, one.id), text=f"Does this hold? {one.text}"
                )
                for one in left_open
            ]
            # The standard questions are about a record, which a scenario does not have.
            about_records = (
                self.rubric.question == STANDARD and run.criteria and run.task not in self._records
            )
            return own if about_records else [*self.rubric.question, *own]
        if run.verdict == "needs_review":
            own.append(VERDICT)
        return own

    def _records_for(self, run: Run) -> list[Record]:
        if run.kind != "task" or not run.chain:
            return self._records.get(run.task, [])
        # What any chain had written on the task's problems, so that the list reveals no condition.
        if run.task not in self._notes:
            alike = (
                one for one in self.study.runs() if (one.kind, one.task) == ("task", run.task) and one.folder
            )
            notes = (record for one in alike for record in self.study.folder(one).spec().records)
            self._notes[run.task] = list({one.body: one for one in notes if one.role != "unrelated"}.values())
        return self._notes[run.task]

    @cached_property
    def _records(self) -> dict[str, list[Record]]:
        found: dict[str, list[Record]] = {}
        for task, _, record in self.study.seeded_records():
            found.setdefault(task, []).append(record)
        return {
            task: list({record.id: record for record in records}.values()) for task, records in found.items()
        }
