"""Stands for a container on this machine: it starts the engine, and ends only when the container is gone.

Its standard streams are the command's. Its status is lines of JSON. Standard library only.
"""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from ..listen import hand_over
from .streams import STDERR, STDOUT, Link, Stream, in_background

# The engine needs the user's own variables, so the command's come with this before their names.
INSIDE = "MEMKIT_INSIDE_"
SETTINGS = "settings.json"
START_S = 180
END_S = 30
LAST_WORDS_S = 1
LOOK_S = 0.05


class Failure(Exception):
    """The fault is the engine's, and says nothing about the command."""


class Relay:
    def __init__(self, folder: Path, settings: dict[str, Any]) -> None:
        self._folder, self._settings = folder, settings
        self._servers: dict[str, str] = dict(settings["sockets"])  # by name; the port's has none
        self._started, self._over = threading.Event(), threading.Event()
        self._code: int | None = None
        self._is_up = self._is_terminated = False
        self._connections: list[threading.Thread] = []

    def terminate(self, *_: object) -> None:
        self._is_terminated = True

    def report(self, status: dict[str, object]) -> None:
        with suppress(OSError):  # the runner has gone
            os.write(self._settings["status_fd"], json.dumps(status).encode() + b"\n")

    def run(self, job: dict[str, Any], errors: IO[bytes]) -> None:
        if self._settings["port_server"]:
            self._servers[""] = address = str(self._folder / "p")
            with socket.create_server(address, family=socket.AF_UNIX, backlog=socket.SOMAXCONN) as listener:
                hand_over(listener, self._settings["port_server"])
        pipe = subprocess.PIPE
        engine = subprocess.Popen(self._settings["run"], stdin=pipe, stdout=pipe, stderr=errors, cwd="/")
        assert engine.stdin and engine.stdout
        link = Link(engine.stdout, engine.stdin)
        try:
            self._perform(link, job)
        finally:
            in_background(link.send, "leave")
            self._remove(engine)

    def _perform(self, link: Link, job: dict[str, Any]) -> None:
        numbers = (STDOUT,) if job["one_output"] else (STDOUT, STDERR)
        outputs = [in_background(Stream(link, number).deliver_to, number) for number in numbers]
        in_background(self._follow, link)
        # Only threads write to the engine, so that one that hangs cannot hold this process.
        introduction = in_background(_introduce, link, job)
        if not _wait(self._started, START_S, self._should_end) and not self._should_end():
            raise Failure(f"the container did not start within {START_S} s")
        if not _wait(self._over, float("inf"), self._should_end):
            introduction.join(END_S)
            in_background(link.send, "end")
            if not _wait(self._over, END_S):
                raise Failure(f"the container did not answer for {END_S} s")
        if self._code is None:
            raise Failure(
                "the container was ended from outside" if self._is_up else "the container did not start"
            )
        self.report({"exit-code": self._code})
        for output in outputs:
            while output.is_alive() and not self._should_end():
                output.join(LOOK_S)
        _wait(threading.Event(), LAST_WORDS_S, lambda: not _any_alive([*outputs, *self._connections]))

    def _should_end(self) -> bool:
        return self._is_terminated or os.getppid() != self._settings["runner"]

    def _follow(self, link: Link) -> None:
        try:
            for kind, number, data in link.messages():
                if kind == "open":
                    carrier = in_background(_connect, Stream(link, number), self._servers[data.decode()])
                    self._connections = [*filter(threading.Thread.is_alive, self._connections), carrier]
                elif kind == "started":
                    self._is_up = True
                    self.report({"started": True})
                    self._started.set()
                elif kind == "exit":
                    self._code = number
                    self._over.set()
        finally:
            self._started.set()
            self._over.set()

    def _remove(self, engine: subprocess.Popen[bytes]) -> None:
        """After an orderly end, the engine has done it."""
        if self._over.is_set() and _ends_within(engine, END_S) and engine.returncode == 0:
            return
        engine.kill()
        quiet = subprocess.DEVNULL
        with suppress(subprocess.TimeoutExpired):
            subprocess.run(self._settings["remove"], stdout=quiet, stderr=quiet, timeout=END_S, cwd="/")


def _introduce(link: Link, job: dict[str, Any]) -> None:
    link.send("job", data=json.dumps(job).encode())
    link.send("input", data=sys.stdin.buffer.read())


def _connect(stream: Stream, address: str) -> None:
    connection = socket.socket(socket.AF_UNIX)
    with suppress(OSError):  # then reading fails at once, and the command sees its connection closed
        connection.connect(address)
    stream.carry(connection)


def _wait(event: threading.Event, limit_s: float, gives_up: Callable[[], bool] = lambda: False) -> bool:
    """It counts its looks, since a clock would also count the time for which the machine was suspended."""
    while limit_s > 0 and not gives_up() and not event.wait(LOOK_S):
        limit_s -= LOOK_S
    return event.is_set()


def _any_alive(threads: list[threading.Thread]) -> bool:
    return any(thread.is_alive() for thread in threads)


def _ends_within(process: subprocess.Popen[bytes], limit_s: float) -> bool:
    waiter = in_background(process.wait)
    waiter.join(limit_s)
    return not waiter.is_alive()


def main() -> None:
    folder = Path(sys.argv[0]).parent
    settings = json.loads((folder / SETTINGS).read_bytes())
    relay = Relay(folder, settings)
    signal.signal(signal.SIGTERM, relay.terminate)
    names = [name for name in os.environ if name.startswith(INSIDE)]
    job = {
        **settings["job"],
        "arguments": sys.argv[1:],
        "env": {name.removeprefix(INSIDE): os.environ.pop(name) for name in names},
        "one_output": os.path.sameopenfile(STDOUT, STDERR),
    }
    with tempfile.TemporaryFile(dir=folder) as errors:
        try:
            relay.run(job, errors)
        except (Failure, OSError) as error:
            errors.seek(0)
            relay.report({"failure": str(error), "said": errors.read()[-2000:].decode(errors="replace")})
    shutil.rmtree(folder, ignore_errors=True)
    os._exit(0)  # some threads may be waiting for good
