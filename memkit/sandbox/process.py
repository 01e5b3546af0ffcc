"""Runs a command in any sandbox: feeds it, times it, and copies its output."""

import contextlib
import io
import os
import selectors
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from memkit.errors import MemkitError
from memkit.redact import Redactor
from memkit.sandbox.base import Command, Mount, Port, Sandbox
from memkit.sandbox.output import CappedOutput
from memkit.sandbox.workspace import SETUP, Workspace

POLL_S = 0.25  # between looks at a silent program; its output and its end are seen at once
DRAIN_S = 0.05
SUSPENDED_S = 3  # a longer gap between two looks means that memkit itself was not running
# Unlike time.monotonic(), this clock goes on while the machine sleeps.
CLOCK = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)


class Interrupted(Exception):
    """The study was stopped while this command ran."""


@dataclass(frozen=True)
class Exit:
    code: int | None  # None: it timed out, or the sandbox failed before it started
    timed_out: bool
    elapsed_s: float
    suspended_s: float = 0  # it is not part of `elapsed_s`, and does not count against the time limit


class Stopwatch:
    """Leaves out the time for which memkit was stopped, as by Ctrl-Z or a laptop's sleep."""

    def __init__(self, is_running: Callable[[], bool] = lambda: True) -> None:
        self.suspended_s = 0.0
        self._is_running, self._was_running = is_running, is_running()
        self._elapsed_s, self._at, self._busy = 0.0, time.clock_gettime(CLOCK), time.thread_time()

    def read(self) -> float:
        """Call it at least every POLL_S, apart from the calling thread's own work."""
        at, busy = time.clock_gettime(CLOCK), time.thread_time()
        if at - self._at - (busy - self._busy) > SUSPENDED_S:
            self.suspended_s += at - self._at
        elif self._was_running:
            self._elapsed_s += at - self._at
        self._at, self._busy, self._was_running = at, busy, self._is_running()
        return self._elapsed_s


def run_command(
    sandbox: Sandbox,
    arguments: Sequence[str],
    workspace: Workspace,
    *,
    env: Mapping[str, str],
    timeout_s: float,
    stdout: CappedOutput,
    stderr: CappedOutput | None = None,
    stdin: Path = Path(os.devnull),
    network: bool = False,
    port: Port | None = None,
    should_stop: Callable[[], bool] = lambda: False,
) -> Exit:
    """Returns once no descendant is left. Without `stderr`, both streams go to `stdout`.

    `should_stop` is asked while the command runs, and ends it as the time limit does.
    """
    if sandbox.stop.is_set():
        raise Interrupted
    inside, status = sandbox.inside(workspace), bytearray()
    env = {**_base_environment(sandbox, workspace), **env}
    arguments = [*sandbox.shell, *arguments]
    arguments = sandbox.open_port(arguments, port, workspace) if port else arguments
    status_read, status_write = os.pipe()
    command = Command(arguments, inside.project, env, _mounts(workspace, inside), network, status_write, port)
    with contextlib.ExitStack() as stack:
        stack.callback(os.close, status_read)
        with os.fdopen(status_write, "wb"), stdin.open("rb") as prompt:
            stopwatch = Stopwatch(lambda: sandbox.is_running(bytes(status)))
            process = subprocess.Popen(
                sandbox.wrap(command),
                cwd=workspace.project,
                env=sandbox.wrapper_environment(command),
                stdin=prompt,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE if stderr else subprocess.STDOUT,
                pass_fds=[status_write],
                start_new_session=True,
            )
        stack.enter_context(process)
        stack.callback(sandbox.end, process)
        readers: dict[int, Callable[[bytes], None]] = {status_read: status.extend}
        for pipe, output in ((process.stdout, stdout), (process.stderr, stderr)):
            if pipe and output:
                readers[pipe.fileno()] = output.write
                stack.callback(output.finish)
        cut_short = _follow(sandbox, process, readers, lambda: timeout_s - stopwatch.read(), should_stop)
        elapsed_s = stopwatch.read()
    if cut_short and sandbox.stop.is_set():
        raise Interrupted
    if failure := sandbox.failure(bytes(status)):
        raise MemkitError(f"the sandbox failed: {failure}")
    code = None if cut_short else sandbox.exit_code(process.returncode, bytes(status))
    return Exit(code, cut_short, round(elapsed_s, 3), stopwatch.suspended_s)


def run_for_output(
    sandbox: Sandbox,
    arguments: Sequence[str],
    workspace: Workspace,
    timeout_s: float,
    env: Mapping[str, str] | None = None,
) -> tuple[Exit, bytes, bytes]:
    """Also gives what the command wrote to standard output and to standard error."""
    streams = io.BytesIO(), io.BytesIO()
    stdout, stderr = (CappedOutput(stream, Redactor({})) for stream in streams)
    ending = run_command(
        sandbox, arguments, workspace, env=env or {}, timeout_s=timeout_s, stdout=stdout, stderr=stderr
    )
    return ending, streams[0].getvalue(), streams[1].getvalue()


def _follow(
    sandbox: Sandbox,
    process: subprocess.Popen[bytes],
    readers: Mapping[int, Callable[[bytes], None]],
    time_left: Callable[[], float],
    should_stop: Callable[[], bool],
) -> bool:
    """Copies output until the process has ended, and says whether it had to be ended."""
    cut_short = False
    with selectors.PollSelector() as selector:
        for descriptor in readers:
            selector.register(descriptor, selectors.EVENT_READ)
        while selector.get_map() or process.poll() is None:
            ended = process.poll() is not None
            if not ended and (sandbox.stop.is_set() or time_left() < 0 or should_stop()):
                cut_short = True
                sandbox.end(process)
            wait_s = DRAIN_S if ended or cut_short else min(POLL_S, time_left())
            if not selector.get_map():  # it has closed its output, and is usually about to exit
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(max(wait_s, 0))
                continue
            ready = selector.select(wait_s)
            if ended and (time_left() < -5 or not ready):
                break
            for key, _ in ready:
                if chunk := os.read(key.fd, 1 << 16):
                    readers[key.fd](chunk)
                else:
                    selector.unregister(key.fd)
    return cut_short


def _mounts(workspace: Workspace, inside: Workspace) -> list[Mount]:
    own = zip(workspace.writable, inside.writable, strict=True)
    return [
        Mount(workspace.kit, inside.kit, writable=False),
        *(Mount(source, target, writable=True) for source, target in own),
        *(
            Mount(source, inside.root / place, writable=workspace.installing)
            for place, source in workspace.attached.items()
        ),
    ]


def _base_environment(sandbox: Sandbox, workspace: Workspace) -> dict[str, str]:
    inside = sandbox.inside(workspace)
    return {
        "PATH": sandbox.search_path(workspace),
        "HOME": str(inside.home),
        "TMPDIR": str(inside.tmp),
        "LANG": "C.UTF-8",
        "TZ": "UTC",
        "TERM": "dumb",
        **({"MEMKIT_SETUP": str(inside.root / SETUP)} if SETUP in inside.attached else {}),
        **sandbox.variables,
    }
