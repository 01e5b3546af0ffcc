"""The one exception that memkit raises on purpose."""

from collections.abc import Iterator
from contextlib import contextmanager


class MemkitError(Exception):
    """The work could not be done. The message names the file, the cause and the mend."""


@contextmanager
def naming(file: object) -> Iterator[None]:
    """Puts a file's name before the errors of code that does not know it."""
    try:
        yield
    except MemkitError as error:
        raise MemkitError(f"{file}: {error}") from None
