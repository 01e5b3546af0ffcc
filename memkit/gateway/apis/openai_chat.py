"""OpenAI's Chat Completions API, which most other servers offer too."""

from collections.abc import Sequence
from typing import Any

from memkit.agents.programs.replies import BROKEN_OFF, metrics
from memkit.gateway.apis.base import Api, AskedCall, Input, Json, Reply, as_object, error_text
from memkit.models.transcript import Usage
from memkit.models.usage import disjoint, less
from memkit.transcripts.events import Node

DONE = "[DONE]"
PIECEMEAL = ("content", "refusal", "reasoning", "reasoning_content", "arguments")


def assemble(events: Sequence[Node]) -> tuple[Json, bool]:
    reply: Json = {}
    choices: dict[int | None, Json] = {}
    for event in events:
        reply |= {key: value for key, value in as_object(event).items() if value}
        for choice in event["choices"]:
            whole = choices.setdefault(choice["index"].count, {"message": {}})
            whole |= {key: value for key, value in as_object(choice).items() if value and key != "delta"}
            _add(whole["message"], choice["delta"])
    ended = any(event.value == DONE for event in events) or any(
        "finish_reason" in c for c in choices.values()
    )
    return reply | {"choices": list(choices.values())}, ended


def _add(whole: Json, delta: Node) -> None:
    for key, piece in delta.fields.items():
        if key == "tool_calls":
            for call in piece:
                _add(_call_for(whole.setdefault(key, []), call), call)
        elif key == "function":
            _add(whole.setdefault(key, {}), piece)
        elif key in PIECEMEAL and isinstance(piece.value, str):
            whole[key] = Node(whole)[key].text + piece.text
        elif piece or key == "index":
            whole[key] = piece.value


def _call_for(calls: list[Json], piece: Node) -> Json:
    """Some servers give every call the same index, or none, so a new id also starts a new call."""
    name: Any = piece["id"].value
    for call in reversed(calls):
        if call.get("index") == piece["index"].value and (not name or call.get("id", name) == name):
            return call
    calls.append({})
    return calls[-1]


def read_reply(reply: Node) -> Reply:
    choice = next(iter(reply["choices"]), Node())
    message, reason = choice["message"], choice["finish_reason"].text.lower()
    error = error_text(reply["error"] or choice["error"])
    if not error and (reason in BROKEN_OFF or not choice):
        error = f"its finish_reason is '{reason}'" if choice else "it is not a chat completion"
    return Reply(
        model=reply["model"].text,
        text=message["content"].text,
        calls=[
            AskedCall(call["id"].text, asked["name"].text, (asked["arguments"] or asked["input"]).arguments)
            for call in message["tool_calls"]
            for asked in [call["function"] or call["custom"]]
        ],
        usage=_usage(reply["usage"]),
        error=error,
        searched_web=any(note["type"].text == "url_citation" for note in message["annotations"]),
    )


def _usage(usage: Node) -> Usage:
    counts = Node(metrics(as_object(usage)))  # it knows how the providers differ
    read, written = counts["cached_tokens"].count, counts["extra"]["cache_creation_input_tokens"].count
    uncached = less(counts["prompt_tokens"].count, read, written)
    completion, reasoning = counts["completion_tokens"].count, counts["extra"]["reasoning_tokens"].count
    return disjoint(uncached, read, written, completion, reasoning, usage["cost"].dollars)


def read_item(message: Node) -> list[Input]:
    role, text = message["role"].text, message["content"].text
    if role == "assistant":
        return [Input("model")]
    if role in ("tool", "function"):
        return [Input("tool", text, message["tool_call_id"].text, message["name"].text)]
    return [Input("user" if role == "user" else "system", text)]


API = Api(
    path=r"/chat/completions",
    assemble=assemble,
    read_reply=read_reply,
    instructions=lambda request: "",
    conversation=lambda request: list(request["messages"]),
    read_item=read_item,
)
