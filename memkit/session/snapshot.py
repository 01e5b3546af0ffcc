"""Takes what the agent left, once it has stopped, into the run folder."""

import difflib
import json

from memkit import tree
from memkit.memory.helper.record import RECORD_BYTES
from memkit.memory.helper.store import STORE
from memkit.sandbox.room import Room
from memkit.session.folder import FileChange, RunFolder

FILE_BYTES = 4 * 1024 * 1024  # a larger file is checked, but not kept
KEPT_BYTES = 64 * 1024 * 1024  # for each run
DIFF_BYTES = 256 * 1024
TRAJECTORY_BYTES = 64 * 1024 * 1024
TRAJECTORY = "trajectory.json"


def take_work(room: Room, project: tree.Tree) -> tuple[tree.Tree, dict[str, str]]:
    """The workspace with the store taken away, and the store's files."""
    if room.workspace.is_symlink() or not room.workspace.is_dir():
        return {}, {}
    tree.reclaim(room.workspace)
    files = tree.scan(room.workspace)
    store = {name: entry for name, entry in files.items() if tree.is_under(name, STORE)}
    work = {name: entry for name, entry in files.items() if name not in store}
    # The folder that only held the store goes with it.
    for parent in tree.parents(STORE):
        empty = (
            parent in work
            and work[parent].kind == "folder"
            and not any(n.startswith(parent + "/") for n in work)
        )
        if empty and parent not in project:
            del work[parent]
    own = {name: entry for name, entry in project.items() if tree.is_under(name, STORE)}
    contents = {name: tree.read_untrusted(entry.source, RECORD_BYTES) for name, entry in store.items()}
    texts = {name: data.decode(errors="replace") for name, data in contents.items() if data is not None}
    return tree.overlay(work, own), texts


def keep_changes(folder: RunFolder, project: tree.Tree, work: tree.Tree) -> list[FileChange]:
    """Stores each changed file and a diff for reading."""
    changes, diff, room_left = [], [], KEPT_BYTES
    for path in tree.compare(project, work).paths:
        old, new = (_leaf(files, path) for files in (project, work))
        content = _content(new, min(FILE_BYTES, room_left))
        kept = new and new.kind == "file" and content is not None
        room_left -= len(content or b"")
        changes.append(
            FileChange(
                path=folder.redactor.text(path),
                change="deleted" if not new else "modified" if old else "created",
                sha256=folder.keep_file(content or b"") if kept else None,
                link=folder.redactor.text(new.content) if new and new.kind == "link" else None,
                executable=bool(new and new.executable),
            )
        )
        labels = (f"a/{path}" if old else "/dev/null", f"b/{path}" if new else "/dev/null")
        diff += _diff(labels, _content(old, DIFF_BYTES), content and folder.redactor.data(content))
    folder.write(folder.DIFF, "".join(diff).encode(errors="backslashreplace"))
    return changes


def keep_trajectory(folder: RunFolder, room: Room) -> None:
    data = None if room.out.is_symlink() else tree.read_untrusted(room.out / TRAJECTORY, TRAJECTORY_BYTES)
    if data is None:
        return
    try:
        folder.write_json(folder.TRAJECTORY, json.loads(data.decode("utf-8-sig", errors="replace")))
    except (ValueError, RecursionError):
        folder.write(folder.TRAJECTORY, data)


def _leaf(files: tree.Tree, path: str) -> tree.Entry | None:
    return files[path] if path in files and files[path].kind != "folder" else None


def _content(entry: tree.Entry | None, limit: int) -> bytes | None:
    if not entry:
        return b""
    if entry.kind == "link":
        return f"link to {entry.content}\n".encode(errors="backslashreplace")
    return tree.read_untrusted(entry.source, limit)


def _diff(labels: tuple[str, str], old: bytes | None, new: bytes | None) -> list[str]:
    header = f"--- {labels[0]}\n+++ {labels[1]}\n"
    if old is None or new is None or len(new) > DIFF_BYTES or b"\0" in old + new:
        return [header, "(binary, or too large to show)\n"]
    lines = [
        [line.decode(errors="replace") for line in data.splitlines(keepends=True)] for data in (old, new)
    ]
    diff = difflib.unified_diff(lines[0], lines[1], *labels)
    return [line if line.endswith("\n") else line + "\n\\ No newline at end of file\n" for line in diff] or [
        header
    ]
