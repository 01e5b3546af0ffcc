"""Forwards one session's HTTP requests, and passes each reply back as it arrives."""

import asyncio
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from urllib.parse import quote

import aiohttp
from aiohttp import web
from multidict import CIMultiDict
from yarl import URL

from memkit.errors import MemkitError
from memkit.gateway.apis import api_of
from memkit.gateway.log import Request, Response
from memkit.gateway.recorder import Recorder
from memkit.gateway.route import Route
from memkit.redact import Redactor

KEY_HEADERS = ("authorization", "x-api-key", "x-goog-api-key", "api-key")
# These describe one connection or one encoding, and the gateway's two sides each have their own.
OWN_HEADERS = (
    *("connection", "keep-alive", "proxy-connection", "proxy-authorization", "te", "trailer", "upgrade"),
    *("host", "expect", "transfer-encoding", "content-length", "content-encoding", "accept-encoding"),
)
REQUEST_BYTES = 256 * 1024 * 1024
LAST_WORDS_S = 1  # a reply's token counts may come just after the agent has stopped reading
CONNECT_S = 30
REFUSAL = "memkit's gateway refused {}, because the protocol's allow_hosts does not list it."


@dataclass
class Transfer:
    """One reply on its way."""

    keep: bool  # whether its body is wanted for the log
    status: int | None = None
    chunks: list[bytes] = field(default_factory=list)
    failure: str | None = None


class Forwarder:
    def __init__(self, route: Route, recorder: Recorder, stop_agent: Callable[[], None]) -> None:
        self._route, self._recorder, self._stop_agent = route, recorder, stop_agent
        self._redactor = Redactor(route.secrets)
        self._client = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=route.outbound.tls),
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=CONNECT_S),
            cookie_jar=aiohttp.DummyCookieJar(),
            skip_auto_headers=("User-Agent", "Accept", "Content-Type"),
            max_field_size=1 << 16,
        )
        self._calls: set[asyncio.Task[web.StreamResponse]] = set()

    async def close(self) -> None:
        if self._calls:
            await asyncio.wait(self._calls, timeout=LAST_WORDS_S)
        for call in self._calls:
            call.cancel()
        await asyncio.gather(*self._calls, return_exceptions=True)
        await self._client.close()

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        named = request.url  # it names another host if the gateway is being used as a proxy
        if not self._route.is_gateway(named.host or "", named.port or 0):
            return await self._to_other_host(request, named)
        if not (url := self._route.model_url(named.raw_path_qs)):
            return _error(
                404, f"memkit's gateway forwards only to {self._route.endpoint or 'allowed hosts'}."
            )
        if "upgrade" in request.headers and request.headers["upgrade"].lower() == "websocket":
            return _error(426, "memkit's gateway takes model calls over HTTP, and not over a WebSocket.")
        body = await _body(request)
        if self._route.offline and request.method != "POST":
            return _error(503, "memkit's gateway forwards nothing during a trial.")
        is_model_call = api_of(request.method, named.path)
        if self._route.offline or (is_model_call and await self._recorder.is_over_cost()):
            if self._route.offline:
                self._recorder.add_request(Request(time.time(), request.method, url.partition("?")[0], body))
            self._stop_agent()
            await asyncio.Future()  # any answer would show as a failure of the model's server
        call = asyncio.create_task(self._to_model(request, url, body))
        self._calls.add(call)
        call.add_done_callback(self._calls.discard)
        try:
            return await asyncio.shield(call)
        except asyncio.CancelledError:  # the agent has hung up, so the provider should stop too
            asyncio.get_running_loop().call_later(LAST_WORDS_S, call.cancel)
            raise

    async def _to_model(self, request: web.BaseRequest, url: str, body: bytes) -> web.StreamResponse:
        address, mark, query = url.partition("?")
        headers = _passed_on(request.headers)
        for dummy, key in self._route.keys.items():
            query = "&".join(
                f"key={quote(key, safe='')}" if pair == f"key={dummy}" else pair for pair in query.split("&")
            )
            for name in (name for name in KEY_HEADERS if name in headers):
                headers[name] = headers[name].replace(dummy, key)
        sent, transfer = Request(time.time(), request.method, address, body), Transfer(keep=True)
        number, abandoned = self._recorder.add_request(sent), True
        try:
            reply = await self._relay(
                request, URL(address + mark + query, encoded=True), headers, body, transfer
            )
            abandoned = False
            return reply
        finally:
            ended = Response(
                time.time(), transfer.status, b"".join(transfer.chunks), transfer.failure, abandoned
            )
            self._recorder.add_response(number, replace(sent, body=None), ended)

    async def _to_other_host(self, request: web.BaseRequest, url: URL) -> web.StreamResponse:
        allowed = self._route.allows(url.host or "", url.port or 0)
        self._recorder.add_host(f"{url.host_subcomponent}:{url.port}", allowed)
        if not allowed:
            return _error(403, REFUSAL.format(url.host))
        headers = _passed_on(request.headers)
        return await self._relay(request, url, headers, await _body(request), Transfer(keep=False))

    async def _relay(
        self, request: web.BaseRequest, url: URL, headers: CIMultiDict[str], body: bytes, transfer: Transfer
    ) -> web.StreamResponse:
        reply = web.StreamResponse()
        try:
            proxy = self._route.outbound.proxy_for(url.scheme, url.host or "", url.port or 0)
            async with self._client.request(
                request.method, url, headers=headers, data=body or None, proxy=proxy, allow_redirects=False
            ) as answer:
                transfer.status, passed = answer.status, _passed_on(answer.headers)
                if answer.status >= 300:  # a server that refuses a key may quote it
                    transfer.chunks.append(await answer.read())
                    masked = self._redactor.data(transfer.chunks[0])
                    passed = CIMultiDict((name, self._redactor.text(value)) for name, value in passed.items())
                    return web.Response(status=answer.status, headers=passed, body=masked)
                reply = web.StreamResponse(status=answer.status, headers=passed)
                with suppress(ConnectionError):  # an agent that has hung up is dealt with in `handle`
                    await reply.prepare(request)
                async for chunk in answer.content.iter_any():
                    transfer.chunks += [chunk] if transfer.keep else []
                    with suppress(ConnectionError):
                        await reply.write(chunk)
        except (aiohttp.ClientError, OSError, MemkitError) as error:
            cause = self._redactor.text(str(error) or type(error).__name__)
            if not reply.prepared:
                transfer.status, transfer.failure = None, f"cannot be reached: {cause}"
                return _error(502, f"memkit's gateway says that {url.origin()} {transfer.failure}")
            transfer.failure = "broke off its reply"
            if request.transport:  # a clean end would pass the half off as the whole
                request.transport.close()
        return reply


async def _body(request: web.BaseRequest) -> bytes:
    if request.headers.get("expect", "").lower() == "100-continue" and request.transport:
        request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
    return await request.clone(client_max_size=REQUEST_BYTES).read()


def _passed_on(headers: Mapping[str, str]) -> CIMultiDict[str]:
    return CIMultiDict((name, value) for name, value in headers.items() if name.lower() not in OWN_HEADERS)


def _error(status: int, message: str) -> web.Response:
    return web.json_response({"error": {"type": "gateway_error", "message": message}}, status=status)
