"""Takes what the agent left, once it has stopped, into the run folder."""

import json
from pathlib import Path

from memkit import tree
from memkit.diff import diff_file
from memkit.limits import WORK, TooLarge
from memkit.memory.base import Delivery
from memkit.memory.helper.record import RECORD_BYTES
from memkit.memory.helper.store import STORE
from memkit.models.outcome import FileChange, Outcome
from memkit.models.run_spec import RunSpec
from memkit.sandbox.workspace import Workspace
from memkit.session.settings import Invalid
from memkit.storage.run_folder import RunFolder
from memkit.transcripts.atif_writer import to_atif

FILE_BYTES = 4 * 1024 * 1024  # a larger file is checked, but not kept
KEPT_BYTES = 64 * 1024 * 1024  # for each run
DIFF_CHARACTERS = 16_000_000  # for each run
STORE_FILES = 20_000
TRAJECTORY_BYTES = 64 * 1024 * 1024


def take_work(workspace: Workspace, project: tree.Tree, has_store: bool) -> tuple[tree.Tree, dict[str, str]]:
    """The workspace with the store taken away, and the store's files."""
    if workspace.project.is_symlink() or not workspace.project.is_dir():
        return {}, {}
    try:
        files = tree.scan(workspace.project, WORK, restoring_access=True)
    except TooLarge as error:
        raise Invalid(f"its work is too large to check: it {error.cause}") from None
    if not has_store:
        return files, {}
    store = {name: entry for name, entry in files.items() if tree.is_under(name, STORE)}
    work = {name: entry for name, entry in files.items() if name not in store}
    # The folder that only held the store goes with it.
    work = tree.without_empty(work, {*tree.parents(STORE)} - project.keys())
    own = {name: entry for name, entry in project.items() if tree.is_under(name, STORE)}
    changed = {
        name: entry for name, entry in store.items() if entry.kind != "folder" and entry != own.get(name)
    }
    if len(changed) > STORE_FILES:
        raise Invalid(f"its store holds over {STORE_FILES:,} files, which is too many to keep")
    texts = {
        name: (tree.read_untrusted(entry.source, RECORD_BYTES) or b"").decode(errors="replace")
        for name, entry in changed.items()
    }
    return tree.overlay(work, own), texts


def keep_work(folder: RunFolder, project: tree.Tree, work: tree.Tree, outcome: Outcome) -> None:
    outcome.changes = _keep_changes(folder, project, work)
    if (empty := empty_folders(work)) != empty_folders(project):
        outcome.folders = [folder.redactor.text(name) for name in empty]


def keep_memory(
    folder: RunFolder,
    spec: RunSpec,
    delivery: Delivery,
    store: dict[str, str],
    loaded: bool | None,
    outcome: Outcome,
) -> None:
    before = dict(delivery.files)
    if any(tree.is_under(path, STORE) and path not in store for path in before):
        outcome.notes.append("the agent removed a seeded record from the store")
    # A corpus may be large, and run.json has it already.
    others = (record for record in spec.records if record.role == "unrelated" and not spec.control_spec)
    same = {record.path for record in others if store.get(record.path) == record.file_text}
    stores = {
        when: {path: files[path] for path in files if path not in same}
        for when, files in (("before", before), ("after", store))
    }
    given = {"prompt": delivery.prompt, "instructions": delivery.instructions, "instructions_loaded": loaded}
    folder.write_json(folder.MEMORY, {**stores, "unchanged": sorted(same), **given})


def keep_receipt(folder: RunFolder, workspace: Workspace) -> None:
    if not workspace.out.is_symlink() and (
        receipt := tree.read_untrusted(workspace.out / folder.RECEIPT, RECORD_BYTES)
    ):
        folder.write(folder.RECEIPT, receipt)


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
            diff += ["(any further files are left out)\n"] * (diff_left <= 0)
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
    changed = {name: tree.Entry("folder", str(target)) for name in folders}
    for change in (change for change in outcome.changes if change.change != "deleted"):
        kept = folder.root / folder.FILES / str(change.sha256)
        if change.link is not None:
            changed[change.path] = tree.Entry("link", str(kept), change.link)
        elif kept.is_file() and b"[redacted:" not in kept.read_bytes():
            changed[change.path] = tree.Entry("file", str(kept), "", change.executable)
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


def keep_trajectory(folder: RunFolder, workspace: Workspace) -> None:
    data = (
        None
        if workspace.out.is_symlink()
        else tree.read_untrusted(workspace.out / folder.TRAJECTORY, TRAJECTORY_BYTES)
    )
    if data is None:
        return
    try:
        folder.write_json(folder.TRAJECTORY, json.loads(data.decode("utf-8-sig", errors="replace")))
    except (ValueError, RecursionError):
        folder.write(folder.TRAJECTORY, data)


def write_trajectory(folder: RunFolder, spec: RunSpec) -> None:
    """Saves an agent's own format as ATIF too, for other tools."""
    if transcript := folder.transcript():
        run, prompt = spec.identity, folder.text(folder.PROMPT)
        document = to_atif(transcript, run.agent or "", run.agent_version, run.model, prompt)
        folder.write_json(folder.TRAJECTORY, document)
