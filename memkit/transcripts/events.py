"""Reads an agent's JSON without trusting its shape: whatever is missing or mistyped is unknown."""

import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from memkit.redact import Redactor
from memkit.sandbox.output import GAP

_CLEANER = Redactor({})


@dataclass(frozen=True)
class Node:
    value: Any = None

    def __getitem__(self, key: str) -> "Node":
        return Node(self.value.get(key) if isinstance(self.value, dict) else None)

    def __iter__(self) -> Iterator["Node"]:
        return map(Node, self.value if isinstance(self.value, list) else [])

    def __bool__(self) -> bool:
        return bool(self.value)

    @property
    def fields(self) -> dict[str, "Node"]:
        return {key: self[key] for key in self.value} if isinstance(self.value, dict) else {}

    @property
    def text(self) -> str:
        """A string, or the text of a list of content blocks."""
        if isinstance(self.value, list):
            return "\n".join(block["text"].text for block in self if block["text"])
        return self.value if isinstance(self.value, str) else ""

    @property
    def given_text(self) -> str | None:
        """As `text`, but None where there is no text at all, not even an empty one."""
        return self.text if isinstance(self.value, str | list) else None

    @property
    def time(self) -> float | None:
        """Seconds since 1970, from whole milliseconds or from an ISO 8601 time that names its zone."""
        if not isinstance(self.value, str):
            return self.count / 1000 if self.count else None
        try:
            moment = datetime.fromisoformat(self.value)
        except ValueError:
            return None
        return moment.timestamp() if moment.tzinfo else None

    @property
    def time_rounded_up(self) -> float | None:
        """A clock drops the digits that it does not print, so the true time may be one tick later."""
        if (time := self.time) is None:
            return None
        if not isinstance(self.value, str):
            return round(time + 0.001, 6)
        seconds = re.search(r"[T ]\d\d:?\d\d:?\d\d[.,]?(\d{0,6})", self.value)
        return round(time + 10.0 ** -len(seconds[1]), 6) if seconds else None

    @property
    def seconds(self) -> float | None:
        return self.dollars or None

    @property
    def integer(self) -> int | None:
        whole = type(self.value) is int or (type(self.value) is float and self.value.is_integer())
        return int(self.value) if whole and abs(self.value) < 2**48 else None

    @property
    def count(self) -> int | None:
        return self.integer if (self.integer or 0) >= 0 else None

    @property
    def dollars(self) -> float | None:
        usable = self.count is not None or (type(self.value) is float and 0 <= self.value < math.inf)
        return float(self.value) if usable else None

    @property
    def arguments(self) -> dict[str, Any]:
        """A tool's arguments, which may be an object, JSON in a string, or free text."""
        parsed = parse_json(self.value).value if isinstance(self.value, str) else self.value
        if isinstance(parsed, dict):
            return parsed
        return {} if self.value is None else {"input": self.value}


def decode(data: bytes) -> str:
    return data.decode(json.detect_encoding(data), errors="replace")


def parse_events(text: str) -> tuple[list[Node], bool]:
    """The objects of a JSON or JSON Lines file, and whether some are missing from its middle."""
    if (whole := parse_json(text)).fields:
        return [whole], False
    if listed := [event for event in whole if event.fields]:  # as Claude Code's `--output-format json` prints
        return listed, False
    # Not splitlines(): several agents write U+2028 raw.
    lines = [(line, parse_json(line)) for line in text.strip().split("\n")]
    lost = any(GAP.match(line) or (line.startswith("{") and not event.fields) for line, event in lines[:-1])
    return [event for _, event in lines if event.fields], lost


def ends_truncated(text: str) -> bool:
    last = text.rstrip().rpartition("\n")[2]
    return last.startswith("{") and not parse_json(last).fields


def parse_json(text: str) -> Node:
    try:
        value = json.loads(text, parse_constant=str)
        return Node(_CLEANER.value(value) if "\\ud" in text.lower() else value)
    except (ValueError, RecursionError):
        return Node()
