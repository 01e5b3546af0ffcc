"""Reads the events that dsh writes."""

import json
import re
from collections.abc import Sequence

from memkit.models.transcript import ToolCall, Usage
from memkit.models.usage import disjoint
from memkit.transcripts.base import EventFormat
from memkit.transcripts.events import Node
from memkit.transcripts.partial import PartialTranscript


def is_log(event: Node) -> bool:
    return "seq" in event.fields


def is_subagent(events: Sequence[Node]) -> bool:
    return bool(events[0]["delegationDepth"])


def delegates(call: ToolCall) -> bool:
    return call.name in ("subagent", "subagent_fork")


def read_output(event: Node, partial: PartialTranscript) -> None:
    kind, name = event["phase"].text or event["type"].text, event["callId"].text
    if kind == "session" and event["sessionId"]:
        partial.begin(event["sessionId"].text)
    elif not partial.recognised:
        return
    elif kind == "step_start":
        partial.enter_turn()
    elif kind == "text":
        partial.add_agent_message(event["text"].text)
    elif kind == "tool_call":
        partial.call(name, event["tool"].text, event["input"].arguments)
    elif kind == "tool_result":
        _read_result(name, event["result"], event["status"].text != "completed", partial)
    elif kind == "step_end":  # one that was retried or failed has no usage here
        # The event has no id, but its turn and step make it unique, so an identical one is a repeat.
        step = json.dumps(event.value) if event["step"] else f"step {len(partial.answers)}"
        partial.answer(step, _usage(event["usage"]))
    elif kind == "turn_end":
        if event["reason"]["error"] and partial.answers and partial.usage.total_tokens is None:
            partial.answers.popitem()
        _read_ending(event["reason"], partial)


def read_log(event: Node, partial: PartialTranscript) -> None:
    kind, data = event["type"].text, event["data"]
    message, partial.now = data["message"], event["time"].time
    if kind == "session":
        partial.begin(event["id"].text)
    elif kind == "user/message":
        partial.add_user_message(data["content"].text)
    elif kind == "assistant/message":
        partial.answer(message["id"].text, _usage(data["usage"]), message["source"]["model"].text)
        partial.enter_turn(message["id"].text)
        for block in message["content"]:
            if block["type"].text == "text":
                partial.add_agent_message(block["text"].text)
    elif kind == "tool/call":
        partial.call(data["callId"].text, data["name"].text, data["arguments"].arguments)
    elif kind == "tool/result":
        _read_result(message["toolCallId"].text, message["content"], bool(message["isError"]), partial)
        partial.ended_by(message["toolCallId"].text, event["time"].time_rounded_up)
    elif kind == "llm/retry":
        partial.request_failed(data["failure"]["message"].text)
    elif kind == "turn/end":
        _read_ending(data["reason"], partial)


def _read_result(name: str, result: Node, failed: bool, partial: PartialTranscript) -> None:
    text = result.text
    code = re.search(r"\[exit code: (\d{1,3})\]\s*$", text)
    refused = failed and "[sandbox: file access denied" in text
    partial.result(
        name,
        result.given_text,
        "refused" if refused else "failed" if failed else "ok",
        int(code[1]) if code else None,
    )


def _read_ending(reason: Node, partial: PartialTranscript) -> None:
    kind = reason["kind"].text
    if kind == "error":
        partial.request_failed(f"{reason['error']['code'].text}: {reason['error']['message'].text}")
    if kind not in ("aborted", "interrupted"):
        partial.end(None if kind in ("completed", "error") else f"it ended with {kind}")


def _usage(usage: Node) -> Usage:
    keys = ("inputTokens", "cacheReadTokens", "cacheWriteTokens", "outputTokens", "reasoningTokens")
    return disjoint(*(usage[key].count for key in keys))


FORMAT = EventFormat(
    read_output=read_output, read_log=read_log, is_log=is_log, is_subagent=is_subagent, delegates=delegates
)
