"""One scripted answer, spelled as each vendor's API would send it."""

import json
from dataclasses import dataclass


@dataclass(frozen=True)
class Turn:
    """`calls` are (tool, arguments). The counts are disjoint, and only Anthropic's API has `written`."""

    text: str = "Working."
    calls: tuple = ()
    uncached: int = 1009
    read: int = 211
    written: int = 0
    visible: int = 41
    reasoning: int = 13

    @property
    def prompt(self):
        return self.uncached + self.read + self.written

    @property
    def completion(self):
        return self.visible + self.reasoning


def render(turn, path, request, number):
    """The content type and the body."""
    speakers = {"/messages": anthropic, "/responses": responses, "/completions": chat, "Content": gemini}
    speak = next(speak for end, speak in speakers.items() if path.partition("?")[0].endswith(end))
    model = request.get("model") or path.rpartition("/")[2].partition(":")[0]
    calls = [(f"call_{number}_{place}", *call) for place, call in enumerate(turn.calls)]
    whole, events = speak(turn, calls, model, f"answer_{number}")
    if not (request.get("stream") or "stream" in path):
        return "application/json", json.dumps(whole)
    lines = (f"event: {event['type']}\n" if "type" in event else "" for event in events)
    body = "".join(f"{line}data: {json.dumps(event)}\n\n" for line, event in zip(lines, events, strict=True))
    return "text/event-stream", body + "data: [DONE]\n\n" * (speak is chat)


def anthropic(turn, calls, model, name):
    early = {
        "input_tokens": turn.uncached,
        "cache_read_input_tokens": turn.read,
        "cache_creation_input_tokens": turn.written,
        "output_tokens": 1,
    }
    usage = early | {
        "output_tokens": turn.completion,
        "output_tokens_details": {"thinking_tokens": turn.reasoning},
    }
    message = {"id": name, "type": "message", "role": "assistant", "model": model, "stop_reason": None}
    blocks = [({"type": "text", "text": ""}, {"type": "text_delta", "text": turn.text})]
    for call, tool, arguments in calls:
        opening = {"type": "tool_use", "id": call, "name": tool, "input": {}}
        blocks.append((opening, {"type": "input_json_delta", "partial_json": json.dumps(arguments)}))
    events = [{"type": "message_start", "message": message | {"content": [], "usage": early}}]
    for index, (opening, delta) in enumerate(blocks):
        events.append({"type": "content_block_start", "index": index, "content_block": opening})
        events.append({"type": "content_block_delta", "index": index, "delta": delta})
        events.append({"type": "content_block_stop", "index": index})
    stop = {"stop_reason": "tool_use" if calls else "end_turn", "stop_sequence": None}
    content = [blocks[0][0] | {"text": turn.text}]
    content += [opening | {"input": call[2]} for (opening, _), call in zip(blocks[1:], calls, strict=True)]
    whole = message | stop | {"content": content, "usage": usage}
    return whole, [
        *events,
        {"type": "message_delta", "delta": stop, "usage": usage},
        {"type": "message_stop"},
    ]


def emptied(item):
    """The Responses API announces each item before its content is known."""
    return item | {key: item[key][:0] for key in ("content", "arguments", "input") if key in item}


def responses(turn, calls, model, name):
    content = [{"type": "output_text", "text": turn.text, "annotations": []}]
    items = [{"type": "message", "id": f"msg_{name}", "role": "assistant", "content": content}]
    for call, tool, arguments in calls:
        free_form = {"type": "custom_tool_call", "input": arguments}
        given = (
            free_form
            if isinstance(arguments, str)
            else {"type": "function_call", "arguments": json.dumps(arguments)}
        )
        namespace, _, tool = tool.rpartition(".")
        given |= {"namespace": namespace} if namespace else {}
        items.append({"id": f"fc_{call}", "call_id": call, "name": tool, **given})
    usage = {
        "input_tokens": turn.prompt,
        "input_tokens_details": {"cached_tokens": turn.read},
        "output_tokens": turn.completion,
        "output_tokens_details": {"reasoning_tokens": turn.reasoning},
        "total_tokens": turn.prompt + turn.completion,
    }
    return None, [
        {"type": "response.created", "response": {"id": name, "model": model}},
        *(
            {"type": f"response.output_item.{stage}", "output_index": n, "item": state}
            for n, item in enumerate(items)
            for stage, state in (("added", emptied(item)), ("done", item))
        ),
        {"type": "response.completed", "response": {"id": name, "model": model, "usage": usage}},
    ]


def chat(turn, calls, model, name):
    message = {"role": "assistant", "content": turn.text}
    for index, (call, tool, arguments) in enumerate(calls):
        function = {"name": tool, "arguments": json.dumps(arguments)}
        message.setdefault("tool_calls", []).append(
            {"index": index, "id": call, "type": "function", "function": function}
        )
    usage = {
        "prompt_tokens": turn.prompt,
        "prompt_tokens_details": {"cached_tokens": turn.read},
        "completion_tokens": turn.completion,
        "completion_tokens_details": {"reasoning_tokens": turn.reasoning},
        "total_tokens": turn.prompt + turn.completion,
    }
    choice = {"index": 0, "finish_reason": "tool_calls" if calls else "stop"}
    head = {"id": name, "created": 0, "model": model, "usage": usage}
    whole = head | {"object": "chat.completion", "choices": [choice | {"message": message}]}
    return whole, [head | {"object": "chat.completion.chunk", "choices": [choice | {"delta": message}]}]


def gemini(turn, calls, model, name):
    parts = [{"text": turn.text}]
    parts += [
        {"functionCall": {"id": call, "name": tool, "args": arguments}} for call, tool, arguments in calls
    ]
    whole = {
        "responseId": name,
        "modelVersion": model,
        "candidates": [{"index": 0, "finishReason": "STOP", "content": {"role": "model", "parts": parts}}],
        "usageMetadata": {
            "promptTokenCount": turn.prompt,
            "cachedContentTokenCount": turn.read,
            "candidatesTokenCount": turn.visible,
            "thoughtsTokenCount": turn.reasoning,
            "totalTokenCount": turn.prompt + turn.completion,
        },
    }
    return whole, [whole]
