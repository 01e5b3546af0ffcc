"""Works out which agent, model and protocol an imported run belongs to when its row leaves one out."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

UNNAMED = ("none", "unknown", "?")  # what programs and people write for a name that they do not have


class Setup(NamedTuple):
    """Runs are pooled only if they share all three."""

    agent: str | None
    model: str | None
    protocol_fingerprint: str | None

    @staticmethod
    def named_by(keys: Mapping[str, Any]) -> "Setup":
        names = (keys.get(key) for key in Setup._fields)
        return Setup(*(name if name and name.lower() not in UNNAMED else None for name in names))


@dataclass(frozen=True)
class Placement:
    setup: Setup
    exported: bool  # memkit made the run, so its model may be the protocol's alias for the real one
    candidates: tuple[Setup, ...] = ()  # if several setups fit, `setup` keeps its blanks


def place(rows: Sequence[Mapping[str, Any]]) -> list[Placement]:
    """A blank takes the value of the rows that agree with it otherwise, if they all have the same one.

    A group of its own would take the run, often a failure, out of the comparison that it was made for.
    """
    named = [Setup.named_by(row) for row in rows]
    ours = {row.get("protocol_fingerprint") for row in rows if row.get("memkit_version")} - {None}
    exported = [bool(row.get("memkit_version")) or row.get("protocol_fingerprint") in ours for row in rows]
    keys = [
        (setup._replace(model=None) if own else setup, own)
        for setup, own in zip(named, exported, strict=True)
    ]
    found = {}
    for family in (False, True):
        setups = list(dict.fromkeys(setup for setup, own in keys if own == family))
        fullest = [one for one in setups if not any(_extends(other, one) for other in setups)]
        for setup in setups:
            fitting = [one for one in fullest if merged([setup, one])]
            found[setup, family] = (one, ()) if (one := merged(fitting)) else (setup, tuple(fitting))
    placements = []
    for given, (key, own) in zip(named, keys, strict=True):
        setup, candidates = found[key, own]
        placements.append(Placement(setup._replace(model=given.model) if own else setup, own, candidates))
    return placements


def merged(setups: Collection[Setup]) -> Setup | None:
    """The setup that has every name of the given ones. None if they contradict each other."""
    names = [set(column) - {None} for column in zip(*setups, strict=True)]
    return None if any(len(one) > 1 for one in names) else Setup(*(next(iter(one), None) for one in names))


def _extends(fuller: Setup, setup: Setup) -> bool:
    return fuller != setup and merged([fuller, setup]) == fuller
