"""The call log: memkit writes down each call to the memory system, where the agent cannot change it."""

import contextlib
import json
import selectors
import socket
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, Field

from memkit.redact import Redactor

FILE = "tape.jsonl"
SOCKET = "memory.sock"  # in the kit folder
MCP_SOCKET = "mcp.sock"
MCP_SERVER = "memory"  # the name under which an agent is told of it
MESSAGE_BYTES = 2 * 1024 * 1024
CALL_LOG_BYTES = 64 * 1024 * 1024


class HelperCall(BaseModel, frozen=True):
    """One line of the call log. For a call over MCP, `argv` has the helper's command that it stands for."""

    at_s: float  # since the session began
    by: Literal["agent", "kit"] = "agent"
    argv: list[str]
    draft: Any = None
    exit_code: int | None = None  # None: the helper was ended before it answered
    output: dict[str, Any] | None = None
    tool: str | None = Field(default=None, exclude_if=lambda tool: tool is None)  # over MCP
    # Not stored: scoring finds the records in a tool's answer.
    matched_ids: list[str] = Field(default_factory=list, exclude=True)

    @property
    def answer(self) -> str:
        """What the agent was shown."""
        if self.tool:
            return str((self.output or {}).get("text", ""))
        return json.dumps(self.output, indent=2, ensure_ascii=False) if self.output else ""

    @property
    def command(self) -> str:
        return self.argv[0] if self.argv else ""

    @property
    def captured_id(self) -> str | None:
        """The record that this call wrote."""
        return (
            str(self.output.get("id"))
            if self.command == "capture" and self.exit_code == 0 and self.output and not self.tool
            else None
        )

    @property
    def refusal(self) -> str | None:
        return str(self.output.get("error")) if self.exit_code and self.output else None

    @property
    def shown_ids(self) -> list[str]:
        """The records whose text this call gave to the agent."""
        if self.exit_code != 0 or not self.output:
            return []
        if self.tool:
            return self.matched_ids
        results = [self.output] if self.command == "inspect" else self.output.get("results")
        listed = results if isinstance(results, list) else []
        return [str(result["id"]) for result in listed if isinstance(result, dict) and "id" in result]


class CallLogServer:
    """Listens on a socket for as long as the `with` block lasts."""

    def __init__(
        self,
        address: Path,
        call_log: Path,
        redactor: Redactor,
        before_call: Callable[[HelperCall], HelperCall | None] | None = None,
    ) -> None:
        """`before_call` may act while the helper waits; what it returns is logged first."""
        self._before_call = before_call
        self._address = address
        self._file = call_log
        self._redactor = redactor
        self._lock = threading.Lock()
        self._handlers: list[threading.Thread] = []
        self._failure: OSError | None = None

    def __enter__(self) -> Self:
        self._file.touch()
        self._began = time.monotonic()
        self._listener = socket.socket(socket.AF_UNIX)
        self._address.unlink(missing_ok=True)
        self._listener.bind(str(self._address))
        self._listener.listen(64)
        self._closed, self._closer = socket.socketpair()
        self._acceptor = threading.Thread(target=self._accept, daemon=True)
        self._acceptor.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closer.close()
        self._acceptor.join()
        self._closed.close()
        self._listener.close()
        for handler in self._handlers:
            handler.join(timeout=5)
        if self._failure:
            raise self._failure

    @property
    def elapsed_s(self) -> float:
        return round(time.monotonic() - self._began, 3)

    def add(self, call: HelperCall) -> None:
        """For a call that memkit has seen by itself. Scoring needs every one, so a full log is a fault."""
        masked = {key: self._redactor.value(getattr(call, key)) for key in ("tool", "draft", "output")}
        if not self._append(call.model_copy(update=masked)):
            self._failure = self._failure or OSError(f"the call log has grown past {CALL_LOG_BYTES >> 20} MB")

    def _accept(self) -> None:
        self._listener.setblocking(False)
        selector = selectors.PollSelector()
        for source in (self._listener, self._closed):
            selector.register(source, selectors.EVENT_READ)
        while all(key.fileobj is self._listener for key, _ in selector.select()):
            with contextlib.suppress(OSError):
                connection, _ = self._listener.accept()
                connection.setblocking(True)
                handler = threading.Thread(target=self._handle, args=[connection], daemon=True)
                handler.start()
                self._handlers = [*(old for old in self._handlers if old.is_alive()), handler]

    def _handle(self, connection: socket.socket) -> None:
        at_s = self.elapsed_s
        # Anything that is not the helper's two messages is dropped without an answer.
        noise = (OSError, ValueError, TypeError, KeyError, RecursionError)
        with contextlib.suppress(*noise), connection, connection.makefile("rb") as stream:

            def receive() -> Any:
                return self._redactor.value(json.loads(stream.readline(MESSAGE_BYTES)))

            call = HelperCall(at_s=at_s, argv=receive()["argv"])
            with self._lock:
                act = self._before_call(call) if self._before_call else None
            if act:
                self._append(act)
            with contextlib.suppress(*noise):
                connection.sendall(b"\n")
                call = HelperCall.model_validate(
                    {**receive(), "at_s": at_s, "by": "agent", "argv": call.argv, "tool": None}
                )
            if self._append(call):
                connection.sendall(b"\n")

    def _append(self, call: HelperCall) -> bool:
        try:
            with self._lock, self._file.open("ab") as call_log:
                if call_log.tell() > CALL_LOG_BYTES:
                    return False
                call_log.write(call.model_dump_json().encode() + b"\n")
        except OSError as error:
            self._failure = error
            return False
        return True
