"""OpenAI's Responses API."""

from collections.abc import Sequence

from memkit.gateway.apis.base import Api, AskedCall, Input, Json, Reply, all_text, as_object, error_text
from memkit.models.usage import disjoint, less
from memkit.transcripts.codex import tool_name
from memkit.transcripts.events import Node

ENDINGS = ("response.completed", "response.incomplete", "response.failed")
# Those that the agent performs. The provider performs the others itself.
CALLS = ("function_call", "custom_tool_call", "local_shell_call", "shell_call", "apply_patch_call")


def assemble(events: Sequence[Node]) -> tuple[Json, bool]:
    reply: Json = {}
    items = [event["item"].value for event in events if event["type"].text == "response.output_item.done"]
    for event in events:
        reply |= as_object(event["response"])
        if event["type"].text == "error":
            reply["error"] = (event["error"] or event).value
    # The last event does not always repeat the output.
    return reply | {"output": reply.get("output") or items}, any(e["type"].text in ENDINGS for e in events)


def read_reply(reply: Node) -> Reply:
    items, usage = list(reply["output"]), reply["usage"]
    details = usage["input_tokens_details"]
    read, written = details["cached_tokens"].count, details["cache_write_tokens"].count
    return Reply(
        model=reply["model"].text,
        text="\n".join(item["content"].text for item in items if item["role"].text == "assistant"),
        calls=[
            AskedCall(
                item["call_id"].text,
                tool_name(item) or item["type"].text.removesuffix("_call"),
                (item["arguments"] or item["input"] or item["action"] or item["operation"]).arguments,
            )
            for item in items
            if item["type"].text in CALLS
        ],
        usage=disjoint(
            less(usage["input_tokens"].count, read, written),
            read,
            written,
            usage["output_tokens"].count,
            usage["output_tokens_details"]["reasoning_tokens"].count,
            usage["cost"].dollars,
        ),
        error=error_text(reply["error"])
        or ("its status is 'failed'" if reply["status"].text == "failed" else ""),
        searched_web=any(item["type"].text == "web_search_call" for item in items),
    )


def conversation(request: Node) -> list[Node]:
    given = request["input"]
    return [given] if isinstance(given.value, str) else list(given)


def read_item(item: Node) -> list[Input]:
    role, output = item["role"].text, item["output"]
    if isinstance(item.value, str):
        return [Input("user", item.text)]
    if item["type"].text.endswith("_output"):
        return [Input("tool", output.text or all_text(output), item["call_id"].text)]
    if role in ("user", "system", "developer"):
        return [Input("user" if role == "user" else "system", item["content"].text)]
    return [Input("model")]


API = Api(
    path=r"/responses(/compact)?",
    assemble=assemble,
    read_reply=read_reply,
    instructions=lambda request: request["instructions"].text,
    conversation=conversation,
    read_item=read_item,
)
