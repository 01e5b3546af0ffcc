"""Reads the events that opencode writes."""

import re
from collections.abc import Sequence

from memkit.models.transcript import ToolCall, Usage
from memkit.transcripts.base import EventFormat
from memkit.transcripts.events import Node
from memkit.transcripts.partial import PartialTranscript

DAY_MS = 24 * 60 * 60 * 1000


def is_log(event: Node) -> bool:
    """A log is one session, as `opencode export` prints it."""
    return event["info"]["id"].text.startswith("ses") and "messages" in event.fields


def is_subagent(events: Sequence[Node]) -> bool:
    return bool(events[0]["info"]["parentID"])


def delegates(call: ToolCall) -> bool:
    return call.name == "task" and not call.arguments.get("task_id")


def read_output(event: Node, partial: PartialTranscript) -> None:
    kind, part = event["type"].text, event["part"]
    if not (event["sessionID"] and (part or event["error"])):
        return
    partial.begin(event["sessionID"].text)
    partial.now = _creation_time(part["messageID"].text, event["timestamp"].count)
    if kind == "error":
        _read_error(event["error"], partial)
    else:
        _read_part(kind.replace("_", "-").removesuffix("-use"), part, partial)


def read_log(event: Node, partial: PartialTranscript) -> None:
    partial.begin(event["info"]["id"].text, event["info"]["version"].text)
    for message in event["messages"]:
        info = message["info"]
        partial.now = info["time"]["created"].time
        if info["role"].text == "user":
            partial.add_user_message(message["parts"].text)
            partial.ended = False
            continue
        if info["modelID"]:
            partial.models[f"{info['providerID'].text}/{info['modelID'].text}"] += 1
        for part in message["parts"]:
            _read_part(part["type"].text, part, partial)
        if info["error"]:
            _read_error(info["error"], partial)


def _read_part(kind: str, part: Node, partial: PartialTranscript) -> None:
    if kind == "step-start":
        partial.ended, partial.outage = False, None
    elif kind == "text":
        partial.add_agent_message(part["text"].text)
    elif kind == "tool":
        _read_call(part, partial)
    elif kind == "step-finish":
        partial.answer(part["id"].text or str(len(partial.answers)), _usage(part))
        if part["reason"].text not in ("tool-calls", "unknown"):
            partial.end(None if part["reason"].text == "stop" else f"it ended with {part['reason'].text}")


def _read_error(error: Node, partial: PartialTranscript) -> None:
    name = error["name"].text
    if name == "MessageOutputLengthError":
        partial.end(f"it ended with {name}")
    elif name != "MessageAbortedError":
        partial.request_failed(f"{name}: {error['data']['message'].text}")
        partial.end()


def read_errors(text: str, partial: PartialTranscript) -> None:
    if retries := re.findall(r'message="stream error".* error\.error="(.*)"', text):
        partial.request_failed(retries[-1])


def _creation_time(message: str, printed_ms: int | None) -> float | None:
    """When the model was asked. A call's own `time.start` may be taken while the tool is already running.

    The id of a message starts with the last 36 bits of that time in milliseconds.
    """
    found = re.match("msg_([0-9a-f]{9})", message)
    if not (found and printed_ms):
        return None
    age_ms = (printed_ms - int(found[1], 16)) % 2**36
    return (printed_ms - age_ms) / 1000 if age_ms < DAY_MS else None


def _read_call(part: Node, partial: PartialTranscript) -> None:
    name, state = part["id"].text or part["callID"].text, part["state"]
    if part["messageID"]:
        partial.enter_turn(part["messageID"].text)
    partial.call(name, part["tool"].text, state["input"].arguments)
    partial.ended_by(name, state["time"]["end"].time_rounded_up)
    if all(key.startswith("prt_") for key in partial.calls):
        # A call is printed when it ends, but its id ascends in the order in which it was made.
        partial.calls = dict(sorted(partial.calls.items()))
    if state["status"].text == "completed":
        partial.result(name, state["output"].given_text, exit_code=state["metadata"]["exit"].integer)
    elif state["status"].text not in ("pending", "running"):
        refused = re.search("rejected permission|specified a rule", state["error"].text)
        partial.result(name, state["error"].given_text, "refused" if refused else "failed")


def _usage(part: Node) -> Usage:
    """opencode prints zeros for a server that counts nothing, and for a model that it has no price for."""
    tokens = part["tokens"]
    if not (tokens["input"] or tokens["output"]):
        return Usage()
    return Usage(
        input_tokens=tokens["input"].count,
        cache_read_tokens=tokens["cache"]["read"].count,
        cache_write_tokens=tokens["cache"]["write"].count,
        output_tokens=tokens["output"].count,
        reasoning_tokens=tokens["reasoning"].count,
        cost_usd=part["cost"].dollars or None,
    )


FORMAT = EventFormat(
    read_output=read_output,
    read_log=read_log,
    is_log=is_log,
    is_subagent=is_subagent,
    delegates=delegates,
    read_errors=read_errors,
)
