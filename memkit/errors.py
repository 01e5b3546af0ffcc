"""The one exception that memkit raises on purpose, and the words for one that a user's code raised."""

import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from types import TracebackType


class MemkitError(Exception):
    """The work could not be done. The message names the file, the cause and the fix."""


@contextmanager
def naming(file: object) -> Iterator[None]:
    """Prefixes the file's name to any MemkitError that is raised in the block."""
    try:
        yield
    except MemkitError as error:
        raise MemkitError(f"{file}: {error}") from None


def cause_of(error: BaseException, start: TracebackType | None = None) -> str:
    """An exception from a user's code in one line, with the last place in that code that it came through."""
    text = error.msg if isinstance(error, SyntaxError) else " ".join(str(error).split())
    cause = f"{type(error).__name__}: {text}" if text else type(error).__name__
    return f"{cause} (at {place})" if (place := _place_of(error, start)) else cause


def import_failure(name: str, error: BaseException) -> str:
    """The end of a sentence that names a class as module:Class."""
    module, _, attribute = name.partition(":")
    if _place_of(error):
        return f"whose import raised {cause_of(error)}; correct that."
    fix = "install its module or put it on PYTHONPATH"
    if isinstance(error, AttributeError):
        fix = f"define {attribute} in {module}, or correct the name"
    return f"which cannot be imported ({error}); {fix}."


def is_users_module(name: str) -> bool:
    """The others are those through which memkit calls a user's code."""
    return name.partition(".")[0] not in {"memkit", "pydantic", *sys.stdlib_module_names}


def _place_of(error: BaseException, start: TracebackType | None = None) -> str | None:
    """The last line in the first of the user's files, since what follows is usually a library."""
    if isinstance(error, SyntaxError) and error.filename:
        return f"{error.filename}, line {error.lineno}"
    lines = {
        frame.f_code.co_filename: line
        for frame, line in traceback.walk_tb(start or error.__traceback__)
        if is_users_module(frame.f_globals.get("__name__", ""))
    }
    return next((f"{file}, line {line}" for file, line in lines.items()), None)
