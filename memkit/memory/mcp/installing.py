"""Installs a pinned version of a memory system into memkit's cache, once."""

import fcntl
import os
import platform
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from memkit import tree
from memkit.cache import cache_path
from memkit.errors import MemkitError
from memkit.memory.mcp.process import PROGRAMS

Say = Callable[[str], None]
DONE = "installed"
MODELS = "models"
EMBEDDER = "sentence-transformers/all-MiniLM-L6-v2"
# Exits 2 if it is too old, and 1 if its sqlite3 cannot load extensions.
TRY_PYTHON = (
    "import sys; sys.version_info < {} and sys.exit(2); import sqlite3, venv; "
    "sys.exit(not hasattr(sqlite3.Connection, 'enable_load_extension'))"
)


@dataclass(frozen=True)
class Installation:
    name: str
    packages: tuple[str, ...]  # each at a fixed version; the first is the system itself
    size: str  # for the user who waits
    python: tuple[int, int] | None = None  # the oldest that it runs on; None for a package from npm
    embedder: str | None = None

    @property
    def folder(self) -> Path:
        key = tree.sha256(repr((self.packages, self.embedder, platform.machine())).encode())[:12]
        return cache_path("systems") / f"{self.name}-{key}"

    @property
    def embedder_variables(self) -> dict[str, str]:
        return {"FASTEMBED_CACHE_PATH": str(self.folder / MODELS), "HF_HUB_OFFLINE": "1"}

    def install(self, say: Say = lambda message: None) -> Path:
        folder = self.folder
        if self._is_usable():
            return folder
        folder.parent.mkdir(parents=True, exist_ok=True)
        with folder.with_suffix(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not self._is_usable():
                tree.remove(folder)
                say(f"Installing {self.packages[0]} into {folder} (about {self.size}). This happens once.")
                try:
                    self._build(say)
                except BaseException:
                    tree.remove(folder)
                    raise
        return folder

    def _is_usable(self) -> bool:
        """An environment is of no use once the Python that it was made from has gone."""
        return (self.folder / DONE).exists() and (not self.python or (self.folder / "bin/python").exists())

    def _build(self, say: Say) -> None:
        folder = self.folder
        if self.python:
            python = str(folder / "bin/python")
            self._run([self._find_python(self.python), "-m", "venv", str(folder)])
            pip = [python, "-m", "pip", "install", "--disable-pip-version-check", *self.packages]
            for line in self._lines(pip):
                if line.startswith("Installing collected packages"):
                    say(f"  Downloaded {line.count(',') + 1} packages; unpacking them.")
            if self.embedder:
                say(f"  Downloading the embedding model {self.embedder}.")
                self._run(
                    [
                        python,
                        "-I",
                        str(PROGRAMS / "download_embedder.py"),
                        self.embedder,
                        f"{folder}/{MODELS}",
                    ]
                )
        else:
            options = ["--no-audit", "--no-fund", "--no-package-lock", "--ignore-scripts"]
            self._run(["npm", "install", *options, "--prefix", str(folder), *self.packages])
        (folder / DONE).touch()

    def _find_python(self, oldest: tuple[int, int]) -> str:
        names = [f"python3.{minor}" for minor in range(oldest[1], 20)]
        found = (shutil.which(name, path=folder) for name in names for folder in os.get_exec_path())
        pyenv = sorted(
            Path(os.environ.get("PYENV_ROOT") or Path.home() / ".pyenv").glob("versions/3*/bin/python")
        )
        lesser = []
        for python in dict.fromkeys([sys.executable, *filter(None, found), *map(str, pyenv)]):
            code = subprocess.run([python, "-Ic", TRY_PYTHON.format(oldest)], capture_output=True).returncode
            if code == 0:
                return python
            lesser += [python] if code == 1 else []
        if not lesser:
            raise MemkitError(
                f"{self.name} needs Python {oldest[0]}.{oldest[1]} or later, and none was found. "
                f"Install one, and put it on the PATH as {names[0]}."
            )
        return lesser[0]

    def _run(self, command: Sequence[str]) -> None:
        for _ in self._lines(command):
            pass

    def _lines(self, command: Sequence[str]) -> Iterator[str]:
        """The installer gets the user's variables, since they name its registry and certificates."""
        if not shutil.which(command[0]):
            raise MemkitError(
                f"{self.name} is installed with {command[0]}, which was not found; install that."
            )
        env = {name: value for name, value in os.environ.items() if name not in ("PYTHONPATH", "PYTHONHOME")}
        lines = []
        with subprocess.Popen(
            command,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
        ) as process:
            for line in process.stdout or ():
                lines.append(line.rstrip())
                yield line
        if process.returncode:
            last = "\n    ".join(lines[-12:])
            raise MemkitError(
                f"{self.name} could not be installed; check that this machine reaches the package registry. "
                f"The installer's output ends with:\n    {last}"
            )
