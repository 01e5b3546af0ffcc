"""Reads the text and TOML files that users write."""

import difflib
import glob
import importlib
import json
import os
import re
import tomllib
import unicodedata
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, ValidationError, model_validator

from memkit.errors import MemkitError, import_failure

AnyCase = BeforeValidator(lambda value: value.strip().lower() if isinstance(value, str) else value)


class Table(BaseModel):
    """A TOML table. Keys may be in any letter case; unknown ones are errors."""

    model_config = ConfigDict(extra="forbid", frozen=True, strict=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        for key in data:
            if key.lower() not in cls.model_fields:
                raise ValueError(f"unknown key '{key}'; {suggest(key.lower(), cls.model_fields)}")
        lowered = {key.lower(): value for key, value in data.items()}
        if len(lowered) < len(data):
            raise ValueError("the same key appears twice, in different letter case; remove one")
        return lowered


T = TypeVar("T", bound=Table)


def suggest(word: str, choices: Iterable[str]) -> str:
    """The advice to give for a word that is not one of the choices."""
    known = list(choices)
    close = difflib.get_close_matches(word, known, n=1)
    return f"did you mean '{close[0]}'?" if close else f"use one of {', '.join(known)}"


def find(folder: Path, name: str) -> Path:
    """The child called `name` in any letter case, or where it would be."""
    if not (folder / name).exists() and folder.is_dir():
        for child in sorted(folder.iterdir()):
            if child.name.lower() == name:
                return child
    return folder / name


def resolve_path(folder: Path, name: str) -> Path:
    """A path as a user wrote it in a file in `folder`. Links stay: a virtual environment's python is one."""
    return Path(os.path.normpath(folder / os.path.expanduser(name)))  # noqa: PTH111 - keeps an unknown ~user


def match_paths(folder: Path, pattern: str) -> list[Path]:
    """What a path or glob, written in a file in `folder`, names."""
    expanded = os.path.expanduser(pattern)  # noqa: PTH111 - keeps an unknown ~user
    if (folder / expanded).exists():
        return [folder / expanded]
    return [folder / name for name in sorted(glob.glob(expanded, root_dir=folder))]  # noqa: PTH207 - may be absolute


def read_bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        raise MemkitError(f"{path} does not exist; create it or correct the path.") from None
    except OSError as error:
        raise MemkitError(
            f"{path} cannot be read ({error.strerror}); give the path of a file that you can read."
        ) from None


def read_text(path: Path) -> str:
    """The file's text, whatever byte-order mark and line ends it was saved with."""
    data = read_bytes(path)
    try:
        return data.decode(json.detect_encoding(data)).replace("\r\n", "\n").replace("\r", "\n")
    except UnicodeDecodeError as error:
        raise MemkitError(f"{path} is not UTF-8 text (see byte {error.start}); save it as UTF-8.") from None


def read_toml(path: Path, table: type[T]) -> T:
    text = read_text(path)
    try:
        data = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        raise MemkitError(f"{path} is not valid TOML: {error}; {_toml_fix(text, str(error))}.") from None
    return parse_table(data, table, path)


def _toml_fix(text: str, error: str) -> str:
    """Suggests a fix for common copy-and-paste mistakes. Never quotes the line, which may hold an API key."""
    if place := re.search(r"at line (\d+), column (\d+)", error):
        rest = text.split("\n")[int(place[1]) - 1][int(place[2]) - 1 :]
        if rest.startswith("```"):
            return "remove the Markdown fence (```) on that line"
        if not rest[:1].isascii():
            return (
                f"replace the {unicodedata.name(rest[0], 'character').lower()} at that position with plain "
                "ASCII"
            )
    return "correct the syntax at that position"


def parse_table(data: Mapping[str, Any], table: type[T], path: Path, section: str = "") -> T:
    """Validates `data`, which was read from `section` of the file at `path`."""
    try:
        return table.model_validate(data)
    except ValidationError as error:
        problem = error.errors()[0]
        names = [part for part in (section, *problem["loc"]) if part and isinstance(part, str)]
        field = ".".join(names)
        if problem["type"] == "missing":
            cause = f"'{field}' is missing; add it"
        elif problem["type"] == "value_error":
            cause = (f"in '{field}', " if field else "") + str(problem["ctx"]["error"])
        else:
            rule = "should be a table" if problem["type"] == "model_type" else problem["msg"].split(" ", 1)[1]
            quoted = problem["type"] in ("int_type", "float_type", "bool_type") and re.fullmatch(
                r"'([\d.]+|true|false)'", repr(problem["input"])
            )
            fix = "remove the quotation marks" if quoted else "correct it"
            cause = f"'{field}' {rule}, but is {problem['input']!r}; {fix}"
        raise MemkitError(f"{path}: {cause}{'' if cause.endswith('?') else '.'}") from None


def load_kind(
    table: Mapping[str, Any], kinds: Mapping[str, type[T]], base: type[T], path: Path, section: str
) -> T:
    """Validates a table whose `kind` is one of `kinds`, or names a subclass of `base` as module:Class."""
    kind = next((value for key, value in table.items() if key.lower() == "kind"), None)
    if not isinstance(kind, str):
        raise MemkitError(f"{path}: '{section}.kind' is missing; set it to one of {', '.join(kinds)}.")
    kind = kind.strip() if ":" in kind else kind.strip().lower()
    rest = {key: value for key, value in table.items() if key.lower() != "kind"}
    if ":" not in kind and kind not in kinds:
        raise MemkitError(f"{path}: '{section}.kind' is '{kind}', which is unknown; {suggest(kind, kinds)}")
    module, _, name = kind.partition(":")
    try:
        found = kinds.get(kind) or getattr(importlib.import_module(module), name)
    except (Exception, SystemExit) as error:  # importing runs the user's code
        raise MemkitError(f"{path}: '{section}.kind' names {kind}, {import_failure(kind, error)}") from None
    if not (isinstance(found, type) and issubclass(found, base)) or found.__abstractmethods__:
        fix = f"make it a subclass of memkit.{base.__name__}"
        if base.__abstractmethods__:
            fix += f" that implements {' and '.join(sorted(base.__abstractmethods__))}"
        raise MemkitError(f"{path}: {kind} is not a complete {base.__name__} class; {fix}.")
    return parse_table({**rest, "kind": kind}, found, path, section)
