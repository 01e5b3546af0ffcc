"""Gives the MCP SDK a transport over a socket, with one message on each line as on standard input."""

import contextlib
from collections.abc import AsyncIterator
from typing import Any

import anyio
from anyio.abc import ByteStream
from anyio.streams.buffered import BufferedByteReceiveStream
from mcp import types
from mcp.shared.message import SessionMessage

MESSAGE_BYTES = 256 * 1024 * 1024
CLOSED = (anyio.IncompleteRead, anyio.DelimiterNotFound, anyio.BrokenResourceError, anyio.ClosedResourceError)


@contextlib.asynccontextmanager
async def messages_over(connection: ByteStream) -> AsyncIterator[tuple[Any, Any]]:
    arriving, incoming = anyio.create_memory_object_stream[SessionMessage | Exception]()
    outgoing, leaving = anyio.create_memory_object_stream[SessionMessage]()

    async def read() -> None:
        lines = BufferedByteReceiveStream(connection)
        with arriving, contextlib.suppress(*CLOSED):
            while True:
                line = (await lines.receive_until(b"\n", MESSAGE_BYTES)).decode(errors="replace")
                with contextlib.suppress(ValueError):  # some servers log to standard output
                    message = types.jsonrpc_message_adapter.validate_json(line, by_name=False)
                    await arriving.send(SessionMessage(message))

    async def write() -> None:
        with leaving, contextlib.suppress(*CLOSED):
            async for one in leaving:
                line = one.message.model_dump_json(by_alias=True, exclude_unset=True)
                await connection.send(line.encode() + b"\n")

    with incoming, outgoing:
        async with connection, anyio.create_task_group() as tasks:
            tasks.start_soon(read)
            tasks.start_soon(write)
            yield incoming, outgoing
            tasks.cancel_scope.cancel()
