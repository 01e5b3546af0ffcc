"""Stores an agent's changes to the project in its run folder, and rebuilds the work from there."""

from pathlib import Path

from memkit import tree
from memkit.diff import diff_file
from memkit.limits import WORK
from memkit.models.outcome import FileChange, Outcome
from memkit.storage.run_folder import RunFolder

FILE_BYTES = 4 * 1024 * 1024  # a larger file is checked, but not kept
KEPT_BYTES = 64 * 1024 * 1024  # for each run
DIFF_CHARACTERS = 16_000_000  # for each run


def keep_work(folder: RunFolder, project: tree.Tree, work: tree.Tree, outcome: Outcome) -> None:
    outcome.changes = _keep_changes(folder, project, work)
    if (empty := empty_folders(work)) != empty_folders(project):
        outcome.folders = [folder.redactor.text(name) for name in empty]


def _keep_changes(folder: RunFolder, project: tree.Tree, work: tree.Tree) -> list[FileChange]:
    """Stores each changed file and a diff for reading."""
    changes, diff, bytes_left, diff_left = [], [], KEPT_BYTES, DIFF_CHARACTERS
    for path in tree.compare(project, work).paths:
        old, new = (tree.leaf(files, path) for files in (project, work))
        content = tree.read_untrusted(new.source, min(FILE_BYTES, bytes_left)) if new else None
        bytes_left -= len(content or b"")
        changes.append(
            FileChange(
                path=folder.redactor.text(path),
                change="deleted" if not new else "modified" if old else "created",
                sha256=None if content is None else folder.keep_file(content),
                link=folder.redactor.text(new.content) if new and new.kind == "link" else None,
                executable=bool(new and new.executable),
            )
        )
        if diff_left > 0:
            diff.append(diff_file(path, project, work, folder.redactor.data))
            diff_left -= len(diff[-1])
            if diff_left <= 0:
                diff.append("(any further files are left out)\n")
    folder.write(folder.DIFF, "".join(diff).encode(errors="backslashreplace"))
    return changes


def empty_folders(files: tree.Tree) -> list[str]:
    holders = {name.rpartition("/")[0] for name in files}
    return [name for name, entry in files.items() if entry.kind == "folder" and name not in holders]


def rebuild_work(folder: RunFolder, project: tree.Tree, target: Path) -> tree.Tree | None:
    """Writes the work as the agent left it. None if a file was too large to keep, or had a secret masked."""
    outcome = folder.outcome()
    if not outcome or outcome.changes is None:
        return None
    folders = empty_folders(project) if outcome.folders is None else outcome.folders
    changed = {name: tree.FileEntry("folder", str(target)) for name in folders}
    for change in (change for change in outcome.changes if change.change != "deleted"):
        kept = folder.root / folder.FILES / str(change.sha256)
        if change.link is not None:
            changed[change.path] = tree.FileEntry("link", str(kept), change.link)
        elif kept.is_file() and b"[redacted:" not in kept.read_bytes():
            changed[change.path] = tree.FileEntry("file", str(kept), "", change.executable)
        else:
            return None
    paths = [*folders, *(change.path for change in outcome.changes)]
    leaves = {name for name, entry in changed.items() if entry.kind != "folder"}
    # A study may come from a stranger, and must write nothing outside `target`.
    escapes = any(
        name.startswith("/") or ".." in name.split("/") or leaves & {*tree.parents(name)} for name in changed
    )
    if escapes or any("[redacted:" in name or "\\udc" in name for name in paths):
        return None
    kept_files = {
        name: entry for name, entry in project.items() if entry.kind != "folder" and name not in paths
    }
    tree.write_tree(tree.overlay(kept_files, changed), target)
    return tree.scan(target, WORK)
