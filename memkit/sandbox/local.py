"""`none`: runs a command on this machine as it is, with no isolation."""

import contextlib
import subprocess
import sys
from pathlib import Path

import psutil

from memkit.sandbox.base import Command, Sandbox, reported_exit_code


class Local(Sandbox):
    @property
    def name(self) -> str:
        return "none"

    def wrap(self, command: Command) -> list[str]:
        reaper, libraries = Path(__file__).with_name("reaper.py"), Path(psutil.__file__).parents[1]
        return [sys.executable, "-I", str(reaper), str(libraries), str(command.status_fd), *command.arguments]

    def end(self, process: subprocess.Popen[bytes]) -> None:
        while process.poll() is None:
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.terminate()  # the reaper then ends every descendant
                process.wait(0.5)

    def exit_code(self, returncode: int, status: bytes) -> int | None:
        return reported_exit_code(status)
