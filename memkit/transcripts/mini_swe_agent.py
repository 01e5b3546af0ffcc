"""Reads the events that mini-swe-agent writes."""

import re

from memkit.models.transcript import Usage
from memkit.models.usage import disjoint, less
from memkit.transcripts.base import EventFormat
from memkit.transcripts.events import Node, parse_json
from memkit.transcripts.partial import PartialTranscript

SUBMIT = "COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"
CUT_OFF = ("", "EOFError", "KeyboardInterrupt")


def read_output(event: Node, partial: PartialTranscript) -> None:
    """Reads the one JSON object that mini-swe-agent saves. Its standard output is not machine-readable."""
    info = event["info"]
    if not event["trajectory_format"].text.startswith("mini-swe-agent"):
        return
    partial.begin("", info["mini_version"].text)
    for number, message in enumerate(event["messages"]):
        _read_message(str(number), message, partial)
    status = info["exit_status"].text
    exits = [message["content"].text for message in event["messages"] if message["role"].text == "exit"]
    if exits and exits[-1].startswith("litellm."):
        partial.request_failed(exits[-1].partition(" You can permanently")[0])
        partial.end()
    elif status not in CUT_OFF:
        partial.end(None if status == "Submitted" else f"it ended with {status}")


def read_errors(text: str, partial: PartialTranscript) -> None:
    if retries := re.findall(r"(?m)^Retrying .* as it raised (.*)", text):
        partial.request_failed(retries[-1])


def _read_message(number: str, message: Node, partial: PartialTranscript) -> None:
    extra = message["extra"]
    partial.now = extra["timestamp"].seconds
    partial.enter_turn(number)
    if extra["response"]:  # also on the message that rejects a malformed answer
        partial.answer(
            number, _usage(extra["response"]["usage"], extra["cost"]), extra["response"]["model"].text
        )
    if message["role"].text == "assistant":
        partial.add_agent_message(message["content"].text)
    for action in extra["actions"]:
        partial.call(action["tool_call_id"].text or number, "bash", {"command": action["command"].text})
    if "returncode" in extra.fields and partial.calls:
        name = (message["tool_call_id"] or message["call_id"]).text or [*partial.calls][-1]
        # The command by which it ends is recorded as not executed.
        ending = name in partial.calls and SUBMIT in partial.calls[name].arguments["command"]
        partial.result(name, _shown(message), exit_code=None if ending else extra["returncode"].integer)
        partial.ended_by(name, extra["timestamp"].seconds)
    elif message["role"].text == "user":
        partial.add_user_message(message["content"].text)


def _shown(message: Node) -> str | None:
    """A command's output, of which the model is shown only both ends if it is long."""
    shown, whole = (message["content"] or message["output"]).given_text, message["extra"]["raw_output"].text
    fields = parse_json(shown or "")
    parts = [fields[key].text for key in ("output", "output_head", "output_tail") if key in fields.fields]
    if parts and shown != whole:
        return "\n".join(parts)
    return whole if whole and whole in (shown or "") else shown


def _usage(usage: Node, cost: Node) -> Usage:
    if not usage["prompt_tokens"]:  # LiteLLM fills in zeros for a server that counts nothing
        return Usage()
    read = usage["prompt_tokens_details"]["cached_tokens"].count
    written = usage["cache_creation_input_tokens"].count or 0
    return disjoint(
        less(usage["prompt_tokens"].count, read, written),
        read,
        written,
        usage["completion_tokens"].count,
        usage["completion_tokens_details"]["reasoning_tokens"].count,
        cost.dollars or None,  # 0 stands for a model without a price
    )


FORMAT = EventFormat(read_output=read_output, read_errors=read_errors)
