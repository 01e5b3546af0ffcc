"""What `mine_fixtures` returns."""

from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class MinedFixture:
    folder: Path
    split: str
    reason: str  # what connects its lesson with its task
    has_stale: bool
    drafted: bool  # the agent wrote its prompt and all its records
    warnings: list[str]


@dataclass(frozen=True)
class Mined:
    protocol: Path
    fixtures: list[MinedFixture]  # the best connected first
    candidates: int  # the tasks that have a connected earlier commit
    rejected: dict[str, int]  # how many tasks could not be proved, by cause
    remarks: list[str]
