"""Anthropic's Messages API."""

from collections.abc import Sequence

from memkit.gateway.apis.base import Api, AskedCall, Input, Json, Reply, all_text, as_object, error_text
from memkit.models.usage import add_up
from memkit.transcripts.claude_code import anthropic_usage
from memkit.transcripts.events import Node


def assemble(events: Sequence[Node]) -> tuple[Json, bool]:
    message: Json = {}
    usage: Json = {}
    blocks: dict[int | None, Json] = {}
    for event in events:
        kind, delta = event["type"].text, event["delta"]
        if kind == "message_start":
            message = as_object(event["message"])
        elif kind == "content_block_start":
            blocks[event["index"].count] = as_object(event["content_block"])
        elif kind == "content_block_delta":
            block = blocks.setdefault(event["index"].count, {})
            for key in {"text", "thinking", "signature", "partial_json"} & delta.fields.keys():
                block[key] = Node(block)[key].text + delta[key].text
        elif kind == "message_delta":
            message |= as_object(delta)
        elif kind == "error":
            message["error"] = event["error"].value
        # Each count is the total so far, and a later event may leave one out.
        counts = as_object(event["message"]["usage"] or event["usage"])
        usage |= {key: count for key, count in counts.items() if count is not None}
    for block in blocks.values():
        if arguments := block.pop("partial_json", ""):
            block["input"] = Node(arguments).arguments
    ended = any(event["type"].text == "message_stop" for event in events) or bool(message.get("stop_reason"))
    return message | {"content": list(blocks.values()), "usage": usage}, ended


def read_reply(reply: Node) -> Reply:
    blocks, usage = list(reply["content"]), reply["usage"]
    # The server's own compaction is billed, and is not part of the main counts.
    compactions = [one for one in usage["iterations"] if one["type"].text == "compaction"]
    return Reply(
        model=reply["model"].text,
        text=reply["content"].text,
        calls=[
            AskedCall(block["id"].text, block["name"].text, block["input"].arguments)
            for block in blocks
            if block["type"].text == "tool_use"
        ],
        usage=add_up([anthropic_usage(one, one["cost"].dollars) for one in (usage, *compactions)]),
        error=error_text(reply["error"]),
        searched_web=any(
            block["type"].text == "server_tool_use" and block["name"].text.startswith("web_")
            for block in blocks
        ),
    )


def read_item(message: Node) -> list[Input]:
    role, content = message["role"].text, message["content"]
    if role == "assistant":
        return [Input("model")]
    if isinstance(content.value, str):
        return [Input("system" if role == "system" else "user", content.text)]
    return [
        Input("tool", block["content"].text, block["tool_use_id"].text, failed=bool(block["is_error"]))
        if block["type"].text == "tool_result"
        else Input("system" if role == "system" else "user", _text(block))
        for block in content
    ]


def _text(block: Node) -> str:
    is_binary = block["source"]["type"].text == "base64"
    return block["text"].text or ("" if is_binary else all_text(block["source"] or block["content"]))


API = Api(
    path=r"/messages",
    assemble=assemble,
    read_reply=read_reply,
    instructions=lambda request: request["system"].text,
    conversation=lambda request: list(request["messages"]),
    read_item=read_item,
)
