"""The model APIs that memkit can read. The gateway forwards any other as well."""

import re
from typing import Any

from memkit.gateway.apis import anthropic, gemini, openai_chat, openai_responses
from memkit.gateway.apis.base import Api
from memkit.transcripts.events import Node, parse_json

APIS = (anthropic.API, openai_chat.API, openai_responses.API, gemini.API)
# These send text to the provider, but to no model, and cost nothing.
FREE = re.compile(r"(/count_tokens|:countTokens|/input_tokens|/tokenize|:loadCodeAssist)$")


def api_of(method: str, path: str) -> Api | None:
    return next((api for api in APIS if method == "POST" and re.search(f"{api.path}/?$", path)), None)


def parse_body(body: bytes) -> Any:
    """Its JSON, or else its text."""
    text = body.decode("utf-8-sig", errors="replace")
    return parse_json(text).value or text


def whole_reply(api: Api | None, body: bytes) -> tuple[Any, bool]:
    """A reply as it would have been without streaming, and whether it reached its end.

    The stream itself is not kept, since a secret that is spread over several events could not be masked.
    """
    reply = parse_body(body)
    if not api or isinstance(reply, dict):
        return reply, True
    if events := _events(reply) if isinstance(reply, str) else list(Node(reply)):
        return api.assemble(events)
    return reply, False


def _events(stream: str) -> list[Node]:
    """The data of each server-sent event."""
    events = []
    for event in re.sub(r"\r\n?", "\n", stream).split("\n\n"):
        lines = [line.removeprefix("data:").strip() for line in event.split("\n") if line.startswith("data:")]
        if data := "\n".join(lines):
            events.append(parse_json(data) or Node(data))
    return events
