"""Stages login files into a session's HOME, and finds the secrets in them."""

import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from memkit import tree
from memkit.userfiles import read_bytes

LOGIN_BYTES = 1024 * 1024
SECRET_NAME = re.compile(r"token$|key$|secret|password|^access$|^refresh$|email", re.IGNORECASE)
TOKEN = re.compile(r"[\w.~+/=-]{20,}")


def stage(logins: Mapping[str, Path], home: Path) -> dict[str, bytes]:
    """Read anew for each session, since the user's own agent may have renewed them."""
    contents = {place: read_bytes(source) for place, source in logins.items()}
    tree.write_files(contents, home)
    for place in contents:
        (home / place).chmod(0o600)
    return contents


def take_back(logins: Mapping[str, Path], home: Path) -> dict[str, bytes]:
    """Removes them, and gives what they held at the end."""
    files = {place: home / place for place in logins if tree.stays_inside(home / place, home)}
    contents = {place: tree.read_untrusted(file, LOGIN_BYTES) for place, file in files.items()}
    left = {place: content for place, content in contents.items() if content is not None}
    for place in left:
        files[place].unlink()
    return left


def secrets_in(contents: Mapping[str, bytes]) -> dict[str, str]:
    """Each secret value, with the label that replaces it."""
    labels: dict[str, str] = {}
    for content in contents.values():
        text = content.decode("utf-8-sig", errors="replace")
        try:
            found = list(_secret_values(json.loads(text)))
        except (ValueError, RecursionError):
            # Each line's value, or the line itself in a file that is only a token.
            values = (re.split(r"[=:]\s*", line, maxsplit=1)[-1].strip("\"' \r") for line in text.split("\n"))
            found = [*TOKEN.findall(text), *(value for value in values if len(value) >= 8)]
        labels |= dict.fromkeys(found, "[redacted:login]")
    return labels


def _secret_values(value: Any, name: str = "") -> Iterator[str]:
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else ((name, item) for item in value):
            yield from _secret_values(item, key)
    elif isinstance(value, str) and (
        SECRET_NAME.search(name) or (TOKEN.fullmatch(value) and "model" not in name)
    ):
        yield value
