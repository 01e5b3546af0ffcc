"""Streams a process's output to a file of bounded size."""

import re
from typing import BinaryIO

from memkit.sandbox.redact import Redactor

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
        self._room = head_bytes
        self._held = b""
        self._tail = b""
        self.dropped_bytes = 0

    @property
    def length(self) -> int:
        """About where the next byte will lie in the file."""
        return self._file.tell() + len(self._tail) + len(self._held)

    def write(self, chunk: bytes) -> None:
        self.other_length = self._beside.length if self._beside else 0
        ready, self._held = self._redactor.split(self._held + chunk)
        self._keep(ready)

    def finish(self) -> None:
        self._keep(self._redactor.data(self._held))
        if self.dropped_bytes:
            self._file.write(f"\n[memkit: {self.dropped_bytes} bytes left out]\n".encode())
        self._file.write(self._tail)
        self._file.flush()

    def _keep(self, data: bytes) -> None:
        head, rest = data[: self._room], data[self._room :]
        self._room -= len(head)
        self._file.write(head)
        self._file.flush()
        tail = self._tail + rest
        self._tail = tail[-TAIL_BYTES:]
        self.dropped_bytes += len(tail) - len(self._tail)
