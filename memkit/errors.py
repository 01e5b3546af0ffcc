"""The one exception that memkit raises on purpose."""

from collections.abc import Iterator
from contextlib import contextmanager


class MemkitError(Exception):
    """The work could not be done. The message names the file, the cause and the fix."""


@contextmanager
def naming(file: object) -> Iterator[None]:
    """Prefixes the file's name to any MemkitError that is raised in the block."""
    try:
        yield
    except MemkitError as error:
        raise MemkitError(f"{file}: {error}") from None
