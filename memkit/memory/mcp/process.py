"""Keeps a memory server's process running, in a sandbox and a workspace that the agent cannot see."""

import io
import math
import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from memkit import tree
from memkit.redact import Redactor
from memkit.sandbox.base import Port, Sandbox
from memkit.sandbox.output import CappedOutput
from memkit.sandbox.process import run_command
from memkit.sandbox.workspace import Workspace

PROGRAMS = Path(__file__).with_name("programs")
EXPOSE = "expose.py"
LOG_BYTES = 256 * 1024


@dataclass(frozen=True)
class ServerLaunch:
    """How one store's server is started and reached."""

    command: Sequence[str] = ()  # none for a server that runs elsewhere
    env: Mapping[str, str] = field(default_factory=dict)
    files: Mapping[str, bytes] = field(default_factory=dict)  # for its kit folder
    url: str | None = None  # None: it speaks on standard input and output
    port: int = 0  # the one in `url`, if the command listens on it
    headers: Mapping[str, str] = field(default_factory=dict)
    network: bool = False
    fixed_arguments: Mapping[str, object] = field(default_factory=dict)  # for each tool that takes them


class ServerProcess:
    def __init__(self, workspace: Workspace, redactor: Redactor) -> None:
        self.socket = workspace.out / "server.sock"
        self.ending: str | None = None  # how it ended, once it has
        self.ended = threading.Event()
        self._printed = io.BytesIO()
        self.output = CappedOutput(self._printed, redactor, LOG_BYTES)

    @property
    def log(self) -> bytes:
        return self._printed.getvalue()

    @property
    def last_words(self) -> str:
        lines = [line.strip() for line in self.log.decode(errors="replace").splitlines() if line.strip()]
        # Node ends a crash with its own version, below the line that says what happened.
        errors = [line for line in lines[-20:] if "error" in line.lower() and not line.startswith("at ")]
        return (errors or lines or ["it printed nothing"])[-1][:300]


@contextmanager
def running(
    launch: ServerLaunch, sandbox: Sandbox, workspace: Workspace, port: Port | None, redactor: Redactor
) -> Iterator[ServerProcess]:
    """`port` leads to the gateway."""
    process, closing, inside = (
        ServerProcess(workspace, redactor),
        threading.Event(),
        sandbox.inside(workspace),
    )
    tree.write_files({**launch.files, EXPOSE: (PROGRAMS / EXPOSE).read_bytes()}, workspace.kit)
    expose = [sandbox.python, "-ISB", str(inside.kit / EXPOSE), str(inside.out / process.socket.name)]

    def run() -> None:
        try:
            ending = run_command(
                sandbox,
                [*expose, str(launch.port), *launch.command],
                workspace,
                env=launch.env,
                timeout_s=math.inf,
                stdout=process.output,
                network=launch.network,
                port=port,
                should_stop=closing.is_set,
            )
            process.ending = "could not be started" if ending.code is None else f"exited {ending.code}"
        except Exception as error:
            process.ending = f"was ended ({error})"
        finally:
            process.ended.set()

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    try:
        yield process
    finally:
        closing.set()
        thread.join()
