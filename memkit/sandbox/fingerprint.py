"""Tells whether the software that a sandbox shows has changed, from the sizes and dates of its files.

Asking the programs for their versions would miss the libraries that they load and the programs that they
start.
"""

import contextlib
import hashlib
import os
import stat
import threading
from collections.abc import Collection, Iterator
from pathlib import Path

from memkit import tree
from memkit.sandbox.base import Sandbox
from memkit.sandbox.view import View, system_folders

# /usr has too many files to list. These change with every package that is installed there.
PACKAGE_DATABASES = (
    "/var/lib/dpkg/status",
    "/var/lib/rpm",
    "/usr/lib/sysimage/rpm",
    "/var/lib/pacman/local",
    "/lib/apk/db/installed",
    "/nix/var/nix/db/db.sqlite",
)
# Where the system's folders are changed by hand, by pip and by npm.
UNPACKAGED = ("etc", "usr/local", "usr/lib/python3*", "usr/lib64/python3*", "usr/lib/node_modules")


class Fingerprints:
    """Lists each folder once, so make a new one for each command."""

    def __init__(self) -> None:
        self._known: dict[tuple[object, ...], str] = {}
        self._lock = threading.Lock()

    def of_sandbox(self, sandbox: Sandbox) -> str | None:
        """None if there is no telling what its commands depend on."""
        if (parts := sandbox.depends_on()) is None or not (shown := self._of_view(sandbox.view)):
            return None
        return repr([shown, *(self.of_path(part) if isinstance(part, Path) else part for part in parts)])

    def _of_view(self, view: View) -> str | None:
        """None if it shows a system whose package manager is unknown."""
        places = [path for path, shown in view.boundaries if shown and path not in system_folders()]
        hidden = tuple(str(path) for path, shown in view.boundaries if not shown)
        programs = []
        if view.shows(Path("/usr")):
            if not (databases := [*map(Path, filter(os.path.exists, PACKAGE_DATABASES))]):
                return None
            places += [*databases, *(path for name in UNPACKAGED for path in sorted(Path("/").glob(name)))]
            programs = [self._of_programs(os.path.realpath(folder)) for folder in view.path]
        files = [self.of_path(path, hidden) for path in places]
        facts = view.boundaries, view.missing_links, view.path, view.env, programs, files
        return tree.sha256(repr(facts).encode())

    def of_path(self, path: Path, hidden: Collection[str] = ()) -> str:
        """A file, or a folder with all that lies below it."""
        below = tuple(one for one in hidden if tree.is_under(one, str(path)))
        return self._digest((path, below), _files(str(path), below))

    def _of_programs(self, folder: str) -> str:
        return self._digest((folder,), _programs(folder))

    def _digest(self, key: tuple[object, ...], listing: Iterator[str]) -> str:
        with self._lock:
            if key not in self._known:
                digest = hashlib.sha256()
                for line in listing:
                    digest.update(os.fsencode(line))
                self._known[key] = digest.hexdigest()
            return self._known[key]


def _files(root: str, hidden: Collection[str]) -> Iterator[str]:
    with contextlib.suppress(OSError):
        yield _line(root, os.stat(root))  # noqa: PTH116
    pending = [root]
    while pending:
        folder = pending.pop()
        for name, status in _children(folder, follow_links=False):
            if (path := f"{folder}/{name}") not in hidden:
                yield _line(path, status)
                if stat.S_ISDIR(status.st_mode):
                    pending.append(path)


def _programs(folder: str) -> Iterator[str]:
    for name, status in _children(folder, follow_links=True):
        yield _line(name, status)


def _children(folder: str, follow_links: bool) -> list[tuple[str, os.stat_result]]:
    """What cannot be read here cannot be read in a sandbox either."""
    children = []
    with contextlib.suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        try:
            for name in sorted({*os.listdir(descriptor)} - tree.IGNORED):  # noqa: PTH208
                try:
                    children.append((name, os.stat(name, dir_fd=descriptor, follow_symlinks=follow_links)))
                except OSError:
                    continue
        finally:
            os.close(descriptor)
    return children


def _line(name: str, status: os.stat_result) -> str:
    if stat.S_ISDIR(status.st_mode):  # its date changes whenever Python adds a __pycache__
        return f"{name}\0{status.st_mode}\n"
    # No program can set ctime back. But it also changes when uv links the file into another environment.
    changed = status.st_ctime_ns if status.st_nlink == 1 else 0
    return f"{name}\0{status.st_mode} {status.st_ino} {status.st_size} {status.st_mtime_ns} {changed}\n"
