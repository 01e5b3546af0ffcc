"""Connects a session to an allowed host, as an HTTP proxy's CONNECT does. What passes is not read."""

import asyncio
import base64
from contextlib import closing, suppress

from yarl import URL

from memkit.errors import MemkitError
from memkit.gateway.forwarding import CONNECT_S
from memkit.gateway.outbound import Outbound

Streams = tuple[asyncio.StreamReader, asyncio.StreamWriter]
CONNECTED = b"HTTP/1.1 200 Connection established\r\n\r\n"
END_OF_HEAD = b"\r\n\r\n"


def refusal(status: str, message: str) -> bytes:
    return f"HTTP/1.1 {status}\r\nContent-Length: {len(message.encode())}\r\n\r\n{message}".encode()


async def tunnel(session: Streams, target: URL, outbound: Outbound) -> None:
    with closing(session[1]):
        try:
            host = await asyncio.wait_for(_connect(target, outbound), CONNECT_S)
        except (OSError, EOFError, asyncio.LimitOverrunError, MemkitError):
            session[1].write(refusal("502 Bad Gateway", f"memkit's gateway could not reach {target.host}."))
            return
        with closing(host[1]):
            session[1].write(CONNECTED)
            await asyncio.gather(_copy(session[0], host[1]), _copy(host[0], session[1]))


async def _connect(target: URL, outbound: Outbound) -> Streams:
    if not (address := outbound.proxy_for("https", target.host or "", target.port or 0)):
        return await asyncio.open_connection(target.host, target.port)
    proxy, name = URL(address), f"{target.host_subcomponent}:{target.port}"
    tls = outbound.tls if proxy.scheme == "https" else None
    reader, writer = await asyncio.open_connection(proxy.host, proxy.port, ssl=tls)
    head = [f"CONNECT {name} HTTP/1.1", f"Host: {name}"]
    if proxy.user:
        login = base64.b64encode(f"{proxy.user}:{proxy.password or ''}".encode()).decode()
        head.append(f"Proxy-Authorization: Basic {login}")
    writer.write("\r\n".join(head).encode() + END_OF_HEAD)
    if not (await reader.readuntil(END_OF_HEAD)).partition(b" ")[2].startswith(b"2"):
        writer.close()
        raise ConnectionRefusedError
    return reader, writer


async def _copy(source: asyncio.StreamReader, sink: asyncio.StreamWriter) -> None:
    with suppress(OSError):
        while chunk := await source.read(1 << 16):
            sink.write(chunk)
            await sink.drain()
        if sink.can_write_eof():
            sink.write_eof()
            return
    sink.close()
