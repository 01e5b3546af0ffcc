"""The gateway's log keeps every body whole and once, and the readers understand each API's streams."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memkit.errors import MemkitError
from memkit.gateway import outages
from memkit.gateway.apis import api_of, whole_reply
from memkit.gateway.conversation import conversation_of
from memkit.gateway.log import Exchange, GatewayLog, LogWriter, Request, Response, mask_log, read_log
from memkit.gateway.transcript import SEARCHED_WEB, network_notes, with_gateway
from memkit.redact import Redactor

CHAT = "https://model.test/v1/chat/completions"
LONG = "A line of the conversation.\n" * 40
TEXTS = st.text(max_size=5) | st.builds(
    lambda *ends: LONG.join(ends), st.text(max_size=3), st.text(max_size=3)
)
KEYS = st.sampled_from(["part", "fields", "messages", "x"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(0, 2) | TEXTS,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=10,
)


def logged(bodies, secrets=None):
    with Path("log").open("wb") as file:
        writer = LogWriter(file, Redactor(secrets or {}))
        for number, body in enumerate(bodies, 1):
            writer.add(number, Request(number, "POST", CHAT, body))
    return Path("log")


def bodies_in(file):
    return [exchange.request.body for exchange in read_log(file).exchanges]


def streamed(path, *events):
    url = f"https://model.test/v1{path}"
    stream = "".join(f": keep-alive\r\n\r\ndata: {json.dumps(event)}\r\n\r\n" for event in events)
    body, ended = whole_reply(api_of("POST", url), stream.encode())
    return Exchange(Request(1, "POST", url, {}), Response(2, 200, body)), ended


def call(at, *, tools=True, asks=False, status=200, **response):
    asked = [{"id": "a", "function": {"name": "shell", "arguments": "{}"}}] * asks
    usage = {"prompt_tokens": 10, "completion_tokens": 1}
    body = {"choices": [{"message": {"tool_calls": asked}}], "usage": usage} if status == 200 else "down"
    request = Request(at, "POST", CHAT, {"tools": ["shell"] * tools, "messages": []})
    return Exchange(request, Response(at + 0.5, status, body, **response))


@given(st.lists(VALUES, max_size=6))
def test_any_bodies_are_read_back_as_they_were(bodies):
    assert json.dumps(bodies_in(logged(bodies))) == json.dumps(bodies)


def as_messages(turns):
    return {"system": LONG, "messages": [{"content": f"{turn} {LONG}"} for turn in range(turns)]}


def with_a_moving_cache_mark(turns):
    body = as_messages(turns)
    body["messages"][-1]["cache_control"] = {"type": "ephemeral"}
    return body


def as_one_text(turns):
    return {"messages": [{"content": "".join(f"{turn} {LONG}" for turn in range(turns)) + "Answer now."}]}


@pytest.mark.parametrize(
    "body",
    [as_messages, with_a_moving_cache_mark, as_one_text, lambda turns: {"request": as_messages(turns)}],
)
def test_the_log_grows_linearly(body):
    sizes = [logged(map(body, range(1, turns + 1))).stat().st_size for turns in (50, 200)]
    assert sizes[1] < 4.1 * sizes[0] and sizes[1] < 1.5 * len(json.dumps(body(200)))
    assert bodies_in(Path("log"))[-1] == body(200)


def test_secrets_are_masked_even_those_that_became_known_later():
    bodies = [{"messages": [f"first-secret {LONG} later-secret {end}"]} for end in "ab"]
    mask_log(file := logged(bodies, {"first-secret": "[1]"}), Redactor({"later-secret": "[2]"}))
    assert bodies_in(file) == [{"messages": [f"[1] {LONG} [2] {end}"]} for end in "ab"]


def test_an_unfinished_last_line_is_dropped_and_damage_is_named():
    file = logged([{"n": 1}, {"n": 2}])
    file.write_bytes(file.read_bytes()[:-5])
    assert bodies_in(file) == [{"n": 1}]
    file.write_bytes(b"?" + file.read_bytes())
    with pytest.raises(MemkitError, match="log is damaged"):
        read_log(file)


@pytest.mark.parametrize("indexes", [(0, 1), (0, 0), (None, None)])
def test_a_chat_stream_in_pieces(indexes):
    def piece(index, arguments, name=None):
        first = {"id": name, "function": {"name": name, "arguments": arguments}}
        return {"choices": [{"index": 0, "delta": {"tool_calls": [first | {"index": index}]}}], "usage": None}

    exchange, ended = streamed(
        "/chat/completions",
        *({"choices": [{"index": 0, "delta": {"content": text}}]} for text in ("sec", "ret")),
        *(piece(indexes[0], '{"x"', "one"), piece(indexes[0], ": 1}")),
        *(piece(indexes[1], "", "two"), piece(indexes[1], '{"x": 2}')),
        {"choices": [{"index": 0, "delta": {}, "finish_reason": "tool_calls"}]},
        {"choices": [], "usage": {"prompt_tokens": 10, "completion_tokens": 5, "cost": 0.25}},
    )
    reply = exchange.reply
    assert (ended, reply.text, reply.usage.total_tokens, reply.usage.cost_usd) == (True, "secret", 15, 0.25)
    assert [(one.tool, one.arguments) for one in reply.calls] == [("one", {"x": 1}), ("two", {"x": 2})]


def test_anthropics_counts_are_totals_and_its_own_compaction_is_added():
    iterations = [
        {"type": "compaction", "input_tokens": 1000, "output_tokens": 100},
        {"type": "message", "input_tokens": 20, "output_tokens": 7},
    ]
    usage = {"input_tokens": None, "output_tokens": 7, "iterations": iterations}
    exchange, ended = streamed(
        "/messages",
        {"type": "message_start", "message": {"usage": {"input_tokens": 20, "output_tokens": 1}}},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": usage},
    )
    assert (ended, exchange.reply.usage.input_tokens, exchange.reply.usage.output_tokens) == (True, 1020, 107)


@pytest.mark.parametrize(
    ("path", "event"),
    [
        ("/messages", {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}),
        ("/responses", {"type": "response.failed", "response": {"error": {"message": "Overloaded"}}}),
        ("/responses", {"type": "error", "message": "Overloaded"}),
        ("/chat/completions", {"error": {"message": "Overloaded"}}),
        ("/models/m:streamGenerateContent", {"error": {"code": 503, "message": "Overloaded"}}),
    ],
)
def test_an_error_inside_a_stream_is_a_failure(path, event):
    assert streamed(path, event)[0].failure == "answered with an error: Overloaded"


def test_a_search_by_the_provider_is_noted():
    event = {"type": "response.completed", "response": {"output": [{"type": "web_search_call"}]}}
    assert list(network_notes(GatewayLog([streamed("/responses", event)[0]]))) == [SEARCHED_WEB]


@pytest.mark.parametrize(
    ("calls", "is_outage"),
    [
        ([call(1, asks=True), call(2, status=500), call(3)], False),
        ([call(1), call(2, tools=False, status=404)], False),  # a title, after the work
        ([call(1, asks=True), call(2, tools=False, status=500)], True),  # a summary, in the middle of it
        ([call(1, asks=True), call(2, status=500), call(3, tools=False)], True),
        ([call(1, asks=True), call(2, status=500), call(3, status=None, abandoned=True)], True),
        ([call(1, asks=True), call(2, status=None, abandoned=True)], False),
        ([call(1, tools=False), call(2, tools=False, status=500)], True),
    ],
)
def test_an_outage_is_a_failure_that_the_work_did_not_get_past(calls, is_outage):
    assert bool(outages.outage(calls)) == is_outage


def test_a_request_that_was_refused_showed_the_model_nothing():
    refused = Exchange(
        Request(1, "POST", CHAT, {"messages": [{"role": "user", "content": LONG}]}), Response(2, 400)
    )
    assert LONG not in conversation_of(GatewayLog([refused, call(3)])).sent


@pytest.mark.parametrize(("path", "partial"), [("/embeddings", True), ("/messages/count_tokens", False)])
def test_a_paid_request_that_is_not_understood_makes_the_totals_partial(path, partial):
    other = Exchange(Request(2, "POST", f"https://model.test/v1{path}", {}), Response(3, 200, {}))
    transcript = with_gateway(None, GatewayLog([call(1), other]))
    assert (transcript.usage.total_tokens, transcript.model_calls, transcript.usage_partial) == (
        11,
        1,
        partial,
    )
