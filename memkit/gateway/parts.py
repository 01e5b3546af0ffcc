"""Stores JSON bodies as numbered parts, so that a conversation that each request repeats is kept once."""

import hashlib
import json
from collections.abc import Callable, Sequence
from typing import Any

from memkit.gateway.apis.base import Json
from memkit.redact import Redactor

DEPTH = 2  # objects are split into their fields this far down
INLINE = 80  # characters; a shorter value stands in its body
SHARED = 500  # characters; a part that has as many in common with the last in its place is kept as a change


class PartWriter:
    def __init__(self, redactor: Redactor, write: Callable[[Json], None]) -> None:
        self._redactor, self._write = redactor, write
        self._numbers: dict[bytes, int] = {}  # by hash
        self._texts: dict[str, tuple[int, str]] = {}  # the latest new part in each place
        self._lists: dict[int, tuple[int, list[int]]] = {}  # the latest new list, by its first item

    def pack(self, value: Any, place: str, depth: int = DEPTH) -> Any:
        """Writes the value's new parts, and gives what stands for it."""
        if isinstance(value, dict) and depth:
            fields = {key: self.pack(item, f"{place}.{key}", depth - 1) for key, item in value.items()}
            return {"fields": {self._redactor.text(key): item for key, item in fields.items()}}
        if isinstance(value, list) and value:
            return {"part": self._list([self._part(item, f"{place}.{n}") for n, item in enumerate(value)])}
        if isinstance(value, dict) or (isinstance(value, str) and len(value) > INLINE):
            return {"part": self._part(value, place)}
        return self._redactor.value(value)

    def _part(self, value: Any, place: str) -> int:
        number, is_new = self._number(json.dumps(value))
        if is_new:
            value = self._redactor.value(value)
            text = _spelled(value)
            like, earlier = self._texts.get(place, (0, ""))
            start = _shared(text, earlier)
            end = _shared(text[start:][::-1], earlier[start:][::-1])
            change = {"like": like, "keep": [start, end], "text": text[start : len(text) - end]}
            self._write({"part": number, **(change if start + end >= SHARED else {"value": value})})
            self._texts[place] = number, text
        return number

    def _list(self, items: list[int]) -> int:
        number, is_new = self._number(f"list {items}")
        if is_new:
            like, earlier = self._lists.get(items[0], (0, []))
            change = {"like": like, "keep": keep} if (keep := _shared(items, earlier)) else {}
            self._write({"part": number, **change, "items": items[keep:]})
            self._lists[items[0]] = number, items
        return number

    def _number(self, text: str) -> tuple[int, bool]:
        following = len(self._numbers) + 1
        number = self._numbers.setdefault(hashlib.sha256(text.encode()).digest(), following)
        return number, number == following


class PartReader:
    """A part is the same object in every body that holds it."""

    def __init__(self) -> None:
        self._values: dict[int, Any] = {}

    def add(self, line: Json) -> None:
        if "items" in line:
            kept = self._values[line["like"]][: line["keep"]] if "like" in line else []
            value = kept + [self._values[item] for item in line["items"]]
        elif "like" in line:
            earlier, (start, end) = _spelled(self._values[line["like"]]), line["keep"]
            value = json.loads(earlier[:start] + line["text"] + earlier[len(earlier) - end :])
        else:
            value = line["value"]
        self._values[line["part"]] = value

    def unpack(self, packed: Any) -> Any:
        if not isinstance(packed, dict):
            return packed
        if "part" in packed:
            return self._values[packed["part"]]
        return {key: self.unpack(item) for key, item in packed["fields"].items()}


def _spelled(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def _shared(one: Sequence[Any], other: Sequence[Any]) -> int:
    """The length of their common start, by bisection, since slices are compared far faster than items."""
    low, high = 0, min(len(one), len(other))
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if one[low:middle] == other[low:middle] else (low, middle - 1)
    return low
