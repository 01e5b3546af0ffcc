"""Shows a reviewer each unreviewed run in the terminal, and asks its questions."""

import textwrap

import click

from memkit.config.rubric import Question
from memkit.report.text import one_line, printable
from memkit.review.session import Review, ReviewItem

KEYS = (
    "Type an answer's number or name. To add a note, put it after a colon, as in '1: my note'. Type s to "
    "skip the question or q to quit."
)


def review_in_terminal(review: Review, limit: int | None) -> None:
    items = review.open_items()[:limit]
    try:
        for number, item in enumerate(items, 1):
            evidence = review.evidence(item)
            click.echo(f"\n{'=' * 100}\nItem {item.code}, {number} of {len(items)}\n\n{evidence.text}\n")
            if evidence.giveaways:
                _say(
                    "Not blind: you may be able to tell this run's condition from "
                    f"{', '.join(evidence.giveaways)}."
                )
            _say(f"{review.rubric.guidance} {KEYS}".strip())
            for question in item.questions:
                _ask(review, item, question)
    except click.Abort:
        click.echo()
    left = len(review.open_items())
    message = f"\n{review.reviewer} has reviewed {len(review.items) - left} of {len(review.items)} runs."
    if left:
        message += " Repeat the command to continue."
    _say(message)


def _ask(review: Review, item: ReviewItem, question: Question) -> None:
    answers = review.answers_to(question)
    click.echo()
    _say(question.text)
    _say("  ".join(f"[{number}] {answer}" for number, answer in enumerate(answers, 1)))
    choices = {str(number): answer for number, answer in enumerate(answers, 1)} | {
        name: name for name in answers
    }
    while True:
        typed, _, note = click.prompt(one_line(question.id)).partition(":")
        typed = typed.strip().lower()
        if typed in choices:
            return review.answer(item, question.id, choices[typed], note.strip())
        if typed == "s":
            return None
        if typed == "q":
            raise click.Abort
        _say(KEYS)


def _say(text: str) -> None:
    click.echo(textwrap.fill(printable(text), 100, replace_whitespace=False, break_on_hyphens=False))
