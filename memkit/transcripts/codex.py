"""Reads the events that Codex writes."""

import json
import re
from collections.abc import Sequence
from typing import Any

from memkit.models.transcript import ToolCall, ToolOutcome, Usage
from memkit.models.usage import disjoint, less
from memkit.transcripts.base import EventFormat
from memkit.transcripts.codex_versions import CALLS, HOSTED_CALLS, RESULTS, upgrade
from memkit.transcripts.events import Node, parse_json
from memkit.transcripts.partial import PartialTranscript

OUTCOMES: dict[str, ToolOutcome] = {"completed": "ok", "failed": "failed", "declined": "refused"}
TICK_S = 0.001  # by which the end of a call was rounded up


def is_log(event: Node) -> bool:
    return "payload" in event.fields


def is_subagent(events: Sequence[Node]) -> bool:
    return "subagent" in events[0]["payload"]["source"].fields


def delegates(call: ToolCall) -> bool:
    """One that started is answered with JSON that names it, and one that did not with a sentence."""
    return call.name == "spawn_agent" and (call.result is None or bool(parse_json(call.result).fields))


def read_output(event: Node, partial: PartialTranscript) -> None:
    kind, item = event["type"].text, event["item"]
    if kind == "thread.started":
        partial.begin(event["thread_id"].text)
    elif kind == "turn.completed":
        partial.totals, partial.outage = _usage(event["usage"]), None
        partial.end()
    elif kind == "turn.failed":
        partial.request_failed(event["error"]["message"].text)
        partial.end()
    elif kind == "error" and partial.recognised:  # also announces a retry
        partial.request_failed(event["message"].text)
    elif kind.startswith("item.") and item["type"].text != "error":
        partial.answer("the whole turn")
        if call := _item_call(item):
            partial.calls[item["id"].text] = call
        elif (kind, item["type"].text) == ("item.completed", "agent_message"):
            partial.add_agent_message(item["text"].text)


def read_log(event: Node, partial: PartialTranscript) -> None:
    payload = event["payload"]
    kind, name = payload["type"].text or event["type"].text, payload["call_id"].text
    # Versions that do not number their events may write a call only after it has run.
    if "ordinal" in event.fields or kind in ("session_meta", "turn_context"):
        partial.now = event["timestamp"].time
    if kind in ("session_meta", "turn_context", "token_usage_record", "token_count"):
        partial.enter_turn()
    if kind == "session_meta":
        partial.begin(payload["id"].text, payload["cli_version"].text)
    elif kind == "turn_context":
        if payload["model"]:
            partial.models[payload["model"].text] += 1
        partial.read_only = payload["sandbox_policy"]["type"].text == "read-only"
    elif kind == "token_usage_record":  # `token_count` repeats these, and can miss the last
        partial.answer(payload["response_id"].text or str(len(partial.answers)), _usage(payload["usage"]))
    elif kind == "message" and payload["role"].text == "assistant":
        partial.add_agent_message(payload["content"].text)
    elif kind == "message":
        partial.add_user_message(payload["content"].text)
    elif kind in (*CALLS, *HOSTED_CALLS):
        _read_call(kind, payload, partial)
    elif kind in RESULTS:
        _read_result(name, _text_of(payload["output"]), partial)
        partial.ended_by(name, event["timestamp"].time_rounded_up)
        if "ordinal" in event.fields and not partial.answers:  # a server that counts nothing
            partial.enter_turn()
    elif kind == "item_completed" and (call := _item_call(payload["item"])):
        _read_item(payload, call, partial)
    elif kind in ("task_started", "turn_aborted"):
        partial.ended = False
    elif kind == "task_complete":
        if payload["error"]:
            partial.request_failed(payload["error"]["message"].text)
        partial.end()


def _read_call(kind: str, payload: Node, partial: PartialTranscript) -> None:
    name = payload["call_id"].text or payload["id"].text or f"call {len(partial.calls)}"
    # The model had the results of its earlier answers before it made this call.
    seen = [
        call.ended_at - TICK_S
        for call in partial.calls.values()
        if call.ended_at and call.turn != partial.turn
    ]
    partial.now = max(filter(None, (partial.now, *seen)), default=None)
    arguments = payload["arguments"] or payload["input"] or payload["action"]
    partial.call(name, tool_name(payload) or kind.removesuffix("_call"), arguments.arguments)
    if kind in HOSTED_CALLS:
        partial.result(name, None, OUTCOMES.get(payload["status"].text))


