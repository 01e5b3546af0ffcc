"""Google's Gemini API. It takes each key in two spellings, and Code Assist wraps requests and replies."""

from collections.abc import Sequence

from memkit.gateway.apis.base import Api, AskedCall, Input, Json, Reply, all_text, as_object, error_text
from memkit.models.transcript import Usage
from memkit.models.usage import less
from memkit.transcripts.events import Node


def assemble(events: Sequence[Node]) -> tuple[Json, bool]:
    reply: Json = {}
    candidate: Json = {}
    parts: list[Json] = []
    for event in (event["response"] or event for event in events):
        first = next(iter(event["candidates"]), Node())
        reply |= as_object(event)
        candidate |= as_object(first)
        for part in first["content"]["parts"]:
            last = Node(parts[-1] if parts else None)
            if part["text"] and last["text"] and part["thought"].value == last["thought"].value:
                parts[-1] |= as_object(part) | {"text": last["text"].text + part["text"].text}
            else:
                parts.append(as_object(part))
    ended = bool(candidate.get("finishReason") or Node(reply)["promptFeedback"]["blockReason"])
    return reply | {"candidates": [candidate | {"content": {"role": "model", "parts": parts}}]}, ended


def read_reply(reply: Node) -> Reply:
    reply = reply["response"] or reply
    candidate = next(iter(reply["candidates"]), Node())
    parts, grounding = list(candidate["content"]["parts"]), candidate["groundingMetadata"]
    return Reply(
        model=reply["modelVersion"].text,
        text="".join(part["text"].text for part in parts if not part["thought"]),
        calls=[
            AskedCall(call["id"].text, call["name"].text, call["args"].arguments)
            for part in parts
            if (call := part["functionCall"])
        ],
        usage=_usage(reply["usageMetadata"]),
        error=error_text(reply["error"]),
        searched_web=bool(grounding["webSearchQueries"] or candidate["urlContextMetadata"]),
    )


def _usage(usage: Node) -> Usage:
    if (prompt := usage["promptTokenCount"].count) is None:
        return Usage()
    read = usage["cachedContentTokenCount"].count or 0  # it leaves out every count that is zero
    return Usage(
        input_tokens=less(prompt + (usage["toolUsePromptTokenCount"].count or 0), read),
        cache_read_tokens=read,
        cache_write_tokens=0,
        output_tokens=usage["candidatesTokenCount"].count or 0,
        reasoning_tokens=usage["thoughtsTokenCount"].count or 0,
    )


def instructions(request: Node) -> str:
    request = request["request"] or request
    return all_text((request["systemInstruction"] or request["system_instruction"])["parts"])


def read_item(content: Node) -> list[Input]:
    if content["role"].text == "model":
        return [Input("model")]
    return [
        Input("tool", all_text(result["response"]), result["id"].text, result["name"].text)
        if (result := part["functionResponse"] or part["function_response"])
        else Input("user", part["text"].text)
        for part in content["parts"]
    ]


API = Api(
    path=r":(streamG|g)enerateContent",
    assemble=assemble,
    read_reply=read_reply,
    instructions=instructions,
    conversation=lambda request: list((request["request"] or request)["contents"]),
    read_item=read_item,
    tools=lambda request: (request["request"] or request)["tools"],
)
