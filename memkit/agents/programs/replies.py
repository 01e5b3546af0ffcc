"""What an endpoint's reply means: an answer and its tokens, or a failure and whether to try again."""

import json
import re
import time
from dataclasses import dataclass, field, replace
from email.message import Message
from email.utils import mktime_tz, parsedate_tz
from typing import Any

from .trajectory import Json

# With these, a provider says that it broke off an answer for reasons of its own.
BROKEN_OFF = ("error", "abort", "network_error", "insufficient_system_resource")
NOTES = {
    "length": "a reply was cut off at the token limit",
    "content_filter": "a reply was cut off by the provider's content filter",
}


@dataclass
class Failure:
    cause: str
    temporary: bool = True  # the same request may succeed later
    status: int | None = None
    wait_s: float | None = None  # as the server asked
    parameter: str | None = None  # the field of the request that it refused
    metrics: Json = field(default_factory=dict)  # a failed reply may be billed all the same


@dataclass
class Answer:
    message: Json
    model: str | None
    metrics: Json
    note: str | None


def read_reply(status: int, headers: Message, body: bytes) -> Answer | Failure:
    text = body.decode("utf-8-sig", errors="replace")
    try:
        reply = json.loads(text)
    except ValueError:
        reply = None
    reply = _first(reply)  # Gemini wraps an error in a list
    choice, counts = _first(reply.get("choices")), metrics(_first(reply.get("usage")))
    message, reason = choice.get("message"), str(choice.get("finish_reason")).lower()
    error = reply.get("error") or choice.get("error")
    if status >= 300 or error:
        return replace(_failure(status, headers, text, error), metrics=counts)
    if not isinstance(message, dict):
        return Failure("did not answer with a chat completion")
    if reason in BROKEN_OFF:
        return Failure(f"broke off its answer with the finish_reason '{reason}'", metrics=counts)
    keys = ("content", "tool_calls", "refusal", "reasoning", "reasoning_content")
    if not (any(map(message.get, keys)) or counts.get("completion_tokens") or reason in NOTES):
        return Failure("answered with no text, no tool call and no token", metrics=counts)
    model = reply.get("model")
    return Answer(message, model if isinstance(model, str) else None, counts, NOTES.get(reason))


def _failure(status: int, headers: Message, text: str, error: Any) -> Failure:
    true_status, detail = status, text
    if status < 300:  # a gateway sends its status before its provider answers, so the true one is in the body
        code = str(_first(error).get("code"))
        true_status, detail = int(code) if re.fullmatch(r"[45]\d\d", code) else 500, json.dumps(error)
    elif status < 400 and headers["Location"]:
        detail = f"it has moved to {headers['Location']}"
    wait_s = asked_wait(headers, text)
    return Failure(
        cause=f"answered {status}: {' '.join(detail.split())[:600]}",
        temporary=_is_temporary(true_status, headers, text, wait_s),
        status=true_status,
        wait_s=wait_s,
        parameter=_first(error).get("param"),
    )


def _is_temporary(status: int, headers: Message, text: str, wait_s: float | None) -> bool:
    if (advice := headers["x-should-retry"]) in ("true", "false"):
        return advice == "true"
    if "insufficient_quota" in text:  # OpenAI's 429 for an account without credit
        return False
    if status == 402:  # OpenRouter's, while other requests hold the credit
        return wait_s is not None
    return status in (408, 409, 429) or (status >= 500 and status not in (501, 505))


def asked_wait(headers: Message, text: str) -> float | None:
    """The seconds for which the server asks not to be called."""
    in_body = re.search(r'"retryDelay":\s*"([\d.]+)s"', text)  # Google's
    given = [(headers["retry-after-ms"], 0.001), (headers["Retry-After"], 1), (in_body and in_body[1], 1)]
    for value, unit in given:
        if value and re.fullmatch(r"\d+(\.\d+)?", value.strip()):
            return float(value) * unit
        if (until := _date(value)) is not None:  # by the server's clock, which may differ from ours
            return max(0, until - (_date(headers["Date"]) or time.time()))
    return None


def _date(text: str | None) -> float | None:
    try:
        return mktime_tz(parts) if (parts := parsedate_tz(text)) else None
    except (ValueError, OverflowError):
        return None


def text_of(message: Json) -> str:
    content = message.get("content") or message.get("refusal") or ""
    return content if isinstance(content, str) else "".join(part.get("text") or "" for part in content)


def metrics(usage: Json) -> Json:
    """ATIF's counts, in which the prompt includes the cache and the completion includes the reasoning.

    Empty if the server gave none, or counts that do not add up.
    """
    prompt, completion, total = (_count(usage, f"{key}_tokens") for key in ("prompt", "completion", "total"))
    read = _part(usage, "cached_tokens", "prompt_cache_hit_tokens", "cache_read_input_tokens")
    written = _part(usage, "cache_write_tokens", "cache_creation_tokens", "cache_creation_input_tokens")
    reasoning, cache = _part(usage, "reasoning_tokens"), (read or 0) + (written or 0)
    if prompt and total and completion is None:
        completion = total - prompt
    if not prompt or completion is None:  # a server that counts nothing may say 0
        return {}
    # Providers differ in which parts they count outside the two main figures. The total shows it.
    outside = total - prompt - completion if total else 0
    if outside > 0 and outside == cache != reasoning:
        prompt += cache
    elif outside > 0 and reasoning in (None, 0, outside):
        completion, reasoning = completion + outside, outside
    elif outside:
        return {}
    if cache > prompt or (reasoning or 0) > completion:
        return {}
    return {
        "prompt_tokens": prompt,
        "completion_tokens": completion,
        "cached_tokens": read,
        "extra": {"cache_creation_input_tokens": written, "reasoning_tokens": reasoning},
    }


def _part(usage: Json, *names: str) -> int | None:
    """The largest under any of the names, since a gateway may add its own as 0 beside the provider's."""
    places = [usage, *(_first(usage.get(f"{key}_tokens_details")) for key in ("prompt", "completion"))]
    counts = (_count(place, name) for place in places for name in names)
    return max((count for count in counts if count is not None), default=None)


def _count(figures: Json, name: str) -> int | None:
    value: Any = figures.get(name)
    return int(value) if type(value) in (int, float) and value >= 0 and value % 1 == 0 else None


def _first(value: Any) -> Json:
    """An object, or the first of a list of them. Anything else counts as an empty one."""
    value = value[0] if isinstance(value, list) and value else value
    return value if isinstance(value, dict) else {}
