"""The folder that mining fills: its layout, and what it remembers in order to resume."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, Field

from memkit import tree
from memkit.errors import MemkitError

OWN = ".mining"


class Request(BaseModel, frozen=True):
    """What all fixtures of one folder have in common."""

    check: str
    setup: str | None
    tests: list[str]


class Attempt(BaseModel):
    """How one task turned out: with the name of its fixture, or with the cause of its rejection."""

    name: str | None = None
    warnings: list[str] = Field(default_factory=list)
    remarks: list[str] = Field(default_factory=list)  # about files that were left out
    cause: str | None = None
    detail: str = ""


class State(BaseModel):
    request: Request
    head: str
    series: str
    attempts: dict[str, Attempt] = Field(default_factory=dict)  # by the task's commit
    holdout_from: int | None = None  # the order of the first holdout task; it never moves
    protocol_hash: str | None = None  # as it was written, to tell whether the user has edited it


@dataclass(frozen=True)
class MiningFolder:
    root: Path
    state: State

    @property
    def fixtures(self) -> Path:
        return self.root / "fixtures"

    @property
    def protocol(self) -> Path:
        return self.root / "protocol.toml"

    @property
    def waiting(self) -> Path:
        """Proved fixtures lie here until their split is known."""
        return self.root / OWN / "proved"

    @property
    def sessions(self) -> Path:
        return self.root / OWN / "drafts"

    @property
    def state_file(self) -> Path:
        return self.root / OWN / "state.json"

    def proved(self) -> dict[Path, Attempt]:
        """By folder. A fixture that the user has deleted is left out."""
        return {
            place / attempt.name: attempt
            for attempt in self.state.attempts.values()
            for place in (self.fixtures, self.waiting)
            if attempt.name and (place / attempt.name).is_dir()
        }

    def save(self) -> None:
        tree.write_atomically(self.state_file, self.state.model_dump_json(indent=1).encode())


@contextmanager
def opened(root: Path, fresh: State) -> Iterator[MiningFolder]:
    """Resumes the folder's earlier work, if it has any. No other memkit can use it meanwhile."""
    if root.exists() and not (root / OWN).is_dir() and (not root.is_dir() or any(root.iterdir())):
        raise MemkitError(f"{root} is not empty and was not made by mining; name a new folder.")
    (root / OWN).mkdir(parents=True, exist_ok=True)
    with (root / OWN / "lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise MemkitError(f"Another memkit is mining into {root}; wait until it has ended.") from None
        yield _resumed(MiningFolder(root, fresh))


def _resumed(fresh: MiningFolder) -> MiningFolder:
    if not fresh.state_file.exists():
        return fresh
    try:
        earlier = MiningFolder(fresh.root, State.model_validate_json(fresh.state_file.read_bytes()))
    except ValueError:
        raise MemkitError(f"{fresh.state_file} is damaged; mine into a new folder.") from None
    old, new = dict(earlier.state.request), dict(fresh.state.request)
    differing = [name for name in old if old[name] != new[name]]
    if not earlier.proved() and (differing or earlier.state.head != fresh.state.head):
        return fresh  # nothing is lost, and the user may have corrected a command
    for name in differing:
        raise MemkitError(
            f"{fresh.root} was mined with another --{name} ({old[name]!r}); give the same one to resume, or "
            "name a new folder."
        )
    return earlier
