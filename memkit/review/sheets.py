"""Exports review questions to a sheet, and imports the answers from one."""

import json
from collections.abc import Sequence
from pathlib import Path

from memkit.errors import MemkitError
from memkit.importers.sheet import read_sheet
from memkit.report.text import printable, to_csv
from memkit.review.session import Review
from memkit.storage import journal

COLUMNS = ("item", "question", "asks", "answers", "answer", "note", "gives_condition_away", "evidence")
CELL_CHARACTERS = 32_000  # about the most that a spreadsheet cell can hold


def export_review(review: Review, file: str | Path, limit: int | None = None) -> int:
    """Writes one row for each unanswered question, and returns the number of rows.

    The format is JSON if the file's name ends in .json or .jsonl, a workbook for .xlsx, and CSV otherwise.
    """
    file = Path(file)
    if file.exists() or review.study.owns(file):
        raise MemkitError(
            f"Cannot export to {file}: it already exists or is part of the study, so answers could be "
            "overwritten. Choose a new file name."
        )
    as_json, rows = file.suffix.lower() in (".json", ".jsonl"), []
    for item in review.open_items()[:limit]:
        evidence = review.evidence(item)
        text = evidence.text
        if not as_json and len(text) > CELL_CHARACTERS:
            text = (
                f"{text[: CELL_CHARACTERS // 2]}\n[shortened to fit a spreadsheet cell; "
                f"export to a .json file for the full text]\n{text[-CELL_CHARACTERS // 2 :]}"
            )
        for question in item.questions:
            asks = f"{question.text} {review.rubric.guidance}".strip()
            answers = ", ".join(review.answers_to(question))
            rows.append([item.code, question.id, asks, answers, "", "", ", ".join(evidence.giveaways), text])
    objects = [dict(zip(COLUMNS, row, strict=True)) for row in rows]
    if file.suffix.lower() == ".jsonl":
        file.write_text("".join(json.dumps(one) + "\n" for one in objects))
    elif file.suffix.lower() == ".xlsx":
        _write_workbook(file, [COLUMNS, *rows])
    else:
        # Without the byte order mark, Excel reads UTF-8 as another encoding.
        file.write_text(
            json.dumps(objects, indent=1) if as_json else "\ufeff" + to_csv(COLUMNS, rows), encoding="utf-8"
        )
    return len(rows)


def _write_workbook(file: Path, rows: Sequence[Sequence[str]]) -> None:
    import openpyxl  # slow to load, and most sheets are text

    book = openpyxl.Workbook()
    sheet = book.worksheets[0]
    for row in rows:
        sheet.append([printable(text) or None for text in row])
    for cell in (cell for cells in sheet.iter_rows() for cell in cells):
        # As text, neither the agent's words nor a reviewer's note can become a formula.
        cell.data_type, cell.number_format = "s", "@"
    book.save(file)


def import_review(review: Review, file: str | Path, *, sheet: str | None = None) -> int:
    """Stores the sheet's answers, or none if any is invalid. Returns the number of new answers."""
    items = {item.code: item for item in review.items}
    labels: dict[tuple[str, str], journal.Label] = {}
    for row in read_sheet(Path(file), COLUMNS, ("item", "question", "answer"), sheet).rows:
        item, name = items.get(str(row.cells.get("item")).lower()), str(row.cells.get("question")).lower()
        answer = row.cells.get("answer")
        # A rubric may offer a word, such as "na", that otherwise stands for an empty cell.
        word = row.unknown.get("answer", "").lower()
        if item and any(one.id == name and word in one.answers for one in item.questions):
            answer = word
        if answer is None:
            continue
        if not item:
            raise row.refuse(
                "item", f"{review.study.path} has no such item; use a sheet that was exported from this study"
            )
        if name not in (names := [question.id for question in item.questions]):
            raise row.refuse("question", f"this item has no such question; use one of {', '.join(names)}")
        try:
            label = review.label(item, name, answer, str(row.cells.get("note", "")))
        except MemkitError as error:
            raise row.refuse("answer", str(error).rstrip(".")) from None
        if labels.setdefault((item.code, name), label).answer != label.answer:
            raise row.refuse(
                "answer",
                "an earlier row gives a different answer to this question; remove one of the two rows",
            )
    return review.store(list(labels.values()))
