"""`bubblewrap`: isolates a command in Linux namespaces of its own."""

import contextlib
import os
import re
import shutil
import subprocess
from functools import cached_property
from pathlib import Path
from typing import ClassVar

import psutil

from memkit.sandbox.base import SHELL, Command, Sandbox, reported_exit_code
from memkit.sandbox.view import View, build_view

ISOLATION = ("--unshare-all", "--as-pid-1", "--die-with-parent", "--cap-drop", "ALL")
VIRTUAL_FOLDERS = ("--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp")
NO_NAMESPACE = re.compile("namespace|uid map|RTM_NEWADDR")
NO_MOUNT = re.compile("mount proc|make / slave|pivot_root")


class Bubblewrap(Sandbox):
    isolates: ClassVar[bool] = True

    @property
    def name(self) -> str:
        return "bubblewrap"

    @classmethod
    def unavailable(cls) -> str | None:
        if not (program := shutil.which("bwrap")):
            return "bubblewrap is not installed. On Debian or Ubuntu, run `apt-get install bubblewrap`."
        trial = [
            program,
            *ISOLATION,
            *VIRTUAL_FOLDERS,
            *_view_arguments(build_view(())),
            "--",
            *SHELL,
            "true",
        ]
        result = subprocess.run(trial, capture_output=True, text=True, errors="replace", env={})
        if not result.returncode:
            return None
        error = " ".join(result.stderr.split())
        if NO_NAMESPACE.search(error):
            return (
                f"bubblewrap cannot create a user namespace ({error}). On Ubuntu 24.04, AppArmor blocks "
                "this, and so do most containers; see docs/sandbox.md for the fix."
            )
        if NO_MOUNT.search(error):
            return (
                f"bubblewrap may not mount its folders ({error}). A container forbids this unless it is "
                "started with further options; docs/sandbox.md lists them."
            )
        return f"bubblewrap does not work here ({error}); see docs/sandbox.md for the usual causes."

    @cached_property
    def _program(self) -> str:
        return shutil.which("bwrap") or "bwrap"

    def depends_on(self) -> list[Path] | None:
        # A subclass may show more than its view.
        return [Path(self._program)] if type(self) is Bubblewrap else None

    def wrap(self, command: Command) -> list[str]:
        arguments = [self._program, *ISOLATION, *VIRTUAL_FOLDERS, *_view_arguments(self.view)]
        if command.network:
            arguments.append("--share-net")
        for mount in command.mounts:
            arguments += ["--bind" if mount.writable else "--ro-bind", str(mount.source), str(mount.target)]
        arguments += ["--remount-ro", "/", "--chdir", str(command.folder)]
        return [*arguments, "--json-status-fd", str(command.status_fd), "--", *command.arguments]

    def end(self, process: subprocess.Popen[bytes]) -> None:
        while process.poll() is None:
            with contextlib.suppress(psutil.Error, subprocess.TimeoutExpired):
                # With process 1 of the namespace gone, the kernel ends the rest before bubblewrap returns.
                for init in psutil.Process(process.pid).children():
                    init.kill()
                process.wait(0.5)

    def exit_code(self, returncode: int, status: bytes) -> int | None:
        return reported_exit_code(status)


def _view_arguments(view: View) -> list[str]:
    arguments: list[str] = []
    read_only: list[str] = []
    for path, shown in view.boundaries:
        if not path.exists():  # the study's folder is made only after the proofs
            continue
        if shown:
            arguments += ["--ro-bind", str(path), str(path)]
        elif path.is_dir():
            arguments += ["--tmpfs", str(path)]
            read_only += ["--remount-ro", str(path)]
        else:
            arguments += ["--ro-bind", os.devnull, str(path)]
    for link, target in view.missing_links.items():
        arguments += ["--symlink", str(target), str(link)]
    return arguments + read_only
