"""gateway.jsonl: each request that a session sent, each reply, and each other host that it asked for."""

import json
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, BinaryIO

from memkit.errors import MemkitError
from memkit.gateway.apis import api_of
from memkit.gateway.apis.base import Api, Json, Reply, error_text
from memkit.gateway.parts import PartReader, PartWriter
from memkit.redact import Redactor
from memkit.transcripts.events import Node

FILE = "gateway.jsonl"


@dataclass(frozen=True)
class Request:
    at: float  # seconds since 1970
    method: str
    url: str  # where it was sent, without its query
    body: Any


@dataclass(frozen=True)
class Response:
    at: float  # when it ended
    status: int | None = None
    body: Any = None
    failure: str | None = None  # what went wrong between the gateway and the server
    abandoned: bool = False  # the agent stopped waiting for it


@dataclass(frozen=True)
class Exchange:
    request: Request
    response: Response | None = None  # None: the gateway was killed meanwhile

    @cached_property
    def api(self) -> Api | None:
        return api_of(self.request.method, self.request.url)

    @cached_property
    def reply(self) -> Reply:
        return self.api.read_reply(Node(self.response.body)) if self.api and self.response else Reply()

    @property
    def abandoned(self) -> bool:
        return not self.response or self.response.abandoned

    @cached_property
    def failure(self) -> str | None:
        if not self.response or self.response.abandoned:
            return None
        body, status = Node(self.response.body), self.response.status or 0
        if status >= 300:
            error = next(iter(body), body)  # Gemini wraps an error in a list
            return f"answered {status}: {' '.join(error_text(error['error'] or error).split())[:400]}"
        if self.reply.error and not self.response.failure:
            return f"answered with an error: {' '.join(self.reply.error.split())[:400]}"
        return self.response.failure

    @property
    def answered(self) -> bool:
        return not (self.abandoned or self.failure)


@dataclass
class GatewayLog:
    exchanges: list[Exchange] = field(default_factory=list)  # in the order in which they began
    hosts: dict[str, bool] = field(default_factory=dict)  # whether each was allowed

    @property
    def refused_hosts(self) -> list[str]:
        return [host for host, allowed in self.hosts.items() if not allowed]


class LogWriter:
    """No header is kept, so neither is a key or a cookie."""

    def __init__(self, file: BinaryIO, redactor: Redactor) -> None:
        self._file, self._redactor = file, redactor
        self._parts = PartWriter(redactor, self._write)

    def add(self, number: int, message: Request | Response) -> None:
        kind = "request" if isinstance(message, Request) else "reply"
        fields = {key: value for key, value in vars(message).items() if value and key != "body"}
        body = self._parts.pack(message.body, kind)
        self._write({kind: number, **self._redactor.value(fields), "body": body})
        self._file.flush()

    def add_host(self, host: str, allowed: bool) -> None:
        self._write({"host": self._redactor.text(host), "allowed": allowed})
        self._file.flush()

    def _write(self, line: Json) -> None:
        self._file.write(json.dumps(line, ensure_ascii=False).encode() + b"\n")


def read_log(file: Path) -> GatewayLog:
    parts, exchanges, hosts = PartReader(), dict[int, Exchange](), dict[str, bool]()
    try:
        # What follows the last line end is a line that a killed gateway did not finish.
        for line in map(json.loads, file.read_bytes().split(b"\n")[:-1]):
            if "part" in line:
                parts.add(line)
            elif "host" in line:
                hosts[line["host"]] = line["allowed"]
            elif number := line.pop("request", None):
                exchanges[number] = Exchange(Request(**line | {"body": parts.unpack(line["body"])}))
            else:
                number = line.pop("reply")
                response = Response(**line | {"body": parts.unpack(line["body"])})
                exchanges[number] = Exchange(exchanges[number].request, response)
    except (ValueError, KeyError, TypeError):
        raise MemkitError(f"{file} is damaged; restore it from a copy of the study.") from None
    return GatewayLog(list(exchanges.values()), hosts)


def mask_log(file: Path, redactor: Redactor) -> None:
    """Writes the log anew, for secrets that became known after it was written."""
    log, masked = read_log(file), file.with_suffix(".masked")
    with masked.open("wb") as output:
        writer = LogWriter(output, redactor)
        for host, allowed in log.hosts.items():
            writer.add_host(host, allowed)
        for number, exchange in enumerate(log.exchanges, 1):
            writer.add(number, exchange.request)
            if exchange.response:
                writer.add(number, exchange.response)
    masked.replace(file)
