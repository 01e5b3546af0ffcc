"""memkit's connection to a memory server. Its own calls and the agent's both go over it."""

import json
import math
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import anyio
import httpx2
from anyio.abc import ByteStream, TaskStatus
from anyio.from_thread import BlockingPortal, start_blocking_portal
from mcp import Client, MCPError, types
from mcp.client.streamable_http import streamable_http_client

from memkit.errors import MemkitError
from memkit.memory.mcp.process import ServerLaunch, ServerProcess
from memkit.memory.mcp.streams import messages_over
from memkit.userfiles import suggest

T = TypeVar("T")
CLOSE_S = 2
SDK_ERRORS = (
    "Server returned an error response",
    "Session terminated",
    "Not Found",
    "Unexpected content type",
)


@dataclass(frozen=True)
class Answer:
    text: str
    structured: Any = None

    @staticmethod
    def of(result: types.CallToolResult) -> "Answer":
        parts = (getattr(getattr(block, "resource", block), "text", "") for block in result.content)
        text, structured = "\n".join(filter(None, parts)), result.structured_content
        return Answer(text or (json.dumps(structured, ensure_ascii=False) if structured else ""), structured)

    @property
    def data(self) -> Any:
        """Its JSON, or None if it is only text."""
        try:
            return json.loads(self.text)
        except ValueError:
            # A server may wrap a plain text as {"result": ...}.
            return None if self.structured == {"result": self.text} else self.structured


class Connection:
    client: Client

    def __init__(
        self, portal: BlockingPortal, launch: ServerLaunch, process: ServerProcess | None, timeout_s: float
    ) -> None:
        self.portal, self.launch, self._process, self._timeout_s = portal, launch, process, timeout_s
        self.tools: dict[str, types.Tool] = {}
        self._problem: str | None = None
        self._noticed_at = -math.inf
        self._closing = portal.call(anyio.Event)

    @property
    def failure(self) -> str | None:
        """What has gone wrong with the server itself, as the end of a sentence."""
        # A broken connection is often noticed just before the end of the process, which says more.
        if self._process and self._process.ended.wait(max(self._noticed_at + CLOSE_S - time.monotonic(), 0)):
            return f"{self._process.ending}: {self._process.last_words}"
        return self._problem

    def call(self, tool: str, arguments: Mapping[str, Any]) -> Answer:
        """For memkit's own calls, which must succeed."""
        if tool not in self.tools:
            raise MemkitError(f"its server has no tool '{tool}'; {suggest(tool, self.tools)}")
        try:
            result = self.portal.call(self.call_tool, tool, arguments)
        except MCPError as error:
            raise MemkitError(f"its server {self.failure or f'refused {tool}: {error}'}") from None
        if result.is_error:
            raise MemkitError(f"its tool {tool} answered: {' '.join(Answer.of(result).text.split())[:300]}")
        return Answer.of(result)

    def read(self, uri: str) -> str:
        """The text of a resource."""
        try:
            result = self.portal.call(self.guarded, lambda: self.client.read_resource(uri))
        except MCPError as error:
            raise MemkitError(f"its server {self.failure or f'refused {uri}: {error}'}") from None
        return "\n".join(getattr(part, "text", "") for part in result.contents)

    async def call_tool(self, tool: str, arguments: Mapping[str, Any]) -> types.CallToolResult:
        taken = self.tools[tool].input_schema.get("properties", {}) if tool in self.tools else {}
        fixed = {key: value for key, value in self.launch.fixed_arguments.items() if key in taken}
        return await self.guarded(lambda: self.client.call_tool(tool, {**arguments, **fixed}))

    async def guarded(self, request: Callable[[], Awaitable[T]]) -> T:
        """Tells a server that has broken down from one that refuses a request. Both raise MCPError."""
        try:
            with anyio.fail_after(self._timeout_s):
                return await request()
        except Exception as error:
            if isinstance(error, MCPError) and not _is_breakdown(error):
                raise
            self._note(error)
            raise MCPError(types.INTERNAL_ERROR, "The memory server has failed.") from None

    async def hold(self, task_status: TaskStatus[None]) -> None:
        """Connects, and stays connected until `close`."""
        is_started = False
        try:
            with anyio.fail_after(self._timeout_s) as deadline:
                async with Client(self._transport(), cache=None, validate_tool_results=False) as self.client:
                    await self._list_tools()
                    deadline.deadline, is_started = math.inf, True
                    task_status.started()
                    await self._closing.wait()
                    deadline.deadline = anyio.current_time() + CLOSE_S
        except Exception as error:
            self._note(error)
            if not is_started:
                task_status.started()

    def close(self) -> None:
        self.portal.call(self._closing.set)

    async def _list_tools(self) -> None:
        page = await self.client.list_tools()
        self.tools = {tool.name: tool for tool in page.tools}
        while page.next_cursor:
            page = await self.client.list_tools(cursor=page.next_cursor)
            self.tools |= {tool.name: tool for tool in page.tools}

    @asynccontextmanager
    async def _transport(self) -> AsyncIterator[tuple[Any, Any]]:
        launch, process = self.launch, self._process
        while process and not (process.socket.exists() or process.ended.is_set()):
            await anyio.sleep(0.01)
        if launch.url:
            local = httpx2.AsyncHTTPTransport(uds=str(process.socket), retries=2) if process else None
            async with (
                httpx2.AsyncClient(transport=local, headers=dict(launch.headers), timeout=None) as http,
                streamable_http_client(launch.url, http_client=http) as streams,
            ):
                yield streams
        elif process:
            async with messages_over(await _connect(process)) as streams:
                yield streams

    def _note(self, error: BaseException) -> None:
        if self._problem:
            return
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, TimeoutError):
            self._problem = f"did not answer within {self._timeout_s:g} s"
        else:
            self._noticed_at = time.monotonic()
            self._problem = f"could not be reached ({str(error) or type(error).__name__})"


async def _connect(process: ServerProcess) -> ByteStream:
    while True:  # the socket's file appears a moment before it listens
        try:
            return await anyio.connect_unix(process.socket)
        except ConnectionRefusedError:
            if process.ended.is_set():
                raise
            await anyio.sleep(0.01)


def _is_breakdown(error: MCPError) -> bool:
    """The SDK turns a lost connection or an HTTP status into an error of the protocol."""
    return error.code == types.CONNECTION_CLOSED or error.message.startswith(SDK_ERRORS)


@contextmanager
def connected(launch: ServerLaunch, process: ServerProcess | None, timeout_s: float) -> Iterator[Connection]:
    with start_blocking_portal() as portal:
        connection = Connection(portal, launch, process, timeout_s)
        held, _ = portal.start_task(connection.hold)
        try:
            if failure := connection.failure:
                raise MemkitError(f"its server {failure}")
            yield connection
        finally:
            connection.close()
            held.result()
