"""Reads the events that opencode writes."""

import re

from memkit.models.transcript import Usage
from memkit.transcripts.base import EventFormat
from memkit.transcripts.events import Node
from memkit.transcripts.partial import PartialTranscript


def read_output(event: Node, partial: PartialTranscript) -> None:
    kind, part = event["type"].text, event["part"]
    if not event["sessionID"]:
        return
    partial.begin(event["sessionID"].text)
    if kind == "step_start":
        partial.ended, partial.outage = False, None
    elif kind == "text":
        partial.add_agent_message(part["text"].text)
    elif kind == "tool_use":
        _read_call(part, partial)
    elif kind == "step_finish":
        partial.answer(part["id"].text or str(len(partial.answers)), _usage(part))
        if part["reason"].text not in ("tool-calls", "unknown"):
            partial.end(None if part["reason"].text == "stop" else f"it ended with {part['reason'].text}")
    elif kind == "error" and (name := event["error"]["name"].text) != "MessageAbortedError":
        if name == "MessageOutputLengthError":
            partial.end(f"it ended with {name}")
        else:
            partial.request_failed(f"{name}: {event['error']['data']['message'].text}")
            partial.end()


def read_errors(text: str, partial: PartialTranscript) -> None:
    if retries := re.findall(r'message="stream error".* error\.error="(.*)"', text):
        partial.request_failed(retries[-1])


def _read_call(part: Node, partial: PartialTranscript) -> None:
    name, state = part["id"].text or part["callID"].text, part["state"]
    partial.call(name, part["tool"].text, state["input"].arguments)
    if all(key.startswith("prt_") for key in partial.calls):
        # A call is printed when it ends, but its id ascends in the order in which it was made.
        partial.calls = dict(sorted(partial.calls.items()))
    if state["status"].text == "completed":
        partial.result(name, state["output"].text, exit_code=state["metadata"]["exit"].integer)
    else:
        refused = re.search("rejected permission|specified a rule", state["error"].text)
        partial.result(name, state["error"].text, "refused" if refused else "failed")
    if part["tool"].text == "task":
        partial.incomplete = True
        partial.notes.append("opencode does not report the tokens or the actions of its sub-agents")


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


FORMAT = EventFormat(read_output=read_output, read_errors=read_errors)
