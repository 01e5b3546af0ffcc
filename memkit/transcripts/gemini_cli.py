"""Reads the events that Gemini CLI writes."""

import re
from collections.abc import Sequence

from memkit.models.transcript import ToolCall, ToolOutcome, Usage
from memkit.models.usage import less
from memkit.transcripts.base import EventFormat
from memkit.transcripts.events import Node
from memkit.transcripts.partial import PartialTranscript

SHELL = "run_shell_command"
MESSAGE_TYPES = ("user", "gemini", "info", "warning", "error")
BATCH_S = 0.05  # the calls of one answer are logged together, and no model answers faster than this
MERGED = "its log merges several answers into one message, and has the tokens of only the first"
REFUSAL = re.compile(r'Tool "(run_shell_command|replace|write_file)" not found|.*denied by policy')


def is_log(event: Node) -> bool:
    return "projectHash" in event.fields


def is_subagent(events: Sequence[Node]) -> bool:
    return events[0]["kind"].text == "subagent"


def delegates(call: ToolCall) -> bool:
    """Older versions have another name for the tool, or one tool for each sub-agent."""
    return call.name in ("invoke_agent", "delegate_to_agent", "codebase_investigator", "generalist")


def upgrade(events: Sequence[Node]) -> Sequence[Node] | None:
    """Older versions keep the log as one JSON document, which holds the messages."""
    if not any(map(is_log, events)):
        # Other formats have events called "message" too.
        messages = (event for event in events if event["type"].text == "message")
        return events if all(one["timestamp"] and "content" in one.fields for one in messages) else None
    flat = [one for event in events for one in (event, *event["messages"])]
    known = all(one["type"].text in MESSAGE_TYPES for one in flat if one["id"] or one["role"])
    return flat if known else None


def read_output(event: Node, partial: PartialTranscript) -> None:
    kind, name = event["type"].text, event["tool_id"].text
    partial.now = event["timestamp"].time
    if kind in ("init", "tool_result"):  # it prints all the calls of an answer before their results
        partial.enter_turn()
    if kind == "init":
        partial.begin(event["session_id"].text)
        if event["model"].text.startswith("gemini"):
            partial.models[event["model"].text] += 1
    elif (kind, event["role"].text) == ("message", "user"):
        partial.add_user_message(event["content"].text)
    elif kind == "message" and event["role"].text == "assistant":
        partial.answer("the whole session")
        partial.add_agent_message(event["content"].text, continued=True)
    elif kind == "tool_use" and name:
        partial.answer("the whole session")
        partial.call(name, event["tool_name"].text, event["parameters"].arguments)
    elif kind == "tool_result" and name in partial.calls:
        # Here a command that failed is a success too, and `output` is what a person would be shown.
        shell, text = partial.calls[name].name == SHELL, event["output"].given_text
        outcome = _outcome(event["status"].text, text or "")
        partial.ended_by(name, event["timestamp"].time_rounded_up)
        partial.result(
            name,
            text if shell or outcome != "ok" else None,
            None if shell and outcome == "ok" else outcome,
        )
    elif kind == "error" and event["severity"].text == "error":
        partial.agent_error = f"it ended with: {event['message'].text[:300]}"
    elif kind == "result" and "stats" in event.fields:
        _read_result(event, partial)


def read_log(event: Node, partial: PartialTranscript) -> None:
    if event["projectHash"]:
        partial.begin(event["sessionId"].text)
        partial.now = event["startTime"].time
    if event["type"].text == "user":
        partial.now, partial.ended = event["timestamp"].time, False
        partial.add_user_message(event["content"].text)
    if event["type"].text != "gemini":
        return
    if not (event["model"] or event["tokens"] or event["toolCalls"]):
        return  # Gemini CLI wrote it itself, in the place of an answer
    if not event["toolCalls"]:  # else the message may have been made only when its calls had run
        partial.now = event["timestamp"].time
    partial.enter_turn(event["id"].text)
    if event["id"].text not in partial.answers:  # a message is written again at each change
        partial.add_agent_message(event["content"].text)
    tokens = event["tokens"]
    usage = _usage(tokens["input"], tokens["cached"], tokens["output"], tokens["thoughts"].count)
    partial.answer(event["id"].text, usage, event["model"].text)
    partial.ended = not event["toolCalls"]
    before = None
    for call in event["toolCalls"]:
        at = call["timestamp"].time  # that of its latest status
        if call["status"].text == "scheduled":
            partial.now = at
        elif call["id"].text not in partial.calls and at and before and at - before > BATCH_S:
            # Older versions add the calls of an answer without text to the message before it.
            partial.enter_turn()
            partial.now, partial.incomplete = before, True
            partial.notes.append(MERGED)
        before = at
        partial.call(call["id"].text, call["name"].text, call["args"].arguments)
        parts = list(call["result"]) or [call["result"]]
        for response in (part["functionResponse"]["response"] for part in parts):
            if text := (response["output"] or response["error"]).text:
                code = re.findall(r"(?m)^Exit Code: (\d{1,3})$", text) if call["name"].text == SHELL else []
                outcome = _outcome(call["status"].text, text)
                partial.result(call["id"].text, text, outcome, int(code[-1]) if code else None)
                partial.ended_by(call["id"].text, call["timestamp"].time_rounded_up)
    partial.now = max(filter(None, (partial.now, event["timestamp"].time)), default=None)


def read_errors(text: str, partial: PartialTranscript) -> None:
    if retries := re.findall(r"(?m)^Attempt \d+ failed.*?(?= Retrying|$)", text):
        partial.request_failed(retries[-1])


def _outcome(status: str, text: str) -> ToolOutcome:
    return "ok" if status == "success" else "refused" if REFUSAL.match(text) else "failed"


def _read_result(event: Node, partial: PartialTranscript) -> None:
    stats, error = event["stats"], event["error"]
    counts = (stats["input_tokens"].count, stats["output_tokens"].count)
    reasoning = None if None in counts else less(stats["total_tokens"].count, *counts)
    partial.totals = _usage(stats["input_tokens"], stats["cached"], stats["output_tokens"], reasoning)
    partial.totals_cover_subagents = True
    spent = {name: model["total_tokens"].count or 0 for name, model in stats["models"].fields.items()}
    if any(spent.values()):
        partial.models.clear()
        partial.models.update({name: count for name, count in spent.items() if count})
    if event["status"].text == "success":
        partial.agent_error = None
        partial.end()
    elif not error["message"]:  # the model's own failure, such as empty answers
        partial.end(partial.agent_error or "it ended with an error")
    elif re.search("TurnLimited|ToolExecution|Cancellation|INVALID_STREAM", error["type"].text):
        partial.end(f"it ended with {error['type'].text}")
    else:
        partial.request_failed(error["message"].text)
        partial.end()


def _usage(prompt: Node, cached: Node, output: Node, reasoning: int | None) -> Usage:
    return Usage(
        input_tokens=less(prompt.count, cached.count),
        cache_read_tokens=cached.count,
        cache_write_tokens=None if prompt.count is None else 0,  # its API has no such tokens
        output_tokens=output.count,
        reasoning_tokens=reasoning,
    )


FORMAT = EventFormat(
    read_output=read_output,
    read_log=read_log,
    is_log=is_log,
    upgrade=upgrade,
    is_subagent=is_subagent,
    delegates=delegates,
    read_errors=read_errors,
)
