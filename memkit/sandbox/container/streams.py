"""Carries many streams of bytes over one pair of pipes. Standard library only.

A message is one line of ASCII, since an engine takes some bytes of its input for keys, such as Ctrl-P.
"""

import binascii
import os
import queue
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import IO, Any

CHUNK_BYTES = 64 * 1024
WINDOW = 8  # chunks of a stream that may be under way, so that one slow reader holds up no other stream
STDOUT, STDERR, FIRST_CONNECTION = 1, 2, 3


def in_background(work: Callable[..., object], *arguments: Any) -> threading.Thread:
    thread = threading.Thread(target=work, args=arguments, daemon=True)
    thread.start()
    return thread


class Link:
    """One end of the pair of pipes."""

    def __init__(self, incoming: IO[bytes], outgoing: IO[bytes]) -> None:
        self._incoming, self._outgoing, self._lock = incoming, outgoing, threading.Lock()
        self.streams: dict[int, Stream] = {}

    def send(self, kind: str, number: int = 0, data: bytes = b"") -> None:
        # If the other end has gone, `messages` ends too.
        with self._lock, suppress(OSError, ValueError):
            self._outgoing.write(b"%s %d %s" % (kind.encode(), number, binascii.b2a_base64(data)))
            self._outgoing.flush()

    def messages(self) -> Iterator[tuple[str, int, bytes]]:
        """Those that belong to no stream. The caller must not wait for anything between two of them."""
        for line in self._incoming:
            if not line.endswith(b"\n"):
                return
            word, digits, encoded = line.split(b" ")
            kind, number, data = word.decode(), int(digits), binascii.a2b_base64(encoded)
            if kind not in ("data", "taken", "refused"):
                yield kind, number, data
            elif stream := self.streams.get(number):
                stream.note(kind, data)


class Stream:
    """Each direction ends with an empty chunk."""

    def __init__(self, link: Link, number: int) -> None:
        self._link, self._number = link, number
        self._arrived: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._room = threading.Semaphore(WINDOW)
        self._is_refused = False
        link.streams[number] = self

    def note(self, kind: str, data: bytes) -> None:
        if kind == "data":
            self._arrived.put(data)
        else:
            self._is_refused |= kind == "refused"
            self._room.release()

    def send_from(self, descriptor: int) -> None:
        with suppress(OSError):
            while self._room.acquire() and not self._is_refused:
                if not (chunk := os.read(descriptor, CHUNK_BYTES)):
                    break
                self._link.send("data", self._number, chunk)
        self._link.send("data", self._number)

    def deliver_to(self, descriptor: int) -> None:
        while chunk := self._arrived.get():
            try:
                while chunk:
                    chunk = chunk[os.write(descriptor, chunk) :]
            except OSError:
                self._link.send("refused", self._number)
            else:
                self._link.send("taken", self._number)

    def carry(self, connection: socket.socket) -> None:
        """Copies both ways until each side has finished, and closes the connection."""
        with connection:
            sender = in_background(self.send_from, connection.fileno())
            self.deliver_to(connection.fileno())
            with suppress(OSError):
                connection.shutdown(socket.SHUT_WR)
            sender.join()
        del self._link.streams[self._number]
