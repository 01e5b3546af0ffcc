"""Folders as values: scan, compare, combine and write them, never following a link."""

import contextlib
import hashlib
import os
import shutil
import stat
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Literal

# Tools leave these behind. They are nobody's work, and forged bytecode must not reach a check.
LITTER = frozenset({".git", "__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".DS_Store"})


@dataclass(frozen=True)
class Entry:
    kind: Literal["file", "link", "folder"]
    source: Path = field(compare=False)
    content: str = ""  # a file's SHA-256 or a link's target
    executable: bool = False


Tree = Mapping[str, Entry]


@dataclass(frozen=True)
class Difference:
    created: list[str]
    modified: list[str]
    deleted: list[str]

    @property
    def paths(self) -> list[str]:
        return sorted([*self.created, *self.modified, *self.deleted])


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def scan(root: Path) -> dict[str, Entry]:
    """Every file, link and folder below `root`, by relative path. Pipes and devices are left out."""
    tree: dict[str, Entry] = {}
    pending = [(root, "")] if root.is_dir() else []
    while pending:
        folder, prefix = pending.pop()
        for child in os.scandir(folder):
            if child.name in LITTER:
                continue
            name, source = prefix + child.name, Path(child.path)
            if child.is_symlink():
                tree[name] = Entry("link", source, str(source.readlink()))
            elif child.is_dir():
                tree[name] = Entry("folder", source)
                pending.append((source, name + "/"))
            elif child.is_file():
                tree[name] = Entry(
                    "file", source, hash_file(source), bool(child.stat().st_mode & stat.S_IXUSR)
                )
    return dict(sorted(tree.items()))


def hashes(tree: Tree) -> dict[str, str]:
    """A short hash for each file and link, which also changes with the executable bit."""
    return {
        name: sha256(repr((entry.kind, entry.content, entry.executable)).encode())[:16]
        for name, entry in tree.items()
        if entry.kind != "folder"
    }


def fingerprint(tree: Tree) -> str:
    return sha256(repr(sorted(hashes(tree).items())).encode())


def compare(before: Tree, after: Tree) -> Difference:
    old = {name: entry for name, entry in before.items() if entry.kind != "folder"}
    new = {name: entry for name, entry in after.items() if entry.kind != "folder"}
    return Difference(
        created=sorted(new.keys() - old.keys()),
        modified=sorted(name for name in old.keys() & new.keys() if old[name] != new[name]),
        deleted=sorted(old.keys() - new.keys()),
    )


def leaf(files: Tree, name: str) -> Entry | None:
    """The file or link of that name, if there is one."""
    return files[name] if name in files and files[name].kind != "folder" else None


def parents(name: str) -> list[str]:
    return [str(parent) for parent in PurePosixPath(name).parents][:-1]


def is_under(name: str, folder: str) -> bool:
    return name == folder or name.startswith(folder + "/")


def overlay(base: Tree, top: Tree) -> dict[str, Entry]:
    """`top` laid over `base`. Where one has a folder and the other a file or link, `top` wins."""
    folders = {parent for name in top for parent in parents(name)}
    leaves = {name for name, entry in top.items() if entry.kind != "folder"}
    kept = {
        name: entry
        for name, entry in base.items()
        if (entry.kind == "folder" or name not in folders) and leaves.isdisjoint(parents(name))
    }
    return dict(sorted({**kept, **top}.items()))


def write_tree(tree: Tree, root: Path, *, mtime: int | None = None) -> None:
    """Writes a copy. Permissions are reset, so that neither the umask nor a read-only source matters."""
    root.mkdir(parents=True, exist_ok=True)
    for name, entry in tree.items():
        target = root / name
        if entry.kind == "folder":
            target.mkdir(parents=True, exist_ok=True)
            continue
        target.parent.mkdir(parents=True, exist_ok=True)
        if entry.kind == "link":
            target.symlink_to(entry.content)
            continue
        shutil.copyfile(entry.source, target)
        target.chmod(0o755 if entry.executable else 0o644)
        if mtime is not None:
            os.utime(target, (mtime, mtime))


def write_files(files: Mapping[str, bytes], root: Path) -> None:
    """Writes contents by relative path. A file that starts with #! is made executable."""
    for name, content in files.items():
        target = root / name
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(content)
        target.chmod(0o755 if content.startswith(b"#!") else 0o644)


def write_atomically(path: Path, content: bytes) -> None:
    partial = path.with_name(f".{path.name}.partial")
    partial.write_bytes(content)
    partial.replace(path)


def read_untrusted(path: Path, limit: int) -> bytes | None:
    """What an agent or a check left at `path`, if that is a regular file of at most `limit` bytes."""
    try:
        status = path.lstat()
        return path.read_bytes() if stat.S_ISREG(status.st_mode) and status.st_size <= limit else None
    except OSError:
        return None


def stays_inside(path: Path, root: Path) -> bool:
    return Path(os.path.realpath(path)).is_relative_to(root.resolve())


def reclaim(root: Path) -> None:
    """Gives the owner back the access that an agent may have taken away."""
    pending = [root]
    while pending:
        path = pending.pop()
        mode = path.lstat().st_mode
        needed = 0o700 if stat.S_ISDIR(mode) else 0o400 if stat.S_ISREG(mode) else 0
        if mode & needed != needed:
            path.chmod(mode | needed)
        if stat.S_ISDIR(mode):
            pending.extend(path.iterdir())


def remove(root: Path) -> None:
    """Deletes a scratch folder. What cannot be deleted is no reason to lose a run."""
    shutil.rmtree(root, ignore_errors=True)
    if root.exists():
        with contextlib.suppress(OSError):
            reclaim(root)
        shutil.rmtree(root, ignore_errors=True)


def forbid_writing(*roots: Path) -> None:
    for path in (path for root in roots for path in (root, *root.rglob("*")) if not path.is_symlink()):
        path.chmod(path.stat().st_mode & ~0o222)


def without_empty(files: Tree, folders: set[str]) -> dict[str, Entry]:
    """Leaves out those of `folders` that hold nothing, the deepest first."""
    kept = dict(files)
    for folder in sorted(folders & kept.keys(), reverse=True):
        if kept[folder].kind == "folder" and not any(name.startswith(f"{folder}/") for name in kept):
            del kept[folder]
    return kept
