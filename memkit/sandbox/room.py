"""The disposable folders of one session or one check."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from memkit import tree


@dataclass(frozen=True)
class Room:
    root: Path

    @property
    def workspace(self) -> Path:
        return self.root / "project"

    @property
    def home(self) -> Path:
        return self.root / "home"

    @property
    def tmp(self) -> Path:
        return self.root / "tmp"

    @property
    def out(self) -> Path:
        """Where the program leaves a trajectory or a JUnit file."""
        return self.root / "out"

    @property
    def kit(self) -> Path:
        """What memkit hands to the program, read-only. Its `bin` is first on the PATH."""
        return self.root / "kit"

    @property
    def writable(self) -> tuple[Path, ...]:
        return self.workspace, self.home, self.tmp, self.out


@contextmanager
def scratch(prefix: str = "memkit-", parent: Path | None = None) -> Iterator[Path]:
    """A private temporary folder, removed afterwards whatever was done to it."""
    # A socket's path may have about 100 bytes, and one is made three levels below this folder.
    base = parent or (Path("/tmp") if len(tempfile.gettempdir()) > 30 else None)
    folder = Path(tempfile.mkdtemp(prefix=prefix, dir=base)).resolve()
    try:
        yield folder
    finally:
        tree.remove(folder)


@contextmanager
def new_room(parent: Path) -> Iterator[Room]:
    with scratch("", parent) as root:
        room = Room(root)
        for folder in (*room.writable, room.kit):
            folder.mkdir()
        yield room
