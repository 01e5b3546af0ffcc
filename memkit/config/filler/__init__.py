"""Invented lessons that bear on no task. They fill a store, so that a search has something to get wrong."""

import tomllib
from functools import cache
from pathlib import Path
from string import Template
from typing import Any

from memkit import tree
from memkit.memory.helper.record import check_draft, render
from memkit.memory.record_files import SEEDED_AT
from memkit.models.record import Record, record_path

MOST_RECORDS = 1000
TEXTS = {
    "title": "title",
    "problem": "problem",
    "rootCause": "root_cause",
    "resolution": "resolution",
    "whenToUse": "when_to_use",
}


@cache
def filler_records(count: int) -> list[Record]:
    """A smaller store is part of each larger one. No lesson is repeated until all have been used."""
    files = sorted(Path(__file__).parent.glob("*.toml")) if count else []
    topics = [tomllib.loads(file.read_text(encoding="utf-8"))["lesson"] for file in files]
    lessons = [lesson for one_of_each in zip(*topics, strict=True) for lesson in one_of_each]
    return [
        _record(lesson := lessons[number % len(lessons)], lesson["subjects"][number // len(lessons)])
        for number in range(count)
    ]


def _record(lesson: dict[str, Any], subject: str) -> Record:
    slug = subject.replace(" ", "-")
    draft = {key: Template(lesson[name]).substitute(subject=subject) for key, name in TEXTS.items()}
    verification = {
        "command": "the project's checks",
        "result": "Failed before the repair and passed (exit 0) after it.",
    }
    path, name = f"{slug}/{lesson['file']}", f"{slug}-{lesson['id']}"
    metadata = {
        "schemaVersion": 1,
        **check_draft(
            draft | {"id": name, "tags": lesson["tags"], "verification": verification, "files": [path]}
        ),
        "files": [{"path": path, "sha256": tree.sha256(name.encode())}],
        **dict.fromkeys(("createdAt", "updatedAt"), SEEDED_AT),
    }
    text = render(metadata).decode()
    return Record(id=name, role="unrelated", path=record_path(name), text=text, evidence_status="missing")
