"""Folders as values: scan, compare, combine and write them, never following a link.

Whatever is done for each file uses `os` and strings, since pathlib would double the cost of a run.
"""

import contextlib
import hashlib
import os
import stat
import subprocess
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from memkit.limits import FIXTURE, GIB, LARGE_FILE_BYTES, PATH_BYTES, Limit, TooLarge

# Tools leave these behind. They are nobody's work, and forged bytecode must not reach a check.
IGNORED = frozenset({".git", "__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".DS_Store"})
CHUNK_BYTES = 64 * 1024
MODES = (0o644, 0o755)  # of a copy: plain, and executable
NEW_FILE = os.O_WRONLY | os.O_CREAT | os.O_TRUNC


@dataclass(slots=True)
class FileEntry:
    kind: Literal["file", "link", "folder"]
    path: str = field(compare=False)
    content: str = ""  # a file's SHA-256 or a link's target
    executable: bool = False
    large: bool = False  # it was not read, and `content` is its size
    # Its date, if it has one name and the permissions of a copy, so that a hard link would do for a copy.
    plain_at_ns: int | None = field(default=None, compare=False)
    size: int = field(default=0, compare=False)
    mtime_ns: int = field(default=0, compare=False)
    delay_s: int = field(default=0, compare=False)  # a copy is dated this much after the rest of its tree
    data: bytes | None = field(default=None, compare=False)  # a copy gets this, if set, and not `path`

    @property
    def source(self) -> Path:
        return Path(self.path)


Tree = Mapping[str, FileEntry]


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


def with_content(entry: FileEntry, data: bytes) -> FileEntry:
    return replace(entry, kind="file", content=sha256(data), large=False, plain_at_ns=None, data=data)


def hash_file(path: str | Path) -> str:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        digest = hashlib.sha256(os.read(descriptor, CHUNK_BYTES))
        while chunk := os.read(descriptor, CHUNK_BYTES):
            digest.update(chunk)
    finally:
        os.close(descriptor)
    return digest.hexdigest()


def scan(root: Path, limit: Limit = FIXTURE, *, restoring_access: bool = False) -> dict[str, FileEntry]:
    """Every file, link and folder below `root`, by relative path. Pipes and devices are left out."""
    # Listed first, so that a folder over the limit is refused before any of it is read.
    tree = dict(sorted(_listing(root, limit, restoring_access)))
    for entry in tree.values():
        if entry.kind == "file" and not entry.large:
            entry.content = hash_file(entry.path)
    return tree


def _entry(path: str, status: os.stat_result) -> FileEntry | None:
    mode = status.st_mode
    if stat.S_ISREG(mode):
        large, plain = status.st_size > LARGE_FILE_BYTES, status.st_nlink == 1 and stat.S_IMODE(mode) in MODES
        content, date = str(status.st_size) if large else "", status.st_mtime_ns if plain else None
        executable = bool(mode & stat.S_IXUSR)
        return FileEntry("file", path, content, executable, large, date, status.st_size, status.st_mtime_ns)
    if stat.S_ISDIR(mode):
        return FileEntry("folder", path)
    return FileEntry("link", path, os.readlink(path)) if stat.S_ISLNK(mode) else None


def _listing(root: Path, limit: Limit, restoring_access: bool) -> Iterator[tuple[str, FileEntry]]:
    pending, entries, total = [(str(root), "")] if root.is_dir() else [], 0, 0
    if restoring_access and pending:
        _restore_access_to(str(root), root.stat().st_mode)
    while pending:
        folder, prefix = pending.pop()
        with os.scandir(folder) as children:
            for child in (child for child in children if child.name not in IGNORED):
                name = prefix + child.name
                if len(name) > PATH_BYTES // 4 and len(os.fsencode(name)) > PATH_BYTES:
                    raise TooLarge(root, f"has a path of over {PATH_BYTES:,} bytes")
                status = child.stat(follow_symlinks=False)
                mode, size = status.st_mode, status.st_size
                if size > LARGE_FILE_BYTES and not limit.large_files:
                    raise TooLarge(root, f"holds {name}, which is over {LARGE_FILE_BYTES // GIB} GiB")
                entries, total = entries + 1, total + (size if size <= LARGE_FILE_BYTES else 0)
                if entries > limit.entries:
                    raise TooLarge(root, f"holds over {limit.entries:,} files and folders")
                if total > limit.total_bytes:
                    raise TooLarge(root, f"holds over {limit.total_bytes // GIB} GiB")
                if restoring_access:
                    _restore_access_to(child.path, mode)
                if stat.S_ISDIR(mode):
                    pending.append((child.path, name + "/"))
                if entry := _entry(child.path, status):
                    yield name, entry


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
    differing = [name for name, entry in after.items() if before.get(name) != entry]
    pairs = [
        (name, leaf(before, name), leaf(after, name))
        for name in sorted([*differing, *before.keys() - after.keys()])
    ]
    return Difference(
        created=[name for name, old, new in pairs if new and not old],
        modified=[name for name, old, new in pairs if old and new],
        deleted=[name for name, old, new in pairs if old and not new],
    )


def leaf(files: Tree, name: str) -> FileEntry | None:
    """The file or link of that name, if there is one."""
    return files[name] if name in files and files[name].kind != "folder" else None


def parents(name: str) -> list[str]:
    """The nearest first."""
    found = []
    while name := name.rpartition("/")[0]:
        found.append(name)
    return found


def is_under(name: str, folder: str) -> bool:
    return name.startswith(folder) and name[len(folder) : len(folder) + 1] in ("", "/")


def overlay(base: Tree, top: Tree) -> dict[str, FileEntry]:
    """`top` laid over `base`. Where one has a folder and the other a file or link, `top` wins."""
    if not top:
        return dict(base)
    folders = {parent for name in top for parent in parents(name)}
    leaves = {name for name, entry in top.items() if entry.kind != "folder"}
    kept = {
        name: entry
        for name, entry in base.items()
        if (entry.kind == "folder" or name not in folders) and leaves.isdisjoint(parents(name))
    }
    return dict(sorted({**kept, **top}.items()))


def write_tree(tree: Tree, root: Path, *, mtime: int | None = None, reuse: Path | None = None) -> None:
    """Writes a copy. Permissions are reset, so that neither the umask nor a read-only source matters.

    Nobody needs the files below `reuse` again, so those that a copy would equal are linked.
    """
    folders, reused = _Folders(root), f"{reuse}/"
    as_copied = mtime * 10**9 if reuse and mtime else -1
    folders.make("")
    for name, entry in tree.items():
        if entry.kind == "folder":
            folders.make(name)
            continue
        target = folders.place_for(name)
        as_it_is = entry.plain_at_ns == as_copied and not entry.delay_s and entry.path.startswith(reused)
        if entry.kind == "link":
            os.symlink(entry.content, target)
        elif not ((entry.large or as_it_is) and _linked(entry.path, target)):
            _write(target, entry.data or entry.path, MODES[entry.executable], mtime and mtime + entry.delay_s)


def write_files(files: Mapping[str, bytes], root: Path) -> None:
    """Writes contents by relative path. A file that starts with #! is made executable."""
    folders = _Folders(root)
    for name, content in files.items():
        _write(folders.place_for(name), content, MODES[content.startswith(b"#!")])


class _Folders:
    """Makes each folder below a root once."""

    def __init__(self, root: Path) -> None:
        self._root = str(root)
        self._made: set[str] = set()

    def make(self, name: str) -> None:
        if name in self._made:
            return
        if name:
            with contextlib.suppress(FileExistsError):
                os.mkdir(self.place_for(name))
        elif not os.path.isdir(self._root):
            os.makedirs(self._root, exist_ok=True)
        self._made.add(name)

    def place_for(self, name: str) -> str:
        self.make(name.rpartition("/")[0])
        return f"{self._root}/{name}"


def _write(target: str, content: bytes | str, mode: int | None = None, mtime: int | None = None) -> None:
    """`content` is the bytes, or the path of a file that has them."""
    descriptor = os.open(target, NEW_FILE, 0o666)
    try:
        if isinstance(content, str):
            _copy(content, descriptor)
        else:
            _write_all(content, descriptor)
        if mode:
            os.fchmod(descriptor, mode)
        if mtime is not None:
            os.utime(descriptor, (mtime, mtime))
    except OSError as error:
        error.filename = error.filename or target
        raise
    finally:
        os.close(descriptor)


def _copy(path: str, target: int) -> None:
    source = os.open(path, os.O_RDONLY)
    try:
        while chunk := os.read(source, CHUNK_BYTES):
            _write_all(chunk, target)
    finally:
        os.close(source)


def _write_all(data: bytes, descriptor: int) -> None:
    while data:
        data = data[os.write(descriptor, data) :]


def _linked(source: str, target: str) -> bool:
    try:
        os.link(source, target)
    except OSError:  # on another filesystem
        return False
    return True


def write_atomically(path: Path, content: bytes) -> None:
    folder, name = os.path.split(path)
    partial = os.path.join(folder, f".{name}.partial")
    _write(partial, content)
    os.replace(partial, path)


def read_untrusted(path: Path, limit: int) -> bytes | None:
    """What an agent or a check left at `path`, if that is a regular file of at most `limit` bytes."""
    try:
        status = path.lstat()
        return path.read_bytes() if stat.S_ISREG(status.st_mode) and status.st_size <= limit else None
    except OSError:
        return None


def stays_inside(path: Path, root: Path) -> bool:
    return Path(os.path.realpath(path)).is_relative_to(root.resolve())


def restore_access(root: Path) -> None:
    """Gives the owner back the access that a program may have taken away."""
    pending = [root]
    while pending:
        path = pending.pop()
        _restore_access_to(str(path), mode := path.lstat().st_mode)
        if stat.S_ISDIR(mode):
            pending.extend(path.iterdir())


def _restore_access_to(path: str, mode: int) -> None:
    needed = 0o700 if stat.S_ISDIR(mode) else 0o400 if stat.S_ISREG(mode) else 0
    if mode & needed != needed:
        os.chmod(path, mode | needed)


def remove(root: Path) -> None:
    """Deletes a scratch folder in which nothing runs. What cannot be deleted is no reason to lose a run."""
    if root.is_symlink() or not root.is_dir():
        return
    folders = [str(root)]
    try:
        for folder in folders:
            for child in list(os.scandir(folder)):
                if child.is_dir(follow_symlinks=False):
                    folders.append(child.path)
                else:
                    os.unlink(child.path)
        for folder in reversed(folders):
            os.rmdir(folder)
    except OSError:  # a folder is locked, or lies deeper than a path can reach
        for command in (["chmod", "-R", "u+rwX"], ["rm", "-rf"]):
            with contextlib.suppress(OSError):
                subprocess.run([*command, root.absolute()], stderr=subprocess.DEVNULL)


def forbid_writing(*roots: Path) -> None:
    for path in (path for root in roots for path in (root, *root.rglob("*")) if not path.is_symlink()):
        path.chmod(path.stat().st_mode & ~0o222)


def without_empty(files: Tree, folders: set[str]) -> dict[str, FileEntry]:
    """Leaves out those of `folders` that hold nothing, the deepest first."""
    kept = dict(files)
    for folder in sorted(folders & kept.keys(), reverse=True):
        if kept[folder].kind == "folder" and not any(name.startswith(f"{folder}/") for name in kept):
            del kept[folder]
    return kept
