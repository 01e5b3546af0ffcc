"""What is added to a study after its runs: labels, gate decisions and earlier scores. Append only."""

import fcntl
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar, Literal, TypeVar

from pydantic import BaseModel, Field, ValidationError

from memkit.errors import MemkitError
from memkit.storage.database import RunTable, open_runs
from memkit.storage.manifest import now
from memkit.storage.study_folder import DATABASE, JOURNAL


class Entry(BaseModel, frozen=True):
    table: ClassVar[str]
    at: str = Field(default_factory=now)


class Label(Entry, frozen=True):
    table: ClassVar = "labels"
    run_id: str
    reviewer: str
    reviewer_kind: Literal["person", "model"]
    question: str
    answer: str
    note: str = ""
    blind: bool

    @property
    def who(self) -> str:
        return self.reviewer + " (model)" * (self.reviewer_kind == "model")


class Decision(Entry, frozen=True):
    table: ClassVar = "decisions"
    attempts: int
    allows_deployment: bool
    intent: str | None
    allowed_actions: list[str]
    denied_actions: list[str]
    reasons: list[str]
    changes: list[str]  # to the protocol and fixtures since the runs
    condition: str | None = None


class EarlierScore(Entry, frozen=True):
    table: ClassVar = "earlier_scores"
    run_id: str
    changed: list[str]
    earlier: dict[str, Any]  # the whole row


E = TypeVar("E", bound=Entry)


def read(study: Path, kind: type[E]) -> list[E]:
    file = study / JOURNAL / f"{kind.table}.jsonl"
    lines = filter(bytes.strip, _whole_lines(file.read_bytes()).split(b"\n")) if file.exists() else ()
    try:
        return [kind.model_validate_json(line) for line in lines]
    except ValidationError:
        raise MemkitError(f"{file} has a damaged line; restore the file, or remove that line.") from None


def append(study: Path, entries: Sequence[Entry]) -> None:
    """Entries of one kind. The file is the record, and runs.db has a copy for queries."""
    if not entries:
        return
    (study / JOURNAL).mkdir(exist_ok=True)
    with (study / JOURNAL / f"{entries[0].table}.jsonl").open("a+b") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        file.seek(0)
        stored = file.read()
        whole = _whole_lines(stored)
        file.truncate(min(len(whole), len(stored)))
        file.write(whole[len(stored) :])
        file.write("".join(entry.model_dump_json() + "\n" for entry in entries).encode())
        file.flush()
        os.fsync(file.fileno())
        with open_runs(study / DATABASE) as table:
            mirror(study, table)


def _whole_lines(data: bytes) -> bytes:
    """Without a last line that a killed writer did not finish. One that only lacks its line end is kept."""
    start = data.rfind(b"\n") + 1
    try:
        json.loads(data[start:])
    except ValueError:
        return data[:start]
    return data + b"\n"


def mirror(study: Path, table: RunTable) -> None:
    for kind in Entry.__subclasses__():
        table.replace(kind.table, [entry.model_dump() for entry in read(study, kind)])
