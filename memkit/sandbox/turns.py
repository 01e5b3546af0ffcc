"""Lets only a few sessions at a time do the kit's own work on files.

Dozens of threads that all copy at once spend their time passing the interpreter's lock, and all finish late.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

AT_ONCE = min(max(os.cpu_count() or 1, 2), 8)
_free = threading.Semaphore(AT_ONCE)
_this_thread = threading.local()


@contextmanager
def taken() -> Iterator[None]:
    with _free:
        _this_thread.has_turn = True
        try:
            yield
        finally:
            _this_thread.has_turn = False


@contextmanager
def given_up() -> Iterator[None]:
    """For as long as this thread only waits for a program."""
    if not getattr(_this_thread, "has_turn", False):
        yield
        return
    _free.release()
    try:
        yield
    finally:
        _free.acquire()
