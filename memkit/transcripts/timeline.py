"""Puts what an agent and its sub-agents did into one order."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from memkit.models.transcript import Message, ToolCall


@dataclass(frozen=True)
class Entry:
    item: ToolCall | str  # a call, or the text of a message
    at: float | None = None  # only for ordering, and no bound on when a tool ran
    spoken: bool = False  # the message is the agent's own


@dataclass(frozen=True)
class Branch:
    """What one sub-agent did."""

    entries: Sequence[Entry]
    after: int = 0  # how many of the parent's entries are known to come before it


def interleave(parent: Sequence[Entry], branches: Sequence[Branch]) -> list[Entry]:
    """Orders by time where there are times. Each agent's own order is kept, and no two share a turn."""
    placed = [((place + 1, -math.inf, 0), entry) for place, entry in enumerate(parent)]
    for number, branch in enumerate(branches, 1):
        placed += [((place, at, number), entry) for place, at, entry in _places(parent, branch)]
    turns: dict[tuple[int, int], int] = {}
    entries = []
    for (_, _, agent), entry in sorted(placed, key=lambda pair: pair[0]):
        call = entry.item
        if isinstance(call, ToolCall) and call.turn is not None:
            turn = {"turn": turns.setdefault((agent, call.turn), len(turns) + 1)}
            inner = [one.model_copy(update=turn) for one in call.inner]
            entries.append(replace(entry, item=call.model_copy(update={**turn, "inner": inner})))
        else:
            entries.append(entry)
    return entries


def split(entries: Sequence[Entry]) -> tuple[list[ToolCall], list[Message], list[Message]]:
    """The tool calls, the messages to the model, and the agent's own messages."""
    calls: list[ToolCall] = []
    messages: list[Message] = []
    spoken: list[Message] = []
    for entry in entries:
        if isinstance(entry.item, ToolCall):
            calls.append(entry.item)
        else:
            (spoken if entry.spoken else messages).append(Message(text=entry.item, after_calls=len(calls)))
    return calls, messages, spoken


def _places(parent: Sequence[Entry], branch: Branch) -> Iterator[tuple[int, float, Entry]]:
    place, now = branch.after, -math.inf
    for entry in branch.entries:
        now = now if entry.at is None else max(now, entry.at)
        for later in range(place, len(parent)):
            if (at := parent[later].at) is None:
                continue
            if at > now:
                break
            place = later + 1
        yield place, now, entry
