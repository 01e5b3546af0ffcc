"""Reads the events that Claude Code writes."""

import re
from collections.abc import Sequence

from memkit.models.transcript import ToolCall, ToolOutcome, Usage
from memkit.models.usage import add_up, disjoint
from memkit.transcripts.base import EventFormat
from memkit.transcripts.events import Node
from memkit.transcripts.partial import PartialTranscript


def is_log(event: Node) -> bool:
    return "parentUuid" in event.fields


def is_subagent(events: Sequence[Node]) -> bool:
    """Older versions write a sub-agent's events into the parent's log."""
    return all(event["isSidechain"] for event in events if is_log(event))


def delegates(call: ToolCall) -> bool:
    return call.name in ("Agent", "Task") and not call.arguments.get("resume")


def upgrade(events: Sequence[Node]) -> Sequence[Node] | None:
    """Other agents, such as Cursor and Qwen Code, copy the outer shape of these events but not the inner."""
    answers = (event["message"] for event in events if event["type"].text == "assistant")
    alike = all(answer["id"] and "content" in answer.fields for answer in answers)
    foreign = any(event["type"].text == "tool_call" or "parts" in event["message"].fields for event in events)
    return events if alike and not foreign else None


def read_output(event: Node, partial: PartialTranscript) -> None:
    kind, subtype, stream = event["type"].text, event["subtype"].text, event["event"]
    if subtype == "init":
        partial.begin(event["session_id"].text, event["claude_code_version"].text)
    elif subtype == "permission_denied":
        partial.result(event["tool_use_id"].text, event["message"].text, "refused")
    elif kind == "stream_event" and stream["type"].text == "message_delta" and partial.answers:
        partial.answer(
            event["api_message_id"].text or [*partial.answers][-1], anthropic_usage(stream["usage"])
        )
    elif kind == "result" and subtype:
        _read_result(event, partial)
    _read_shared(event, partial)


def read_log(event: Node, partial: PartialTranscript) -> None:
    if event["version"] and event["sessionId"]:
        partial.begin(event["sessionId"].text, event["version"].text)
    if event["type"].text == "cost-state" and not event["hasUnknownModelCost"]:
        partial.totals = _totals(event["modelUsage"], event["totalCostUSD"])
        partial.totals_cover_subagents = True
    if event["isSidechain"] and not event["parentUuid"]:
        partial.subagents_inside.add(event["uuid"].text)
    _read_shared(event, partial)
    if event["type"].text == "assistant":
        partial.totals = None  # the session was resumed, so the earlier totals are out of date
        finished = event["message"]["stop_reason"].text == "end_turn" and not event["isSidechain"]
        partial.ended = bool(partial.outage) or finished


def _read_shared(event: Node, partial: PartialTranscript) -> None:
    """The events that are alike in the output and the log."""
    kind, message = event["type"].text, event["message"]
    partial.now = event["timestamp"].time  # that of a call is taken when the model has written all of it
    if kind == "assistant" and event["parent_tool_use_id"]:
        partial.subagents_inside.add(event["parent_tool_use_id"].text)
    if mode := event["permissionMode"].text:
        partial.read_only = mode in ("default", "plan", "dontAsk")
    if event["subtype"].text in ("api_retry", "api_error"):
        error = f"{event['error_status'].integer or ''} {event['error'].text}"
        partial.request_failed(event["error"]["formatted"].text or error)
    elif kind == "assistant" and message["model"].text == "<synthetic>":
        if event["error"] and event["error"].text != "max_output_tokens":
            partial.request_failed(message["content"].text)
    elif kind == "assistant" and message["id"]:
        usage, name = anthropic_usage(message["usage"]), message["id"].text
        if not message["stop_reason"]:  # the output count is still a placeholder
            unfinished = usage.model_copy(update={"output_tokens": None, "reasoning_tokens": None})
            usage = partial.answers.get(name, unfinished)
        partial.answer(name, usage, message["model"].text)
        partial.enter_turn(name)
        for block in message["content"]:
            partial.add_agent_message(block["text"].text)
            if block["type"].text == "tool_use":
                partial.call(block["id"].text, block["name"].text, block["input"].arguments)
    elif kind == "user":
        if not (event["isSidechain"] or event["parent_tool_use_id"]):  # else the parent agent wrote it
            partial.add_user_message(message["content"].text)
        for block in message["content"]:
            if block["type"].text != "tool_result":
                continue
            name, text = block["tool_use_id"].text, block["content"].given_text
            partial.ended_by(name, event["timestamp"].time_rounded_up)
            failure = re.match(r"Exit code (\d{1,3})\b", text or "") if block["is_error"] else None
            if event["permissionDecision"]["decision"].text == "reject":
                partial.result(name, text, "refused")
            else:
                outcome: ToolOutcome = "failed" if block["is_error"] else "ok"
                partial.result(name, text, outcome, int(failure[1]) if failure else None)


def _read_result(event: Node, partial: PartialTranscript) -> None:
    models, reason = event["modelUsage"], event["terminal_reason"].text
    # Claude Code makes up a price for a model that it does not know.
    guessed = any(model["costBasis"].text == "unknown" for model in models.fields.values())
    cost = Node() if guessed else event["total_cost_usd"]
    main_loop = anthropic_usage(event["usage"], cost.dollars)
    partial.totals = _totals(models, cost) or (main_loop if main_loop.total_tokens is not None else None)
    partial.totals_cover_subagents = bool(_totals(models, cost))
    partial.models.update(list(models.fields))
    for denial in event["permission_denials"]:
        if call := partial.calls.get(denial["tool_use_id"].text):
            partial.result(denial["tool_use_id"].text, call.result, "refused")
    if reason.startswith("aborted"):
        return
    # A failed request ends with the subtype "success".
    if reason == "api_error" or event["api_error_status"]:
        partial.request_failed(event["result"].text or f"status {event['api_error_status'].integer}")
        partial.end()
    elif event["is_error"] or event["subtype"].text.startswith("error"):
        partial.end(f"it ended with {reason or event['subtype'].text}")
    else:
        partial.outage = None
        partial.end()


def _totals(models: Node, cost: Node) -> Usage | None:
    """Unlike `usage`, these include sub-agents and side calls."""
    keys = (
        "inputTokens",
        "cacheReadInputTokens",
        "cacheCreationInputTokens",
        "outputTokens",
        "thinkingTokens",
    )
    totals = add_up([disjoint(*(model[key].count for key in keys)) for model in models.fields.values()])
    return None if totals.total_tokens is None else totals.model_copy(update={"cost_usd": cost.dollars})


def anthropic_usage(usage: Node, cost_usd: float | None = None) -> Usage:
    """Reads the counts of Anthropic's API, which Claude Code passes on as they are."""
    return disjoint(
        usage["input_tokens"].count,
        usage["cache_read_input_tokens"].count,
        usage["cache_creation_input_tokens"].count,
        usage["output_tokens"].count,
        usage["output_tokens_details"]["thinking_tokens"].count,
        cost_usd,
    )


FORMAT = EventFormat(
    read_output=read_output,
    read_log=read_log,
    is_log=is_log,
    upgrade=upgrade,
    is_subagent=is_subagent,
    delegates=delegates,
)
