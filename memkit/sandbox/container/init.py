"""Process 1 of a container: it runs the command, and carries its output and connections to the relay.

The kernel lets no other process of the container signal process 1, so `pkill python` does it no harm.
When it ends, the kernel ends them all. Standard library only.
"""

import ctypes
import itertools
import json
import os
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from .streams import FIRST_CONNECTION, STDERR, STDOUT, Link, Stream, in_background

PR_SET_DUMPABLE = 4
SOCKETS = Path("/run/memkit/sockets")
LAST_WORDS_S = 1  # for what the command wrote to its connections just before it ended


class Init:
    def __init__(self, link: Link) -> None:
        self._link, self._numbers = link, itertools.count(FIRST_CONNECTION)
        self._connections: set[threading.Thread] = set()
        self._asked_to_end = threading.Event()

    def run(self) -> None:
        messages = self._link.messages()
        job, prompt = json.loads(next(messages)[2]), next(messages)[2]
        self._listen(job["port"], job["sockets"])
        child = _start(job, prompt)
        self._link.send("started")
        pipes = {STDOUT: child.stdout, STDERR: child.stderr}
        outputs = [
            in_background(Stream(self._link, number).send_from, pipe.fileno())
            for number, pipe in pipes.items()
            if pipe
        ]
        follower = in_background(self._follow, messages)
        code = _wait_for(child.pid)
        _end_all()
        for output in outputs:
            while output.is_alive() and not self._asked_to_end.is_set():
                output.join(0.05)
        deadline = time.monotonic() + LAST_WORDS_S
        for connection in self._connections.copy():
            connection.join(max(deadline - time.monotonic(), 0))
        self._link.send("exit", code)
        follower.join()  # an engine may drop the last output of a container that has ended

    def _follow(self, messages: Iterator[tuple[str, int, bytes]]) -> None:
        """The input also ends when the relay or the engine's client is killed."""
        try:
            while next(messages)[0] == "end":
                self._asked_to_end.set()
                _kill_all()
        finally:
            os._exit(0)

    def _listen(self, port: int | None, names: list[str]) -> None:
        listeners = {"": socket.create_server(("127.0.0.1", port), backlog=socket.SOMAXCONN)} if port else {}
        SOCKETS.mkdir()
        for name in names:
            listeners[name] = socket.create_server(str(SOCKETS / name), family=socket.AF_UNIX)
        SOCKETS.chmod(0o555)
        for name, listener in listeners.items():
            in_background(self._accept, name, listener)

    def _accept(self, name: str, listener: socket.socket) -> None:
        while True:
            try:
                connection = listener.accept()[0]
            except OSError:  # such as too many open files, which passes
                time.sleep(0.05)
                continue
            # If the command has used up the container's processes, only this connection fails.
            with suppress(RuntimeError):
                in_background(self._carry, name, connection)

    def _carry(self, name: str, connection: socket.socket) -> None:
        if connection.family == socket.AF_INET:
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._connections.add(threading.current_thread())
        stream = Stream(self._link, number := next(self._numbers))
        self._link.send("open", number, name.encode())
        stream.carry(connection)
        self._connections.remove(threading.current_thread())


def _start(job: dict[str, Any], prompt: bytes) -> subprocess.Popen[bytes]:
    with _as_file(prompt) as stdin:
        return subprocess.Popen(
            job["arguments"],
            cwd=job["folder"],
            env=job["env"],
            stdin=stdin,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT if job["one_output"] else subprocess.PIPE,
            start_new_session=True,
        )


def _as_file(content: bytes) -> IO[bytes]:
    """Some programs, such as ripgrep, behave differently when their input is a pipe."""
    if not content:
        return Path(os.devnull).open("rb")
    file = tempfile.TemporaryFile(dir=SOCKETS.parent)  # noqa: SIM115 - the caller closes it
    file.write(content)
    file.seek(0)
    return file


def _wait_for(child: int) -> int:
    """Process 1 also collects the orphans."""
    while (ended := os.wait())[0] != child:
        pass
    code = os.waitstatus_to_exitcode(ended[1])
    return code if code >= 0 else 128 - code


def _kill_all() -> None:
    with suppress(ProcessLookupError):
        os.kill(-1, signal.SIGKILL)


def _end_all() -> None:
    _kill_all()
    with suppress(ChildProcessError):
        while True:
            os.wait()


def main() -> None:
    if os.getpid() != 1:
        sys.exit("the container has no process namespace of its own; remove 'pidns' from containers.conf")
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # a signal that has a handler would still arrive
    # The command runs as the same user, and could otherwise open this process's pipes through /proc.
    ctypes.CDLL(None).prctl(PR_SET_DUMPABLE, 0, 0, 0, 0)
    Init(Link(sys.stdin.buffer, sys.stdout.buffer)).run()
