"""Starts a command in a room, under bubblewrap if there is one, and sees all of it end."""

import contextlib
import os
import re
import selectors
import shutil
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import psutil

from memkit.sandbox import turns
from memkit.sandbox.output import CappedOutput
from memkit.sandbox.view import View, build_view
from memkit.sandbox.workspace import SETUP, Workspace

INSIDE = Workspace(Path("/session"))
# The shell is process 1 of the namespace. When it ends, the kernel ends every other process in there
# before bubblewrap returns. It also turns a program that cannot start into exit 126 or 127.
INIT = ("/bin/sh", "-c", '"$@"; exit $?', "sh")
ISOLATION = ("--unshare-all", "--as-pid-1", "--die-with-parent", "--cap-drop", "ALL")
VIRTUAL_FOLDERS = ("--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp")
POLL_S = 0.25  # between looks at a silent program; its output and its end are seen at once
DRAIN_S = 0.05


class Interrupted(Exception):
    """The study was stopped while this command ran."""


@dataclass(frozen=True)
class Exit:
    code: int | None  # None: it timed out, or the sandbox failed before it started
    timed_out: bool
    elapsed_s: float


@dataclass(frozen=True)
class Sandbox:
    bubblewrap: str | None  # the program; None runs commands without isolation
    view: View
    stop: threading.Event = field(default_factory=threading.Event)

    @property
    def name(self) -> str:
        return "bubblewrap" if self.bubblewrap else "none"

    def inside(self, workspace: Workspace) -> Workspace:
        """The room as the command sees it."""
        if not self.bubblewrap:
            return workspace
        return replace(workspace, root=INSIDE.root, shared_kit=None) if workspace.attached else INSIDE

    def search_path(self, inside: Workspace) -> str:
        return os.pathsep.join([*map(str, inside.programs), *self.view.path])

    def run(
        self,
        command: Sequence[str],
        workspace: Workspace,
        *,
        env: Mapping[str, str],
        timeout_s: float,
        stdout: CappedOutput,
        stderr: CappedOutput | None = None,
        stdin: Path = Path(os.devnull),
        network: bool = False,
        enough: Callable[[], bool] = lambda: False,
    ) -> Exit:
        """Returns once no descendant is left. Without `stderr`, both streams go to `stdout`.

        `enough` is asked as it runs, and ends it as the time limit does.
        """
        if self.stop.is_set():
            raise Interrupted
        status = bytearray()
        status_read, status_write = os.pipe()
        with turns.given_up(), contextlib.ExitStack() as stack:
            stack.callback(os.close, status_read)
            with os.fdopen(status_write, "wb"), stdin.open("rb") as prompt:
                started = time.monotonic()
                process = subprocess.Popen(
                    [*self._wrapper(workspace, status_write, network), *INIT, *command],
                    cwd=workspace.project,
                    env={**self._environment(self.inside(workspace)), **env},
                    stdin=prompt,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE if stderr else subprocess.STDOUT,
                    pass_fds=[status_write],
                    start_new_session=True,
                )
            stack.enter_context(process)
            stack.callback(self._end, process)
            readers: dict[int, Callable[[bytes], None]] = {status_read: status.extend}
            for pipe, output in ((process.stdout, stdout), (process.stderr, stderr)):
                if pipe and output:
                    readers[pipe.fileno()] = output.write
                    stack.callback(output.finish)
            cut_short = self._follow(process, readers, started + timeout_s, enough)
            elapsed_s = time.monotonic() - started
        if cut_short and self.stop.is_set():
            raise Interrupted
        # Both wrappers report an exit code only for a command that they did start.
        reported = re.search(rb'"exit-code": *(\d+)', status)
        return Exit(int(reported[1]) if reported and not cut_short else None, cut_short, round(elapsed_s, 3))

    def _follow(
        self,
        process: subprocess.Popen[bytes],
        readers: Mapping[int, Callable[[bytes], None]],
        deadline: float,
        enough: Callable[[], bool],
    ) -> bool:
        """Copies output until the process has ended, and says whether it had to be ended."""
        cut_short = False
        with selectors.PollSelector() as selector:
            for descriptor in readers:
                selector.register(descriptor, selectors.EVENT_READ)
            while selector.get_map():
                ended = process.poll() is not None
                if not ended and (self.stop.is_set() or time.monotonic() > deadline or enough()):
                    cut_short = True
                    self._end(process)
                wait_s = DRAIN_S if ended or cut_short else min(POLL_S, deadline - time.monotonic())
                ready = selector.select(wait_s)
                if ended and (not ready or time.monotonic() > deadline + 5):
                    break
                for key, _ in ready:
                    if chunk := os.read(key.fd, 1 << 16):
                        readers[key.fd](chunk)
                    else:
                        selector.unregister(key.fd)
        process.wait()
        return cut_short

    def _end(self, process: subprocess.Popen[bytes]) -> None:
        while process.poll() is None:
            with contextlib.suppress(psutil.Error, subprocess.TimeoutExpired):
                if self.bubblewrap:
                    for init in psutil.Process(process.pid).children():
                        init.kill()
                else:
                    process.terminate()
                process.wait(0.5)

    def _wrapper(self, workspace: Workspace, status_fd: int, network: bool) -> list[str]:
        if not self.bubblewrap:
            reaper, libraries = Path(__file__).with_name("reaper.py"), Path(psutil.__file__).parents[1]
            return [sys.executable, "-I", str(reaper), str(libraries), str(status_fd)]
        arguments = [self.bubblewrap, *ISOLATION, *(["--share-net"] if network else []), *VIRTUAL_FOLDERS]
        arguments += [*self.view.mounts(), "--ro-bind", str(workspace.kit), str(INSIDE.kit)]
        for outside, inside in zip(workspace.writable, INSIDE.writable, strict=True):
            arguments += ["--bind", str(outside), str(inside)]
        for place, source in workspace.attached.items():
            arguments += [
                "--bind" if workspace.installing else "--ro-bind",
                str(source),
                str(INSIDE.root / place),
            ]
        arguments += ["--remount-ro", "/", "--chdir", str(INSIDE.project)]
        return [*arguments, "--json-status-fd", str(status_fd), "--"]

    def _environment(self, workspace: Workspace) -> dict[str, str]:
        return {
            "PATH": self.search_path(workspace),
            "HOME": str(workspace.home),
            "TMPDIR": str(workspace.tmp),
            "LANG": "C.UTF-8",
            "TZ": "UTC",
            "TERM": "dumb",
            **({"MEMKIT_SETUP": str(workspace.root / SETUP)} if SETUP in workspace.attached else {}),
            **self.view.env,
        }


def find_bubblewrap() -> tuple[str | None, str]:
    """The bubblewrap program if it works on this machine; otherwise None and the reason."""
    program = shutil.which("bwrap")
    if not program:
        return None, "bubblewrap is not installed"
    trial = [program, *ISOLATION, *VIRTUAL_FOLDERS, *build_view(()).mounts(), "--", *INIT, "true"]
    result = subprocess.run(trial, capture_output=True, text=True, errors="replace", env={})
    if result.returncode:
        return None, f"bubblewrap does not work here ({' '.join(result.stderr.split())})"
    return program, ""
