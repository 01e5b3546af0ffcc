"""Rewrites what older versions of Codex wrote as the events that the newest one writes."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from memkit.transcripts.events import Node

CALLS = ("function_call", "custom_tool_call", "local_shell_call", "tool_search_call")
RESULTS = ("function_call_output", "custom_tool_call_output", "tool_search_output")
HOSTED_CALLS = ("web_search_call", "image_generation_call")  # the provider runs these


def upgrade(events: Sequence[Node]) -> Sequence[Node] | None:
    if any(map(_is_unknown, events)):
        return None
    events = list(_with_usage_records(_without_inherited(events)))
    return [*events, _event(type="task_complete")] if _ends_unannounced(events) else events


def _is_unknown(event: Node) -> bool:
    """Other events may come and go, but without these the list of tool calls would be wrong."""
    if event["type"].text.startswith("item."):
        return not event["item"]["type"]
    kind = _kind(event)
    is_tool = event["type"].text == "response_item" and kind.endswith(("_call", "_output", "_result"))
    return is_tool and kind not in (*CALLS, *RESULTS, *HOSTED_CALLS)


def _without_inherited(events: Sequence[Node]) -> Sequence[Node]:
    """The log of a forked sub-agent starts with a copy of its parent's."""
    start = events[0]["payload"]["subagent_history_start_ordinal"].count
    if start is None:
        return events
    return [events[0], *(event for event in events[1:] if (event["ordinal"].count or 0) >= start)]


def _with_usage_records(events: Sequence[Node]) -> Iterator[Node]:
    """Older versions have only `token_count`, which they repeat whenever a rate limit changes."""
    recorded, before = False, Node()
    for event in events:
        yield event
        info = event["payload"]["info"]
        recorded |= _kind(event) == "token_usage_record"
        if recorded or _kind(event) != "token_count" or not info:
            continue
        total, last = info["total_token_usage"], info["last_token_usage"]
        # When the context overflows, Codex puts the size of the window there, with no input or output.
        if not total or (total != before and last["input_tokens"]):
            name = json.dumps(total.value or event.value)
            yield _event(type="token_usage_record", response_id=name, usage=_spent(before, total, last))
        before = total


def _spent(before: Node, total: Node, last: Node) -> Any:
    """The total also holds answers that got no event. It restarts in a resumed session, but not in a fork."""
    grown = {key: (count.count or 0) - (before[key].count or 0) for key, count in total.fields.items()}
    continues = before and grown and all(count >= (last[key].count or 0) for key, count in grown.items())
    return grown if continues else last.value


def _ends_unannounced(events: Sequence[Node]) -> bool:
    """Older versions log neither the start nor the end of a task, which ends with the model's message."""
    if any(_kind(event) in ("task_started", "task_complete") for event in events):
        return False
    steps = [event for event in events if _kind(event) in ("message", "turn_aborted", *CALLS, *RESULTS)]
    last = steps[-1]["payload"] if steps else Node()
    return last["role"].text == "assistant" and last["phase"].text != "commentary"


def _kind(event: Node) -> str:
    return event["payload"]["type"].text or event["type"].text


def _event(**payload: Any) -> Node:
    return Node({"payload": payload})
