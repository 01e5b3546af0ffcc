"""The runner's side of the gateway: it starts the process, and opens a route in it for each session."""

import os
import socket
import subprocess
import sys
import tempfile
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from enum import StrEnum
from pathlib import Path

import memkit
from memkit.errors import MemkitError
from memkit.gateway.route import Route

ANSWER_S = 120  # a gateway that takes longer to open or close a route has hung


class Event(StrEnum):
    READY = "ready"  # the session can hand over its port
    OPENED = "opened"  # it has done so
    STOP = "stop"  # the agent has made a model call that it may not make
    FAILED = "failed"
    CLOSED = "closed"  # the log is complete


class Connection:
    """What the gateway has said about one session."""

    def __init__(self, channel: socket.socket, errors: Path) -> None:
        self._channel, self._errors, self._unread = channel, errors, b""
        self.events: dict[str, str] = {}  # each with its detail

    @property
    def failure(self) -> str | None:
        return self.events.get(Event.FAILED)

    def should_stop(self) -> bool:
        with suppress(BlockingIOError):
            self._receive(wait_s=0)
        return Event.STOP in self.events or Event.FAILED in self.events

    def wait_for(self, event: Event) -> None:
        try:
            while event not in self.events and self._receive(ANSWER_S):
                pass
        except TimeoutError:
            self.events.setdefault(Event.FAILED, f"it did not answer for {ANSWER_S} s")

    def _receive(self, wait_s: float) -> bool:
        self._channel.settimeout(wait_s)
        try:
            data = self._channel.recv(1 << 16)
        except ConnectionError:
            data = b""
        if not data:
            last_line = self._errors.read_text(errors="replace").strip().rpartition("\n")[2]
            self.events.setdefault(Event.FAILED, f"its process ended{f' ({last_line})' if last_line else ''}")
        *lines, self._unread = (self._unread + data).split(b"\n")
        for event, _, detail in (line.decode().partition(" ") for line in lines):
            self.events.setdefault(event, detail)
        return bool(data)


class Gateway:
    """Its process starts with the first session that needs it, and again if it has died."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._folder = Path()

    @contextmanager
    def open(self, route: Route, scratch: Path) -> Iterator[Connection]:
        """After the block, the log is complete unless the connection has a `failure`."""
        with socket.socket(socket.AF_UNIX) as channel:
            with self._lock:
                if not self._process or self._process.poll() is not None:
                    self._start(scratch)
                connection = Connection(channel, self._folder / "errors")
                with suppress(ConnectionError):
                    channel.connect(str(self._folder / "socket"))
            with suppress(OSError):  # then the process has ended, which the next step finds
                channel.sendall(route.model_dump_json().encode() + b"\n")
            connection.wait_for(Event.READY)
            if connection.failure:
                raise MemkitError(f"the gateway could not start: {connection.failure}")
            try:
                yield connection
            finally:
                with suppress(OSError):
                    channel.shutdown(socket.SHUT_WR)
                connection.wait_for(Event.CLOSED)

    def _start(self, scratch: Path) -> None:
        self._folder = Path(tempfile.mkdtemp(prefix="gateway-", dir=scratch))
        address = str(self._folder / "socket")
        search_path = [str(Path(memkit.__file__).parents[1]), *filter(None, [os.environ.get("PYTHONPATH")])]
        with (
            socket.create_server(address, family=socket.AF_UNIX, backlog=socket.SOMAXCONN) as listener,
            (self._folder / "errors").open("wb") as errors,
        ):
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "memkit.gateway.server", str(listener.fileno())],
                env=os.environ | {"PYTHONPATH": os.pathsep.join(search_path)},
                stdin=subprocess.PIPE,  # it ends when this closes, even if the runner is killed
                stdout=subprocess.DEVNULL,
                stderr=errors,
                pass_fds=[listener.fileno()],
                start_new_session=True,  # so that after Ctrl-C it can still finish the logs
            )
        weakref.finalize(self, _end, self._process)


def _end(process: subprocess.Popen[bytes]) -> None:
    with process:
        process.kill()
