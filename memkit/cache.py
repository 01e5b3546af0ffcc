"""Where memkit keeps what it could make again."""

import os
from pathlib import Path


def cache_path(name: str) -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").resolve() / "memkit" / name


def proofs_folder() -> Path:
    """It holds the output of hidden checks, so no sandbox shows it. A view's rules need real paths."""
    return Path(os.path.realpath(cache_path("proofs")))
