"""Replaces secret values in everything on its way into a study."""

import base64
import json
import os
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, unquote

# A shorter value, such as "1", is not a secret, and replacing it would garble the evidence.
SHORTEST_SECRET = 4
LOGIN = re.compile(r"^(?:\w+://)?([^/]*:[^/]+)@")


class Redactor:
    def __init__(self, labels: Mapping[str, str]) -> None:
        """`labels` maps each value to what is written in its place."""
        self.labels = dict(labels)
        self._labels = {
            spelling: label.encode()
            for value, label in labels.items()
            if len(value) >= SHORTEST_SECRET
            for spelling in _spellings(value)
        }
        longest_first = sorted(self._labels, key=len, reverse=True)
        self._longest = len(longest_first[0]) if longest_first else 0
        self._pattern = re.compile(b"|".join(map(_pattern, longest_first)) or b"(?!)")

    @classmethod
    def for_variables(cls, variables: Mapping[str, str]) -> "Redactor":
        """The `user:password` in an address, such as a proxy's, is also a secret by itself."""
        return cls(
            {
                secret: f"[redacted:{name}]"
                for name, value in variables.items()
                for secret in (value, *LOGIN.findall(value), *map(unquote, LOGIN.findall(value)))
            }
        )

    def extended(self, labels: Mapping[str, str]) -> "Redactor":
        return Redactor({**labels, **self.labels})

    @property
    def margin(self) -> int:
        """A number of bytes that is enough for the end of one secret and the whole of the next."""
        return 2 * self._longest

    def data(self, data: bytes) -> bytes:
        return self._pattern.sub(lambda match: self._labels[match[0]], data) if self._labels else data

    def text(self, text: str) -> str:
        """Also escapes lone surrogates, which neither JSON nor SQLite can store."""
        return self.data(text.encode(errors="backslashreplace")).decode(errors="replace")

    def value(self, value: Any) -> Any:
        """Redacts the strings of parsed JSON and leaves its structure whole."""
        if isinstance(value, str):
            return self.text(value)
        if isinstance(value, dict):
            return {
                key if is_plain_word(key) else self.text(key): self.value(item) for key, item in value.items()
            }
        return [self.value(item) for item in value] if isinstance(value, list | tuple) else value

    def split(self, stream: bytes) -> tuple[bytes, bytes]:
        """The redacted start of a stream, and an end to hold back because a secret may begin in it."""
        if not self._labels:
            return stream, b""
        cut = max(len(stream) - self._longest + 1, 0)
        for match in self._pattern.finditer(stream):
            if match.start() < cut < match.end():
                cut = match.end()
        return self.data(stream[:cut]), stream[cut:]


def is_plain_word(value: str) -> bool:
    """A placeholder key such as "test" or "ollama", which is also part of many innocent names."""
    return value.isascii() and value.isalpha() and len(value) <= 10


def _pattern(spelling: bytes) -> bytes:
    if is_plain_word(spelling.decode(errors="replace")):
        return rb"(?<![\w./-])" + spelling + rb"(?![\w/-]|\.\w)"
    return re.escape(spelling)


def _spellings(value: str) -> set[bytes]:
    raw = os.fsencode(value)
    forms = {raw, raw.strip(), json.dumps(value)[1:-1].encode(), quote(raw, safe="").encode()}
    # Only whole groups of three bytes encode the same whatever follows them.
    if len(raw) >= 12:
        forms.add(base64.b64encode(raw[: len(raw) // 3 * 3]))
    # A diff or a log puts its own prefix before each line of a value that has several.
    forms.update(line.strip() for line in raw.splitlines() if len(line.strip()) >= 16)
    return {form for form in forms if len(form) >= SHORTEST_SECRET}
