"""Finds pairs of fixes in a repository that could be a lesson and its task."""

import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from memkit.authoring.history import History
from memkit.authoring.paths import source_among
from memkit.errors import MemkitError
from memkit.fixture.protection import TESTS, matches

COMMITS = 3000
MOST_SOURCE_FILES = 5  # more is a feature or a refactoring
FIX = re.compile(
    r"(?i)\b(fix\w*|bugs?|correct\w*|repair\w*|mend\w*|handl\w+|avoid\w*|prevent\w*|regression|crash\w*)\b"
)


@dataclass(frozen=True)
class Candidate:
    lesson: str
    lesson_subject: str
    task: str
    task_subject: str
    shared_files: list[str]
    needs_reverify: bool  # a file of the lesson's changed in between


@dataclass(frozen=True)
class Change:
    id: str
    subject: str
    source: frozenset[str]
    has_tests: bool
    is_fix: bool


def suggest_commits(repository: str | Path, *, tests: Sequence[str] = (), limit: int = 15) -> list[Candidate]:
    """Each commit that changed tests and source, with the last one before it that shares a source file.

    Pairs whose messages both speak of a fix come first, and among like pairs the newest.
    """
    last_touched: dict[str, int] = {}
    last_tested: dict[str, int] = {}
    last_fixed: dict[str, int] = {}
    changes, ranked = list(_changes(History.at(repository), tests or TESTS)), []
    for place, task in enumerate(changes):
        if task.has_tests and 0 < len(task.source) <= MOST_SOURCE_FILES:
            fixes, others = (
                [last[name] for name in task.source if name in last] for last in (last_fixed, last_tested)
            )
            if others:
                lesson = changes[earlier := max(fixes or others)]
                moved_on = any(last_touched[name] != earlier for name in lesson.source)
                shared = sorted(lesson.source & task.source)
                pair = Candidate(lesson.id, lesson.subject, task.id, task.subject, shared, moved_on)
                ranked.append(((lesson.is_fix + task.is_fix, place), pair))
            last_tested |= dict.fromkeys(task.source, place)
            last_fixed |= dict.fromkeys(task.source if task.is_fix else (), place)
        last_touched |= dict.fromkeys(task.source, place)
    return [pair for _, pair in sorted(ranked, key=lambda entry: entry[0], reverse=True)[:limit]]


def _changes(history: History, tests: Sequence[str]) -> Iterator[Change]:
    """Along the first parents of HEAD, oldest first. A root commit is left out, having nothing before it."""
    if not history.git("rev-list", "-1", "--all"):
        raise MemkitError(f"{history.path} has no commits; name a clone with history.")
    listed = history.git("rev-list", "--first-parent", "--parents", f"-{COMMITS}", "--reverse", "HEAD")
    pairs = b"".join(b" ".join(line.split()[:2]) + b"\n" for line in listed.splitlines() if b" " in line)
    options = ("--stdin", "-r", "-z", "--name-only", "--no-renames", "--format=%x01%H%x00%s%x00%b%x00")
    pieces = re.split(rb"\x01([0-9a-f]{40,64})\0", history.git("diff-tree", *options, stdin=pairs))
    for full, entry in zip(pieces[1::2], pieces[2::2], strict=True):
        *message, files = entry.split(b"\0", 2)
        subject, body = (part.decode(errors="replace") for part in message)
        if subject.startswith("Merge ") and body.strip():
            subject = body.strip().partition("\n")[0]
        names = [os.fsdecode(name) for name in files.lstrip(b"\0\n").split(b"\0") if name]
        tested = any(matches(name, tests) for name in names)
        yield Change(
            full[:10].decode(),
            subject,
            frozenset(source_among(names, tests)),
            tested,
            bool(FIX.search(subject)),
        )
