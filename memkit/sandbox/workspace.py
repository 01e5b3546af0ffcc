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
    attached: Mapping[str, Path] = field(
        default_factory=dict
    )  # a fixture's dependencies, by place; read-only
    installing: bool = False  # they are being made, and may be written
    shared_kit: Path | None = None  # in place of its own, where the sandbox keeps it from being changed

    @property
    def programs(self) -> list[Path]:
        """The folders that come first on the PATH."""
        folders = ((place, name) for place in self.attached for name in ("bin", ".bin", "node_modules/.bin"))
        found = (
            self.root / place / name for place, name in folders if (self.attached[place] / name).is_dir()
        )
        return [self.kit / "bin", *found]

    def take_attachments(self, attached: Mapping[str, Path], as_links: bool) -> "Workspace":
        """Call it once the workspace is written. A place that the work has taken or blocked is left to it."""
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
        """What a program left on a full disk says nothing of the program."""
        disk = os.statvfs(self.root)
        if (disk.f_blocks and disk.f_bavail * disk.f_frsize < FREE_BYTES) or (
            disk.f_files and not disk.f_favail
        ):
            raise MemkitError("the disk of the temporary folder is full; make room, or set TMPDIR to another")

    @cached_property
    def project(self) -> Path:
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
        return self.shared_kit or self.root / "kit"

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
def new_workspace(parent: Path, shared_kit: Path | None = None) -> Iterator[Workspace]:
    with scratch("", parent) as root:
        workspace = Workspace(root, shared_kit=shared_kit)
        for folder in workspace.writable if shared_kit else (*workspace.writable, workspace.kit):
            folder.mkdir()
        yield workspace
