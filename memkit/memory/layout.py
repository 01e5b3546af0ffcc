"""Finds out where a memory system keeps records, by having it deliver some that teach nothing.

The answer does not depend on a run's own records, so it is the same in every condition.
"""

import posixpath
from collections.abc import Iterable
from dataclasses import dataclass

from memkit import tree
from memkit.memory.base import MemorySystem
from memkit.memory.helper.record import TEXT_LIMITS, check_path, render
from memkit.memory.record_files import SEEDED_AT
from memkit.models.record import RECORD_FOLDER, Record, record_path
from memkit.models.task import Task


@dataclass(frozen=True)
class Layout:
    folders: tuple[str, ...]  # whatever lies in these is memory
    files: tuple[str, ...] = ()  # all records share each of these
    examples: tuple[str, ...] = ()  # files that it may deliver in the folders
    in_instructions: bool = False


def layout_of(system: MemorySystem, task: Task) -> Layout:
    declared = tuple(system.owned_paths())
    samples = [_sample("example"), _sample("sample")]
    try:
        first, second = system.deliver(samples[:1]), system.deliver(samples)
        one, two = ({check_path(name): text for name, text in each.files.items()} for each in (first, second))
    except Exception:  # it may only take records that it has converted; a real fault shows in the session
        return Layout(declared)
    # Where each record gets a file of its own, the store is the nearest folder that holds them both.
    found = {
        max((posixpath.commonpath([new, old]) for old in one), key=len, default="")
        for new in two.keys() - one.keys()
    }
    # In a folder that the task has too, the agent's new files may well be work.
    inferred = (name for name in found if name == RECORD_FOLDER or (name and not belongs_to(task, name)))
    folders = declared or tuple(sorted(inferred))
    shared = (name for name, text in one.items() if two.get(name, text) != text)
    return Layout(
        folders=folders,
        files=tuple(name for name in shared if not lies_in(name, folders)),
        examples=tuple(name for name in one if lies_in(name, folders)),
        in_instructions=first.instructions != second.instructions,
    )


def lies_in(name: str, folders: Iterable[str]) -> bool:
    return any(tree.is_under(name, folder) for folder in folders)


def belongs_to(task: Task, path: str) -> bool:
    """Whether the project has this file or folder, or its solution adds it."""
    return path in task.project or any(tree.is_under(name, path) for name in task.solution)


def _sample(word: str) -> Record:
    metadata = {
        "schemaVersion": 1,
        "id": word,
        **dict.fromkeys(TEXT_LIMITS, word),
        "tags": [word],
        "verification": {"command": word, "result": word},
        "files": [{"path": f"{word}/{word}.txt", "sha256": tree.sha256(b"")}],
        **dict.fromkeys(("createdAt", "updatedAt"), SEEDED_AT),
    }
    text = render(metadata).decode()
    return Record(id=word, role="lesson", path=record_path(word), text=text, evidence_status="unchanged")
