"""Stores an agent's changes to the project in its run folder, and rebuilds the work from there."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path, PurePosixPath

from memkit import tree
from memkit.diff import diff_file
from memkit.fixtures.byproducts import Byproducts, find_byproducts, new_folder, without
from memkit.fixtures.protection import Protection
from memkit.fixtures.repository import EPOCH
from memkit.fixtures.submission import order_of_writing
from memkit.limits import KEPT_FILE_BYTES, WORK
from memkit.models.outcome import FileChange, Outcome
from memkit.storage.run_folder import RunFolder

# The project's own files, new files and by-products have these each, so that none crowds out another.
KEPT_BYTES = 64 * 1024 * 1024
DIFF_CHARACTERS = 16_000_000


def keep_work(
    folder: RunFolder, project: tree.Tree, work: tree.Tree, outcome: Outcome, protection: Protection
) -> None:
    byproducts = find_byproducts(project, work, protection)
    outcome.changes = _keep_changes(folder, project, work, byproducts)
    order = order_of_writing(project, work, byproducts)
    outcome.written = {folder.redactor.text(name): place for name, place in order.items()}
    if (empty := empty_folders(work)) != empty_folders(project):
        outcome.folders = [folder.redactor.text(name) for name in empty]


def _keep_changes(
    folder: RunFolder, project: tree.Tree, work: tree.Tree, byproducts: Byproducts
) -> list[FileChange]:
    """Stores each changed file, and a diff for reading that starts with the source."""
    difference = tree.compare(project, work)
    source = {*difference.created} - byproducts.left_out - byproducts.given
    own = _bulk_last([*difference.modified, *difference.deleted], project, work)
    new = _bulk_last(sorted(source), project, work)
    others = [*sorted(byproducts.given), *_bulk_last(sorted(byproducts.left_out), project, work)]
    hashes = _keep_files(folder, own, work, KEPT_BYTES)
    hashes |= _keep_files(folder, new, work, KEPT_FILE_BYTES) | _keep_files(
        folder, others, work, KEPT_FILE_BYTES
    )
    diffs = _diffs(folder, own, project, work) | _diffs(folder, new, project, work)
    rest = _diffs(folder, others, project, work)
    parts = [text for part in (diffs, rest) for _, text in sorted(part.items())]
    if len(parts) < len(difference.paths):
        parts.append("(any further files are left out)\n")
    folder.write(folder.DIFF, "".join(parts).encode(errors="backslashreplace"))

    def change(path: str) -> FileChange:
        old, new = (tree.leaf(files, path) for files in (project, work))
        return FileChange(
            path=folder.redactor.text(path),
            change="deleted" if not new else "modified" if old else "created",
            sha256=hashes.get(path),
            link=folder.redactor.text(new.content) if new and new.kind == "link" else None,
            executable=bool(new and new.executable),
            left_out=path in byproducts.left_out,
        )

    return list(map(change, difference.paths))


def _bulk_last(paths: Sequence[str], project: tree.Tree, work: tree.Tree) -> list[str]:
    """Bulk comes as much data of one type in one place, so files are ordered by the size of that group."""

    def group(path: str) -> tuple[str, str]:
        return new_folder(project, path) or path.rpartition("/")[0], PurePosixPath(path).suffix

    totals: Counter[tuple[str, str]] = Counter()
    for path in paths:
        totals[group(path)] += sum(files[path].size for files in (project, work) if path in files)
    return sorted(paths, key=lambda path: (totals[group(path)], path.count("/")))


def _keep_files(folder: RunFolder, paths: Sequence[str], work: tree.Tree, file_bytes: int) -> dict[str, str]:
    hashes, bytes_left = {}, KEPT_BYTES
    for path in (path for path in paths if tree.leaf(work, path)):
        if (content := tree.read_untrusted(work[path].source, min(file_bytes, bytes_left))) is not None:
            hashes[path] = folder.keep_file(content)
            bytes_left -= len(content)
    return hashes


def _diffs(folder: RunFolder, paths: Sequence[str], project: tree.Tree, work: tree.Tree) -> dict[str, str]:
    diffs, characters_left = {}, DIFF_CHARACTERS
    for path in paths:
        if characters_left > 0:
            diffs[path] = diff_file(path, project, work, folder.redactor.data)
            characters_left -= len(diffs[path])
    return diffs


def empty_folders(files: tree.Tree) -> list[str]:
    holders = {name.rpartition("/")[0] for name in files}
    return [name for name, entry in files.items() if entry.kind == "folder" and name not in holders]


def rebuild_work(folder: RunFolder, project: tree.Tree, target: Path) -> tree.Tree | None:
    """Writes the work as the agent left it, less any by-products that no check gets and that were not kept.

    None if another file was too large to keep, or had a secret masked.
    """
    outcome = folder.outcome()
    if not outcome or outcome.changes is None:
        return None
    left = {one.path: _kept_entry(folder, one) for one in outcome.changes if one.change != "deleted"}
    left_out = frozenset(change.path for change in outcome.changes if change.left_out)
    folders = empty_folders(project) if outcome.folders is None else outcome.folders
    folders = [*folders, *{parent for name in left_out for parent in tree.parents(name)}]
    paths = {*folders, *(change.path for change in outcome.changes)}
    changed = {name: tree.FileEntry("folder", str(target)) for name in folders}
    changed |= {name: entry for name, entry in left.items() if entry}
    lost = {name for name in paths if _is_garbled(name) or (name in left and not left[name])}
    leaves = {name for name, entry in changed.items() if entry.kind != "folder"}
    # A study may come from a stranger, and must write nothing outside `target`.
    if any(
        name.startswith("/") or ".." in name.split("/") or leaves & {*tree.parents(name)} for name in changed
    ):
        return None
    kept = {name: entry for name, entry in project.items() if entry.kind != "folder" and name not in paths}
    work: tree.Tree = tree.overlay(kept, changed)
    if lost:  # all by-products go, since a part of a tool's folder could be taken for source
        work = without(work, project, left_out)
    if any(name in work or (name not in left_out and name not in changed) for name in lost):
        return None
    order = dict.fromkeys(leaves, 1) if outcome.written is None else outcome.written
    dated = {name: replace(work[name], delay_s=place) for name, place in order.items() if name in work}
    tree.write_tree({**work, **dated}, target, mtime=EPOCH)
    return tree.scan(target, WORK)


def _kept_entry(folder: RunFolder, change: FileChange) -> tree.FileEntry | None:
    kept = folder.root / folder.FILES / str(change.sha256)
    if change.link is not None:
        return tree.FileEntry("link", str(kept), change.link)
    if kept.is_file() and b"[redacted:" not in kept.read_bytes():
        return tree.FileEntry("file", str(kept), "", change.executable)
    return None


def _is_garbled(name: str) -> bool:
    return "[redacted:" in name or "\\udc" in name
