"""Keeps the evidence for applicability: the text of the tracked files, and when the agent edited."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import lru_cache
from pathlib import Path

from memkit import tree
from memkit.models.activity import Activity, FileEdit, TrackedFile
from memkit.models.condition import INSTRUCTION_FILES
from memkit.models.run_spec import RunSpec
from memkit.passages import TEXT_BYTES, normalise, texts_of
from memkit.session.edit_watcher import Change, Watched, watching_edits
from memkit.session.session import Session
from memkit.transcripts.actions.file_text import LineFinder, lines_of

MOST_EDITS = 300  # the earliest are kept, and files of the project before new ones
NEW_WORDS = 40
TRACKED_BYTES = 4 * TEXT_BYTES


def watching(session: Session) -> AbstractContextManager[Watched]:
    if not _is_needed(session.spec):
        return nullcontext(Watched())
    return watching_edits(session.workspace.project, session.task.project)


def keep_activity(session: Session, work: tree.Tree, watched: Watched) -> None:
    if not _is_needed(session.spec):
        return
    root, paths = session.task.checker.repository.root, _tracked_paths(session.spec)
    activity = Activity(
        session=watched.session,
        edits=list(_edits(session, work, watched)),
        tracked=_tracked_files(root, session.task.proof.revision, paths) if paths else {},
    )
    session.folder.write_json(session.folder.ACTIVITY, activity.model_dump(exclude_defaults=True))


def _is_needed(spec: RunSpec) -> bool:
    return bool(spec.tracked_files or spec.control_spec or spec.criteria)


def _tracked_paths(spec: RunSpec) -> tuple[str, ...]:
    look_at = spec.control_spec.look_at if spec.control_spec else []
    return tuple(sorted({*look_at, *(path for paths in spec.tracked_files.values() for path in paths)}))


def _edits(session: Session, work: tree.Tree, watched: Watched) -> Iterator[FileEdit]:
    project, delivered, seen = session.task.project, session.delivered, watched.changes
    undone = (
        path
        for path in seen
        if path in project
        and not (delivered.is_memory(path) or path in delivered.blocks or path.endswith(INSTRUCTION_FILES))
    )
    paths = dict.fromkeys([*undone, *tree.compare(project, work).paths])
    ordered = sorted(paths, key=lambda path: (path not in project, path not in seen, _start(seen.get(path))))
    for path in ordered[:MOST_EDITS]:
        # A folder that is moved takes its files with it, and only the folder has an event.
        change = next((seen[one] for one in (path, *tree.parents(path)) if one in seen), None)
        before, after = (_text(files, path) for files in (project, work))
        old_words = set(normalise(before).split())
        words = normalise((change and change.first_text) or after).split()
        yield FileEdit(
            path=path,
            created=path not in project,
            in_solution=path not in project and path in session.task.solution,
            first=change.first if change else None,
            last=change.last if change else None,
            new_words=[word for word in dict.fromkeys(words) if word not in old_words][:NEW_WORDS],
        )


def _start(change: Change | None) -> float:
    return change.first[0] if change else 0


def _text(files: tree.Tree, path: str, most_bytes: int = TEXT_BYTES) -> str:
    content = tree.read_untrusted(files[path].source, most_bytes) if path in files else None
    return "" if not content or b"\0" in content else content.decode(errors="replace")


@lru_cache(maxsize=256)  # it reads the whole project, and is the same for every run of a task
def _tracked_files(root: Path, revision: str, paths: tuple[str, ...]) -> dict[str, TrackedFile]:
    project = tree.scan(root)
    lines = {path: lines_of(_text(project, path, TRACKED_BYTES)) for path in paths if path in project}
    finder = LineFinder(line for own in lines.values() for line in own)
    found = {name: finder.find(text) for name, text in texts_of(project).items()}
    tracked = {}
    for path in paths:
        if path in lines:
            elsewhere = {line for name in found if name != path for line in found[name]}
            tracked[path] = TrackedFile(lines=lines[path], shared=sorted(elsewhere & {*lines[path]}))
        else:
            folder = next((one for one in tree.parents(path) if one in project), "")
            beside = (name.rpartition("/") for name in project)
            tracked[path] = TrackedFile(exists=False, beside=[name for at, _, name in beside if at == folder])
    return tracked
