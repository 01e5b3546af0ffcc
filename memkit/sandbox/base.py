"""The Sandbox interface: run a command in a workspace, and end everything that it started."""

import contextlib
import os
import platform
import re
import signal
import subprocess
import sys
import threading
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import ClassVar, Self

from memkit.sandbox.container.table import ContainerTable
from memkit.sandbox.view import View, build_view
from memkit.sandbox.workspace import Workspace

# Where an isolated command finds its workspace, so that no path tells one run from another.
ROOT_INSIDE = Path("/session")
# The shell turns a program that cannot start into exit 126 or 127. In a process namespace it is
# process 1, so the kernel ends every other process when it ends.
SHELL = ("/bin/sh", "-c", '"$@"; exit $?', "sh")
LISTEN = "listen.py"  # in the kit folder


@dataclass(frozen=True)
class Mount:
    source: Path  # on this machine
    target: Path  # as the command sees it
    writable: bool


@dataclass(frozen=True)
class Port:
    """A port on a command's own loopback, whose connections a server outside the sandbox answers."""

    number: int
    # A Unix socket in the kit folder, by its path on this machine. The server there is handed one
    # listening socket, as in listen.py, and accepts its connections.
    server: Path


@dataclass(frozen=True)
class Command:
    """What a sandbox is asked to run. Its paths are those that the command sees."""

    arguments: list[str]
    folder: Path
    env: dict[str, str]  # all of it; by default the wrapper is started with the same
    mounts: list[Mount]
    network: bool
    status_fd: int  # what the wrapper writes to this descriptor is given to `Sandbox.exit_code`
    port: Port | None = None


@dataclass(frozen=True)
class Sandbox(ABC):
    """A subclass says how a command is wrapped and ended. memkit feeds it, times it and reads its output."""

    # True promises that a command sees only the view and its mounts, and has no network unless allowed.
    # Without that promise, memkit searches each transcript for hidden material and the report warns.
    isolates: ClassVar[bool] = False
    # True: it has an image, in which a command finds its programs. This machine's are not shown.
    has_own_programs: ClassVar[bool] = False
    shell: ClassVar[tuple[str, ...]] = SHELL  # it comes before each command's arguments

    view: View
    stop: threading.Event = field(default_factory=threading.Event)  # set to interrupt every command

    @property
    def name(self) -> str:
        """What a study freezes and a report shows."""
        return f"{type(self).__module__}:{type(self).__qualname__}"

    @classmethod
    def unavailable(cls) -> str | None:
        """Why it cannot work on this machine and how to fix that, in sentences. None if it works."""
        return None

    @classmethod
    def view_of(
        cls,
        hidden_paths: Collection[Path],
        programs: Collection[Path] = (),
        read_paths: Sequence[Path] = (),
        tools: Collection[Path] = (),
    ) -> View:
        """`programs` are those that a protocol names, and `tools` those that checks start."""
        return build_view(hidden_paths, [*programs, *tools], read_paths)

    def configured(self, table: ContainerTable, images: Sequence[str | None]) -> Self:
        """Ready for fixtures that name these images. Raises MemkitError if it cannot run them."""
        return self

    def with_image(self, name: str | None) -> Self:
        """For one of those fixtures."""
        return self

    @property
    def image_name(self) -> str | None:
        return None

    @property
    def images(self) -> dict[str, str]:
        """The digest of each image that it runs, by name. A study freezes them."""
        return {}

    @property
    def description(self) -> str:
        return self.name

    @property
    def python(self) -> str:
        """The Python that runs memkit's own programs in it."""
        return sys.executable

    @property
    def python_names(self) -> list[str]:
        """Those under which a command finds a Python on its PATH."""
        return [name for name in ("python3", "python") if Path(sys.executable).with_name(name).exists()]

    @property
    def system(self) -> dict[str, str]:
        """What commands run on, as a proof records it."""
        return {"python": platform.python_version(), "system": f"{platform.system()} {platform.machine()}"}

    @property
    def variables(self) -> Mapping[str, str]:
        """Those that its programs need."""
        return self.view.env

    def depends_on(self) -> Sequence[Path | str] | None:
        """The files and facts that, with its view and the workspace, decide what an offline command does.

        A proof is kept until one of them changes. None if they cannot be known, and then no proof is kept.
        """
        return None

    @abstractmethod
    def wrap(self, command: Command) -> list[str]:
        """The command line that runs `command` in this sandbox."""

    def wrapper_environment(self, command: Command) -> dict[str, str]:
        return command.env

    def socket_address(self, workspace: Workspace, name: str) -> Path:
        """Where a command reaches the Unix socket that a server has made in the kit folder."""
        return self.inside(workspace).kit / name

    def open_port(self, arguments: list[str], port: Port, workspace: Workspace) -> list[str]:
        """The arguments that run `arguments` with the port open.

        This way needs a sandbox that shares this machine's kernel. Any other opens `Command.port` in `wrap`.
        """
        (workspace.kit / LISTEN).write_bytes(Path(__file__).with_name(LISTEN).read_bytes())
        kit = self.inside(workspace).kit
        listen = [
            sys.executable,
            "-I",
            "-S",
            str(kit / LISTEN),
            str(port.number),
            str(kit / port.server.name),
        ]
        return [*listen, *arguments]

    def end(self, process: subprocess.Popen[bytes]) -> None:
        """Ends the wrapper and everything that it started. It is also called after a normal exit."""
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()

    def is_running(self, status: bytes) -> bool:
        """False while the wrapper starts or cleans up. That time is not the command's, and has no limit."""
        return True

    def failure(self, status: bytes) -> str | None:
        """How the sandbox itself broke down, if it did. Nothing that the command did is then graded."""
        return None

    def exit_code(self, returncode: int, status: bytes) -> int | None:
        """The command's own exit code, given the wrapper's. None if the command never started."""
        return returncode

    def inside(self, workspace: Workspace) -> Workspace:
        """The workspace with the paths that a command sees."""
        return replace(workspace, root=ROOT_INSIDE) if self.isolates else workspace

    def search_path(self, workspace: Workspace) -> str:
        return os.pathsep.join([*map(str, self.inside(workspace).programs), *self.view.path])


def reported_exit_code(status: bytes) -> int | None:
    """For a wrapper that writes {"exit-code": N} as its status, but only if the command started."""
    reported = re.search(rb'"exit-code": *(\d+)', status)
    return int(reported[1]) if reported else None
