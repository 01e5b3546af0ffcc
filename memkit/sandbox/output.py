"""Streams a process's output to a file of bounded size."""

import re
from typing import BinaryIO

from memkit.redact import Redactor

HEAD_BYTES = 8 * 1024 * 1024
TAIL_BYTES = 256 * 1024
GAP = re.compile(r"\[memkit: \d+ bytes left out\]")


class CappedOutput:
    """Keeps the start and the end of a stream, redacted, and says how much lay between them."""

    def __init__(
        self,
        file: BinaryIO,
        redactor: Redactor,
        head_bytes: int = HEAD_BYTES,
        beside: "CappedOutput | None" = None,
    ) -> None:
        self._beside = beside
        self.other_length = 0  # of `beside`, when this stream last spoke
        self._file = file
        self._redactor = redactor
        self._head_left = head_bytes
        self._tail = b""  # of what is redacted, what the head had no room for
        self._held = bytearray()  # not yet redacted
        self._gap = False  # bytes are missing before `_held`
        self.dropped_bytes = 0

    @property
    def length(self) -> int:
        """About where the next byte will lie in the file."""
        return self._file.tell() + len(self._tail) + len(self._held)

    def write(self, chunk: bytes) -> None:
        self.other_length = self._beside.length if self._beside else 0
        self._held += chunk
        if self._head_left:
            ready, held = self._redactor.split(bytes(self._held))
            head, self._tail, self._held = ready[: self._head_left], ready[self._head_left :], bytearray(held)
            self._head_left -= len(head)
            self._file.write(head)
            self._file.flush()
        elif (excess := len(self._held) - TAIL_BYTES - self._redactor.margin) > 0:
            # Dropped unread: searching gigabytes for secrets would slow the program that prints them.
            self.dropped_bytes += len(self._tail) + excess
            self._tail, self._gap = b"", True
            del self._held[:excess]

    def finish(self) -> None:
        rest = bytes(self._held)
        if self._gap:  # it may start with the end of a secret
            margin = self._redactor.margin
            rest = self._redactor.split(rest[:margin])[1] + rest[margin:]
            self.dropped_bytes += len(self._held) - len(rest)
        ready = self._tail + self._redactor.data(rest)
        head, tail = ready[: self._head_left], ready[self._head_left :]
        self.dropped_bytes += max(len(tail) - TAIL_BYTES, 0)
        gap = f"\n[memkit: {self.dropped_bytes} bytes left out]\n" if self.dropped_bytes else ""
        self._file.write(head + gap.encode() + tail[-TAIL_BYTES:])
        self._file.flush()
