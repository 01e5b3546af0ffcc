"""How `chat` reads an endpoint's errors, waits and token counts."""

import json
from email.message import Message

import pytest

from memkit.agents.programs import endpoint
from memkit.agents.programs.replies import Answer, asked_wait, metrics, read_reply
from memkit.agents.programs.trajectory import EXIT_INFRASTRUCTURE, Trajectory
from memkit.models.transcript import TOKEN_KEYS
from memkit.transcripts.atif import read_atif
from memkit.transcripts.partial import CONTEXT_OVERFLOW
from tests.lab import SOLVE, leave, trajectory
from tests.model_server import say

GONE = {"code": 502, "message": "the provider went away"}
NO_OUTPUT = {"prompt_tokens": 900, "completion_tokens": 0}
NEW_NAME = {"message": "Use 'max_completion_tokens' instead.", "param": "max_tokens"}


def headers_of(fields):
    headers = Message()
    for name, value in fields.items():
        headers[name] = value
    return headers


@pytest.fixture
def pauses(monkeypatch):
    pauses = []
    monkeypatch.setattr(endpoint.time, "sleep", pauses.append)
    return pauses


@pytest.fixture
def model(server, tmp_path, monkeypatch, pauses):
    monkeypatch.setenv("MEMKIT_TRAJECTORY", str(tmp_path / "trajectory.json"))
    settings = {"base_url": server.url, "model": "m", "api_key_env": None, "retries": 2}
    settings |= {"request": {"max_tokens": 900, "temperature": 0}, "overflow": CONTEXT_OVERFLOW.pattern}
    return endpoint.Model(settings, Trajectory("chat", "1"))


@pytest.fixture
def written(tmp_path):
    return lambda: read_atif((tmp_path / "trajectory.json").read_bytes())


@pytest.mark.parametrize(
    ("more", "expected"),
    [
        ({}, [1000, None, None, 200, None]),
        ({"total_tokens": 1200, "completion_tokens_details": {"reasoning_tokens": 150}}, [1000, 50, 150]),
        ({"total_tokens": 1350, "completion_tokens_details": {"reasoning_tokens": 150}}, [1000, 200, 150]),
        ({"total_tokens": 1900}, [1000, 200, 700]),
        ({"total_tokens": 1200, "prompt_cache_hit_tokens": 800}, [200, 800, None, 200, None]),
        ({"cached_tokens": 800, "prompt_tokens_details": {"cached_tokens": 0}}, [200, 800, None, 200, None]),
        ({"prompt_tokens_details": {"cached_tokens": 6, "cache_write_tokens": 4}}, [990, 6, 4, 200, None]),
        ({"total_tokens": 6200, "cache_read_input_tokens": 5000}, [1000, 5000, None, 200, None]),
        ({"total_tokens": 1200.0, "completion_tokens": None}, [1000, None, None, 200, None]),
        ({"total_tokens": 1100}, [None] * 5),
        ({"total_tokens": 1300, "reasoning_tokens": 70}, [None] * 5),
        ({"reasoning_tokens": 300}, [None] * 5),
        ({"prompt_tokens": 0, "completion_tokens": 0}, [None] * 5),
        ({"prompt_tokens": float("inf")}, [None] * 5),
    ],
)
def test_counts_add_up_to_the_providers_total_or_are_unknown(more, expected):
    if len(expected) == 3:  # input, output and reasoning
        expected = [expected[0], None, None, *expected[1:]]
    step = {"source": "agent", "metrics": metrics({"prompt_tokens": 1000, "completion_tokens": 200} | more)}
    usage = read_atif(json.dumps({"steps": [step]}).encode()).usage
    assert [getattr(usage, key) for key in TOKEN_KEYS] == expected


@pytest.mark.parametrize(
    ("reply", "requests"),
    [
        *(((status, {}), 3) for status in (408, 409, 429, 500, 503, 529)),
        *(((status, {}), 1) for status in (400, 401, 402, 403, 404, 501)),
        ((429, {"error": {"code": "insufficient_quota"}}), 1),
        ((500, {}, {"x-should-retry": "false"}), 1),
        ((307, {}, {"Location": "/elsewhere"}), 1),
        ((200, {"error": GONE}), 3),
        ((200, {"error": {"code": 401}}), 1),
        ((200, {"choices": [{"message": {"content": "Let me"}, "error": GONE}]}), 3),
        (say("Let me", finish="insufficient_system_resource"), 3),
        (say(None, usage=NO_OUTPUT), 3),
        ((429, {}, {"Retry-After": "3600"}), 1),
    ],
)
def test_only_a_temporary_failure_is_retried_and_none_is_graded(server, model, written, reply, requests):
    server.replies = [reply]
    with pytest.raises(SystemExit) as ending:
        model.ask()
    assert (ending.value.code, len(server.requests)) == (EXIT_INFRASTRUCTURE, requests)
    assert server.url in written().infra_error


