"""Every change to memkit that alters what an agent is given, how it acts, or how its work is graded.

A study stores how long this list was. When it resumes with a longer one, it says which changes affect it,
and its report warns if it has runs from both sides of one. A change to the code alone needs no entry.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import get_args

from memkit.config.protocol import Protocol, capture_slots, condition_of
from memkit.memory.base import Delivery
from memkit.models.run_spec import Kind


@dataclass(frozen=True)
class Change:
    text: str  # a clause, as a report shows it
    kinds: tuple[str, ...] = get_args(Kind)  # of the runs that it affects
    affects: Callable[[Protocol], bool] = lambda protocol: True


def _captures_get_a_delivery(protocol: Protocol) -> bool:
    conditions = (
        condition_of(protocol, "capture", one.task, one.condition) for one in capture_slots(protocol)
    )
    return any(one.reader and one.reader.deliver([]) != Delivery() for one in conditions)


def _has_front_matter(protocol: Protocol) -> bool:
    corpora = protocol.catalog.folders.values()
    return any("frontMatter" in note.metadata for notes in corpora for note in notes)


def _has_undeclared_store(protocol: Protocol) -> bool:
    return any(system.kind != "none" and not system.owned_paths() for system in protocol.memory_systems)


def _limits_opencode(protocol: Protocol) -> bool:
    return protocol.agent.kind == "opencode" and protocol.agent.limit_to_enforce() is not None


# Append only.
CHANGES = [
    Change(
        "a capture session now also gets what the protocol's memory system delivers when it has no records",
        kinds=("capture",),
        affects=_captures_get_a_delivery,
    ),
    Change(
        "the chat agent now waits as long as its endpoint asks, and an empty or broken-off reply is retried "
        "and no longer graded",
        affects=lambda protocol: protocol.agent.kind == "chat",
    ),
    Change(
        "a control now finds the agent's looks in its tools' results, and its edits in the files",
        kinds=("control",),
    ),
    Change(
        "the agent's own search tools now find the records, and instructions go to a file that it loads",
        affects=lambda protocol: not protocol.agent.is_scripted,
    ),
    Change(
        "the whole front matter of a note is now searched and given to the agent",
        kinds=("task",),
        affects=_has_front_matter,
    ),
    Change(
        "what the agent saves in the files or folders that hold the records no longer counts as its work",
        affects=_has_undeclared_store,
    ),
    Change(
        "a check now rebuilds what the agent built, restores the tests that it relies on, fails work that "
        "ends it early, and runs again alone if it times out",
    ),
    Change(
        "opencode's sub-agents now count towards a run's limits of turns and cost", affects=_limits_opencode
    ),
]
