"""Writes a transcript in ATIF, Harbor's format."""

from typing import Any

from memkit.models.transcript import ToolCall, Transcript, Usage

Json = dict[str, Any]


def to_atif(transcript: Transcript, agent: str, version: str | None, model: str | None, prompt: str) -> Json:
    """A step is a message or a tool call. Tokens are given for the whole session only."""
    timeline = [
        *(
            ((message.after_calls, 0), {"source": "user", "message": message.text})
            for message in transcript.messages
        ),
        *(
            ((message.after_calls, 1), {"source": "agent", "message": message.text})
            for message in transcript.spoken
        ),
        *(((place, 2), _call_step(place + 1, call)) for place, call in enumerate(transcript.tool_calls)),
    ]
    steps = [step for _, step in sorted(timeline, key=lambda entry: entry[0])]
    if not any(prompt.strip() in message.text for message in transcript.messages):
        steps.insert(0, {"source": "user", "message": prompt})
    return {
        "schema_version": "ATIF-v1.7",
        "session_id": transcript.session_id,
        "agent": {
            "name": agent,
            "version": transcript.agent_version or version or "not available",
            "model_name": transcript.model or model,
        },
        "steps": [{"step_id": number, **step} for number, step in enumerate(steps, 1)],
        "final_metrics": _metrics(transcript.usage) | {"total_steps": len(steps)},
        "extra": transcript.model_dump(include={"all_calls_recorded", "infra_error", "usage_partial"}),
    }


def _call_step(number: int, call: ToolCall) -> Json:
    name = f"call-{number}"
    extra = call.model_dump(exclude={"name", "arguments", "result"}, exclude_defaults=True)
    listed = {"tool_call_id": name, "function_name": call.name, "arguments": call.arguments, "extra": extra}
    step: Json = {"source": "agent", "message": "", "tool_calls": [listed]}
    if call.result is not None:
        step["observation"] = {"results": [{"source_call_id": name, "content": call.result}]}
    return step


def _metrics(usage: Usage) -> Json:
    def with_parts(count: int | None, *parts: int | None) -> int | None:
        return None if count is None else count + sum(part or 0 for part in parts)

    return {
        "total_prompt_tokens": with_parts(
            usage.input_tokens, usage.cache_read_tokens, usage.cache_write_tokens
        ),
        "total_completion_tokens": with_parts(usage.output_tokens, usage.reasoning_tokens),
        "total_cached_tokens": usage.cache_read_tokens,
        "total_cost_usd": usage.cost_usd,
        "extra": {
            "cache_creation_input_tokens": usage.cache_write_tokens,
            "reasoning_tokens": usage.reasoning_tokens,
        },
    }