@pytest.mark.parametrize(
    "reply",
    [
        say(""),  # it spent tokens, so the silence is the model's own
        say(None, usage=None, finish="length"),
        say(None, usage=None, finish="content_filter"),
        say(None, ("shell", {}), usage=None),
        say("An error is not an outage.", usage=None),
        (200, {"error": None, "choices": [{"message": {"content": None, "refusal": "No."}}]}),
    ],
)
def test_the_models_own_poor_reply_is_an_answer(reply):
    assert isinstance(read_reply(200, Message(), json.dumps(reply[1]).encode()), Answer)


@pytest.mark.parametrize(
    ("fields", "body", "seconds"),
    [
        ({"retry-after": "120"}, "", 120),
        ({"Retry-After": "1.5"}, "", 1.5),
        ({"Retry-After": "2", "retry-after-ms": "1250"}, "", 1.25),
        ({"Retry-After": "Thu, 01 Jan 2026 10:01:30 GMT", "Date": "Thu, 01 Jan 2026 10:00:00 GMT"}, "", 90),
        ({"Retry-After": "Thu, 01 Jan 1998 10:00:00 GMT"}, "", 0),
        ({}, '[{"error": {"details": [{"retryDelay": "37s"}]}}]', 37),
        ({"Retry-After": "soon"}, '{"retryDelay": "1.2.3s"}', None),
        ({"Retry-After": "-5"}, "", None),
    ],
)
def test_the_wait_that_a_server_asks_for(fields, body, seconds):
    assert asked_wait(headers_of(fields), body) == seconds


def test_it_waits_as_asked_and_counts_the_tokens_of_a_failed_reply(server, model, written, pauses):
    server.replies = [(429, {}, {"Retry-After": "120"}), say(None, usage=NO_OUTPUT), say("Done.")]
    assert model.ask()["content"] == "Done."
    assert pauses[0] == 120 and 2 <= pauses[1] <= 2.5
    assert (written().infra_error, written().usage.total_tokens) == (None, 900 + 130)


def test_the_limit_is_sent_under_the_name_that_the_endpoint_asks_for(server, model):
    server.replies = [(400, {"error": NEW_NAME}), say("One."), say("Two.")]
    model.ask(), model.ask()
    limits = [(one.get("max_tokens"), one.get("max_completion_tokens")) for one in server.requests]
    assert limits == [(900, None), (None, 900), (None, 900)]


def test_a_refused_setting_is_named_and_not_dropped(server, model, written):
    server.replies = [(400, {"error": {"message": "Only 1 is supported.", "param": "temperature"}})]
    with pytest.raises(SystemExit):
        model.ask()
    assert len(server.requests) == 1 and "Change or remove 'temperature'" in written().infra_error


@pytest.mark.parametrize(
    ("status", "message", "graded"),
    [
        (400, "prompt is too long: 210000 tokens", True),
        (400, "'max_completion_tokens' is too large for the maximum context length", True),
        (413, "", True),
        (413, "Request too large: limit of 6000 tokens per minute", False),
        (400, "context deadline exceeded", False),
    ],
)
def test_only_outgrowing_the_context_is_the_agents_failure(server, model, written, status, message, graded):
    server.replies = [say("One."), (status, {"error": {"message": message}})]
    model.ask()
    with pytest.raises(SystemExit) as ending:
        model.ask()
    assert (ending.value.code != EXIT_INFRASTRUCTURE, written().infra_error is None) == (graded, graded)


@pytest.mark.parametrize(("outage_s", "status"), [(1, "infra-error"), (0.01, "timeout")])
def test_a_time_limit_that_outages_used_up_is_not_the_agents(lab, outage_s, status):
    script = leave(trajectory("ls", extra={"outage_s": outage_s})) + f"{SOLVE}; sleep 60"
    assert lab.run_one(script, timeout=2).status == status


def test_an_error_behind_status_200_is_not_graded(lab, server):
    server.replies = [(200, {"choices": [{"message": {"content": "Let me"}, "finish_reason": "error"}]})]
    run = lab.run_one(agent=server.agent())
    assert (run.status, run.passed) == ("infra-error", None)
