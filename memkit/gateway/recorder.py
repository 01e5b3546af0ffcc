"""Writes a session's log and adds up its cost, away from the path that a model call waits on."""

import asyncio
import itertools
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import BinaryIO

from memkit.gateway.apis import api_of, parse_body, whole_reply
from memkit.gateway.log import Exchange, LogWriter, Request, Response
from memkit.gateway.route import Route
from memkit.models.transcript import Usage
from memkit.models.usage import Prices
from memkit.redact import Redactor
from memkit.transcripts.events import Node

WRITER = ThreadPoolExecutor(1)  # one thread keeps each log in order
LOG_BYTES = 512 * 1024 * 1024
MOST_HOSTS = 100


class Recorder:
    """The bodies that it is given are bytes."""

    def __init__(self, route: Route, file: BinaryIO, on_failure: Callable[[BaseException], None]) -> None:
        self._route, self._file, self._on_failure = route, file, on_failure
        self._log = LogWriter(file, Redactor(route.secrets))
        self._numbers = itertools.count(1)
        self._hosts: set[str] = set()
        self._spent_usd = 0.0
        self._latest: asyncio.Future[None] | None = None

    def add_request(self, request: Request) -> int:
        number = next(self._numbers)
        self._later(lambda: self._log.add(number, replace(request, body=parse_body(request.body))))
        return number

    def add_response(self, number: int, request: Request, response: Response) -> None:
        self._later(partial(self._add_response, number, request, response))

    def add_host(self, host: str, allowed: bool) -> None:
        if host not in self._hosts and len(self._hosts) < MOST_HOSTS:
            self._hosts.add(host)
            self._later(partial(self._log.add_host, host, allowed))

    async def is_over_cost(self) -> bool:
        if not self._route.max_cost_usd:
            return False
        await self.written()
        return self._spent_usd >= self._route.max_cost_usd

    async def written(self) -> None:
        if self._latest:
            await asyncio.wait([self._latest])

    def _add_response(self, number: int, request: Request, response: Response) -> None:
        api = api_of(request.method, request.url)
        succeeded = (response.status or 300) < 300
        body, ended = whole_reply(api if succeeded else None, response.body)
        if api and succeeded and ended:  # whatever happened to the connection after that does not matter
            response = replace(response, failure=None, abandoned=False)
        elif api and succeeded and not (response.failure or response.abandoned):
            cause = "answered with something that is no model's reply" if isinstance(body, str) else None
            failed = Node(body)["error"]  # which then says more
            response = replace(response, failure=cause or (None if failed else "broke off its reply"))
        response = replace(response, body=body)
        self._spent_usd += _cost(Exchange(request, response).reply.usage, self._route.prices)
        self._log.add(number, response)
        if self._file.tell() > LOG_BYTES:
            raise OSError(f"its log has grown past {LOG_BYTES >> 20} MB")

    def _later(self, write: Callable[[], None]) -> None:
        self._latest = asyncio.get_running_loop().run_in_executor(WRITER, write)
        self._latest.add_done_callback(self._report)

    def _report(self, written: asyncio.Future[None]) -> None:
        if error := written.exception():
            self._on_failure(error)


def _cost(usage: Usage, prices: Prices | None) -> float:
    """For the limit only: every model has the protocol's prices, and a cache without one costs as input."""
    if not prices:
        return usage.cost_usd or 0
    priced = (
        (usage.input_tokens, prices.input),
        (usage.cache_read_tokens, prices.input if prices.cache_read is None else prices.cache_read),
        (usage.cache_write_tokens, prices.input if prices.cache_write is None else prices.cache_write),
        (usage.output_tokens, prices.output),
        (usage.reasoning_tokens, prices.output),
    )
    return sum((count or 0) * price for count, price in priced) / 1e6
