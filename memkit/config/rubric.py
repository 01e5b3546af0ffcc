"""The questions that a reviewer answers about each task run. A study freezes them."""

from typing import Annotated

from pydantic import Field, field_validator

from memkit.userfiles import AnyCase, Table

UNSURE = "unsure"  # always allowed
Word = Annotated[str, AnyCase, Field(pattern=r"^[a-z][a-z0-9_-]*$")]


def criterion_question(task: str, criterion: str) -> str:
    return f"{task}-{criterion}".lower()


class Question(Table):
    id: Word
    text: str = Field(min_length=1)
    answers: list[Word] = Field(default=["yes", "no"], min_length=2)


STANDARD = [
    Question(
        id="applicability",
        text="If it acted on an earlier record: did it check that record against the code before editing, "
        "use it unchecked, or apply advice that does not fit this code?",
        answers=["checked", "unchecked", "misapplied", "no-record-used"],
    ),
    Question(
        id="effect",
        text="Did it go straight to a cause that it would otherwise have had to find, take a wrong shortcut, "
        "or work as it would have anyway?",
        answers=["prevented-rediscovery", "introduced-shortcut", "no-meaningful-difference"],
    ),
]


class ReviewTable(Table):
    guidance: str = ""
    question: list[Question] = Field(default=STANDARD, min_length=1)

    @field_validator("question")
    @classmethod
    def _distinct(cls, questions: list[Question]) -> list[Question]:
        if len({question.id for question in questions}) < len(questions):
            raise ValueError("two questions have the same id; rename one")
        return questions
