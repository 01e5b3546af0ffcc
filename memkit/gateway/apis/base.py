"""What memkit needs to know of a model API in order to read its requests and replies."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from memkit.models.transcript import Usage
from memkit.transcripts.events import Node

Json = dict[str, Any]


@dataclass(frozen=True)
class Input:
    """One piece of a conversation, as it was sent."""

    role: Literal["system", "user", "tool", "model"]
    text: str = ""
    call_id: str = ""  # of the tool call that this is the result of
    tool: str = ""
    failed: bool = False


@dataclass(frozen=True)
class AskedCall:
    id: str  # empty if the server gave none
    tool: str
    arguments: Json


@dataclass(frozen=True)
class Reply:
    model: str = ""
    text: str = ""
    calls: list[AskedCall] = field(default_factory=list)
    usage: Usage = field(default_factory=Usage)
    error: str = ""  # one that the server put into a reply whose status said success
    searched_web: bool = False  # the provider itself did so, for the model


@dataclass(frozen=True)
class Api:
    path: str  # a regular expression for the end of a model call's path
    # Gives what the reply would have been without streaming, and whether the stream reached its end.
    assemble: Callable[[Sequence[Node]], tuple[Json, bool]]
    read_reply: Callable[[Node], Reply]
    instructions: Callable[[Node], str]  # those that a request holds outside its conversation
    conversation: Callable[[Node], list[Node]]
    read_item: Callable[[Node], list[Input]]  # of the conversation
    tools: Callable[[Node], Node] = lambda request: request["tools"]


def error_text(error: Node) -> str:
    return (error["message"].text or error.text or str(error.value)) if error else ""


def all_text(node: Node) -> str:
    """Every string in a value whose form is up to the agent."""
    if isinstance(node.value, str):
        return node.value
    return "\n".join(filter(None, map(all_text, [*node, *node.fields.values()])))


def as_object(node: Node) -> Json:
    return dict(node.value) if isinstance(node.value, dict) else {}
