"""Keeps a study to one runner at a time, and tells a live scratch folder from an abandoned one."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from memkit.errors import MemkitError
from memkit.sandbox.workspace import scratch


@contextmanager
def exclusive_lock(study: Path) -> Iterator[None]:
    # The kernel releases the lock when its holder dies, so there is never a stale one to remove.
    descriptor = os.open(study, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise MemkitError(
                f"Another memkit is running the study {study}; wait for it or stop it."
            ) from None
        yield
    finally:
        os.close(descriptor)


@contextmanager
def held_scratch(prefix: str) -> Iterator[Path]:
    """A scratch folder that `abandoned_scratch` passes over while this process lives."""
    with scratch(prefix) as space, exclusive_lock(space):
        yield space


def abandoned_scratch(parent: Path, prefix: str) -> list[Path]:
    """This user's folders whose holder was killed. An empty one may be new, and not held yet."""
    found = []
    for folder in parent.glob(f"{prefix}*"):
        with suppress(MemkitError, OSError):
            if not folder.is_symlink() and folder.stat().st_uid == os.getuid() and any(folder.iterdir()):
                with exclusive_lock(folder):
                    found.append(folder)
    return found