def tool_name(call: Node) -> str:
    """With its server's prefix, if it is an MCP tool."""
    namespace, name = call["namespace"].text, call["name"].text
    return f"{namespace.rstrip('_')}__{name}" if namespace.startswith("mcp__") else name


def _text_of(output: Node) -> str | None:
    return (output["content"] or output["text"] or output).given_text


def _read_item(payload: Node, call: ToolCall, partial: PartialTranscript) -> None:
    """`started_at_ms` is not used, since for a quick command it is taken after the command has run."""
    name, ended_at = payload["item"]["id"].text, payload["completed_at_ms"].time_rounded_up
    scripts = [script for script in partial.calls.values() if script.name == "exec"]
    if name in partial.calls:
        partial.ended_by(name, ended_at)
    elif scripts:  # in code mode the model runs a script, and only these events say what that did
        first = next((script for script in scripts if script.turn == scripts[-1].turn), scripts[-1])
        times = {"started_at": first.started_at, "ended_at": ended_at}
        scripts[-1].inner.append(call.model_copy(update=times))


def _read_result(name: str, text: str | None, partial: PartialTranscript) -> None:
    if text is None:
        partial.result(name, None, None)
        return
    wrapped = parse_json(text)  # older versions give the model a command's output inside JSON
    if (exit_code := wrapped["metadata"]["exit_code"].integer) is not None:
        partial.result(name, wrapped["output"].given_text, exit_code=exit_code)
        return
    inner = partial.calls[name].inner if name in partial.calls else []
    for place, call in enumerate(inner):  # the model sees only what its script prints
        printed = (call.result or "").strip()
        if printed not in text and json.dumps(printed, ensure_ascii=False)[1:-1] not in text:
            inner[place] = call.model_copy(update={"result": None})
    head = text.partition("Output:")[0]
    if code := re.search(r"(?m)^(?:Process exited with code|Exit code:) (-?\d{1,3})$", head):
        partial.result(name, text, exit_code=int(code[1]))
    elif re.search(r"\brejected\b", head):
        partial.result(name, text, "refused")
    else:
        failed = re.search(r"failed|^unsupported", head) or any(call.outcome == "failed" for call in inner)
        partial.result(name, text, "failed" if failed else "ok")


def _item_call(item: Node) -> ToolCall | None:
    kind, changes = item["type"].text.replace("_", "").lower(), item["changes"]
    arguments: dict[str, Any]
    if kind == "commandexecution":
        name, arguments = "exec_command", {"cmd": item["command"].value}
        if folder := item["cwd"].text:
            arguments["workdir"] = folder.removeprefix("file://")
    elif kind == "filechange":
        name, arguments = "apply_patch", {"paths": [*changes.fields] or [one["path"].text for one in changes]}
    elif kind in ("mcptoolcall", "collabtoolcall", "websearch"):
        name, arguments = item["tool"].text or "web_search", (item["arguments"] or item["query"]).arguments
        name = f"mcp__{item['server'].text}__{name}" if item["server"].text else name
    else:
        return None
    outcome = OUTCOMES.get(item["status"].text)
    printed = item["aggregated_output"] if kind == "commandexecution" else item["result"]["content"]
    return ToolCall(
        name=name,
        arguments=arguments,
        outcome=outcome,
        exit_code=item["exit_code"].integer,
        result=printed.given_text if outcome else None,
    )


def _usage(usage: Node) -> Usage:
    read, written = usage["cached_input_tokens"].count, usage["cache_write_input_tokens"].count
    uncached = less(usage["input_tokens"].count, read, written)
    return disjoint(
        uncached, read, written, usage["output_tokens"].count, usage["reasoning_output_tokens"].count
    )


FORMAT = EventFormat(
    read_output=read_output,
    read_log=read_log,
    is_log=is_log,
    upgrade=upgrade,
    is_subagent=is_subagent,
    delegates=delegates,
)
