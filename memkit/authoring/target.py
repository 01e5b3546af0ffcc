"""Puts a new folder in place whole, or not at all."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from memkit import tree
from memkit.errors import MemkitError
from memkit.sandbox.room import scratch


@contextmanager
def new_folder(target: Path) -> Iterator[Path]:
    """Gives a folder to fill, which becomes `target` if the block ends well."""
    if os.path.lexists(target):
        raise MemkitError(f"{target} exists; name a new folder.")
    with scratch() as space:
        (space / target.name).mkdir()
        yield space / target.name
        target.parent.mkdir(parents=True, exist_ok=True)
        beside = Path(tempfile.mkdtemp(prefix=".", dir=target.parent))  # a rename is atomic on one disk only
        try:
            shutil.move(space / target.name, beside)
            (beside / target.name).rename(target)
        finally:
            tree.remove(beside)
