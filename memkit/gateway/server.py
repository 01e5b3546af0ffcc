"""The gateway's process. It serves every session of one runner, and ends when the runner does.

Each session has a connection to it. The runner sends a `Route`, and the gateway sends `Event`s.
"""

import asyncio
import socket
import sys
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any, BinaryIO

from aiohttp import web
from yarl import URL

from memkit.gateway.client import Event
from memkit.gateway.forwarding import REFUSAL, Forwarder
from memkit.gateway.recorder import Recorder
from memkit.gateway.route import Route
from memkit.gateway.tunnel import CONNECTED, END_OF_HEAD, refusal, tunnel

HEAD_BYTES = 1 << 16
ROUTE_BYTES = 1 << 24


class SessionServer:
    def __init__(self, route: Route, log: BinaryIO, runner: asyncio.StreamWriter) -> None:
        self._route, self._runner, self._loop = route, runner, asyncio.get_running_loop()
        self._recorder = Recorder(route, log, self.fail)
        self._forwarder = Forwarder(route, self._recorder, lambda: self.tell(Event.STOP))
        self._http = web.Server(
            self._handle, handler_cancellation=True, access_log=None, max_field_size=HEAD_BYTES
        )
        self._tasks: set[asyncio.Task[None]] = set()

    def tell(self, event: Event, detail: str = "") -> None:
        self._runner.write(f"{event} {' '.join(detail.split())}\n".encode(errors="replace"))

    def fail(self, error: BaseException) -> None:
        self.tell(Event.FAILED, f"{type(error).__name__}: {error}")

    def start(self, work: Coroutine[Any, Any, None]) -> None:
        def ended(task: asyncio.Task[None]) -> None:
            self._tasks.discard(task)
            if not task.cancelled() and (error := task.exception()):
                self.fail(error)

        self._tasks.add(task := asyncio.create_task(work))
        task.add_done_callback(ended)

    async def close(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        for connection in self._http.connections:
            connection.force_close()
        await self._forwarder.close()
        await self._recorder.written()

    async def accept(self, door: socket.socket) -> None:
        """Takes the session's listening socket, as sandbox/listen.py sends it, and serves its connections."""
        with door, (await self._loop.sock_accept(door))[0] as sender:
            await self._readable(sender)
            if not (descriptors := socket.recv_fds(sender, 1, 1)[1]):
                return
            self._route.socket.unlink()
            self.tell(Event.OPENED)
            sender.send(b"\n")
        with socket.socket(fileno=descriptors[0]) as listener:
            listener.setblocking(False)
            while True:
                with suppress(ConnectionError):
                    self.start(self._serve((await self._loop.sock_accept(listener))[0]))

    async def _serve(self, connection: socket.socket) -> None:
        # The HTTP server cannot hand a connection over to a tunnel, so CONNECT is told apart before it.
        with connection, suppress(ConnectionError):
            await self._readable(connection)
            if connection.recv(2, socket.MSG_PEEK) == b"CO" and not await self._connect(connection):
                return
            if connection.family != socket.AF_UNIX:
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            await self._loop.connect_accepted_socket(self._http, connection.dup())

    async def _connect(self, connection: socket.socket) -> bool:
        """Answers a CONNECT, and says whether requests for the gateway itself follow it."""
        head = b""
        while not head.endswith(END_OF_HEAD):  # a byte at a time, since what follows belongs to the tunnel
            if len(head) > HEAD_BYTES or not (byte := await self._loop.sock_recv(connection, 1)):
                return False
            head += byte
        try:
            target = URL(f"https://{head.split()[1].decode()}")
            host, port = target.host or "", target.port or 0
        except (ValueError, IndexError):
            return False
        if self._route.is_gateway(host, port):
            await self._loop.sock_sendall(connection, CONNECTED)
            return True
        allowed = self._route.allows(host, port)
        self._recorder.add_host(f"{target.host_subcomponent}:{port}", allowed)
        if allowed:
            await tunnel(await asyncio.open_connection(sock=connection.dup()), target, self._route.outbound)
        else:
            await self._loop.sock_sendall(connection, refusal("403 Forbidden", REFUSAL.format(host)))
        return False

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        try:
            return await self._forwarder.handle(request)
        except (web.HTTPException, web.RequestPayloadError, ConnectionError):  # the agent's own doing
            raise
        except Exception as error:
            self.fail(error)
            raise

    async def _readable(self, connection: socket.socket) -> None:
        ready = asyncio.Event()
        self._loop.add_reader(connection, ready.set)
        try:
            await ready.wait()
        finally:
            self._loop.remove_reader(connection)


async def serve_session(reader: asyncio.StreamReader, runner: asyncio.StreamWriter) -> None:
    try:
        route = Route.model_validate_json(await reader.readline())
        with route.log.open("wb") as log:
            door = socket.create_server(str(route.socket), family=socket.AF_UNIX)
            door.setblocking(False)
            server = SessionServer(route, log, runner)
            server.start(server.accept(door))
            server.tell(Event.READY)
            with suppress(ConnectionError):
                await reader.read()  # the runner ends its side when the agent has ended
            await server.close()
        server.tell(Event.CLOSED)
    except OSError as error:
        runner.write(f"{Event.FAILED} {error}\n".encode(errors="replace"))
    finally:
        runner.close()


async def main(listener: socket.socket) -> None:
    await asyncio.start_unix_server(serve_session, sock=listener, limit=ROUTE_BYTES, backlog=socket.SOMAXCONN)
    await asyncio.to_thread(sys.stdin.buffer.read)


if __name__ == "__main__":
    asyncio.run(main(socket.socket(fileno=int(sys.argv[1]))))
