"""The disposable folders of one session or one check."""

import os
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from memkit import tree
from memkit.aliases import aliases
from memkit.errors import MemkitError
from memkit.limits import FREE_BYTES

SETUP = "setup"  # the place of $MEMKIT_SETUP


@aliases(workspace="project")
@dataclass(frozen=True)
class Workspace:
    root: Path
    # A fixture's dependencies, by their place below `root`. They are read-only unless `installing`.
    attached: Mapping[str, Path] = field(default_factory=dict)
    installing: bool = False

    @property
    def programs(self) -> list[Path]:
        """The folders that come first on the PATH."""
        folders = ((place, name) for place in self.attached for name in ("bin", ".bin", "node_modules/.bin"))
        found = (
            self.root / place / name for place, name in folders if (self.attached[place] / name).is_dir()
        )
        return [self.kit / "bin", *found]

    def attach(self, attached: Mapping[str, Path], as_links: bool) -> "Workspace":
        """Call this after the project is written. A place that the project already uses is skipped."""
        free = {
            place: source
            for place, source in attached.items()
            if (self.root / place).parent.is_dir()
            and tree.stays_inside((self.root / place).parent, self.root)
            and not os.path.lexists(self.root / place)
        }
        for place in free if as_links else ():
            (self.root / place).symlink_to(free[place])
        return replace(self, attached=free) if free else self

    def refuse_full_disk(self) -> None:
        """On a full disk a program's failure is not its own, so it must not be graded."""
        disk = os.statvfs(self.root)
        if (disk.f_blocks and disk.f_bavail * disk.f_frsize < FREE_BYTES) or (
            disk.f_files and not disk.f_favail
        ):
            raise MemkitError("the disk of the temporary folder is full; free some space, or set TMPDIR")

    @cached_property
    def project(self) -> Path:
        """The code that is worked on, and the folder in which a command starts."""
        return self.root / "project"

    @cached_property
    def home(self) -> Path:
        return self.root / "home"

    @cached_property
    def tmp(self) -> Path:
        return self.root / "tmp"

    @cached_property
    def out(self) -> Path:
        """Where the program leaves a trajectory or a JUnit file."""
        return self.root / "out"

    @cached_property
    def kit(self) -> Path:
        """What memkit hands to the program, read-only. Its `bin` is first on the PATH."""
        return self.root / "kit"

    @cached_property
    def writable(self) -> tuple[Path, ...]:
        return self.project, self.home, self.tmp, self.out


@contextmanager
def scratch(prefix: str = "memkit-", parent: Path | None = None) -> Iterator[Path]:
    """A private temporary folder, removed afterwards whatever was done to it."""
    # A socket's path may have about 100 bytes, and one is made three levels below this folder.
    base = parent or Path("/tmp" if len(tempfile.gettempdir()) > 30 else tempfile.gettempdir()).resolve()
    folder = Path(tempfile.mkdtemp(prefix=prefix, dir=base))
    try:
        yield folder
    finally:
        tree.remove(folder)


@contextmanager
def new_workspace(parent: Path) -> Iterator[Workspace]:
    with scratch("", parent) as root:
        workspace = Workspace(root)
        for folder in (*workspace.writable, workspace.kit):
            folder.mkdir()
        yield workspace
