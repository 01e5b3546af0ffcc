"""Each real program behind the gateway. The model is scripted, so this is evidence about no model."""

import json
import time

import pytest

from memkit.session.agent import Watch
from tests.gateway_lab import PRICES, kill_gateway
from tests.lab import LESSON_ADVICE, SOLVE, contents, write
from tests.model_server import Dropped, ModelServer
from tests.real_agents.conftest import KEY
from tests.real_agents.programs import PROGRAMS, PROJECT
from tests.real_agents.test_real_agents import assert_tokens_are_those_served
from tests.web import Sites, certificate
from tests.wire import Turn

pytestmark = pytest.mark.usefixtures("known_version")

# Where each agent's calls must go when the protocol gives no base_url.
VENDORS = [
    ("claude-code", None, "api.anthropic.com", "/v1/messages"),
    ("codex", None, "api.openai.com", "/v1/responses"),
    (
        "gemini-cli",
        None,
        "generativelanguage.googleapis.com",
        "/v1beta/models/gemini-2.5-pro:streamGenerateContent",
    ),
    ("opencode", "anthropic/claude-sonnet-4-6", "api.anthropic.com", "/v1/messages"),
    ("mini-swe-agent", None, "api.openai.com", "/v1/chat/completions"),
    ("dsh", None, "api.deepseek.com", "/anthropic/v1/messages"),
]


@pytest.fixture
def vendor(tmp_path, monkeypatch):
    """The scripted model under the vendors' names, behind a proxy of the test's own."""
    hosts = [*{host for _, _, host, _ in VENDORS}, "chatgpt.com", "openrouter.ai"]
    with Sites() as sites, ModelServer(certificate(tmp_path, *hosts)) as model:
        model.proxy = sites.start()
        model.proxy.tunnels_to = model.server_port
        monkeypatch.setenv("HTTPS_PROXY", f"http://127.0.0.1:{model.proxy.server_port}")
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "ca.pem"))
        yield model


@pytest.mark.parametrize(("kind", "model", "host", "path"), VENDORS)
def test_it_reaches_its_vendor_and_nothing_else_and_never_holds_the_key(
    lab, vendor, kind, program, model, host, path, monkeypatch
):
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    probe = f"""python3 -c "import socket; socket.create_connection(('127.0.0.1', {vendor.server_port}))" 2>&1
cat /proc/*/environ /proc/*/cmdline | tr '\\0' '\\n' | grep -a dummy | sort -u
grep -rsh '{KEY[:-1]}[9]' /session /tmp; {SOLVE}"""
    vendor.replies = [
        Turn(calls=(program.shell(probe),), written=program.cache_writes),
        Turn("Done.", program.ending),
    ]
    agent = {"kind": kind, "model": model or program.model}
    run = lab.run_one(condition="with-memory", agent=agent, network="model", memory={"kind": "instructions"})

    assert (run.status, run.passed, run.notes) == ("completed", True, [])
    assert (run.retrieved, run.retrieved_source, run.selection.given) == (True, "gateway", ["latch"])
    assert_tokens_are_those_served(run, vendor.served, by_gateway=True)
    assert (run.model_calls, run.tool_calls) == (2, 1 + len(program.ending))
    assert {seen for seen, _ in vendor.proxy.seen} == {f"{host}:443"}
    assert {
        (one.partition("?")[0], key.split()[-1]) for one, key in zip(vendor.paths, vendor.keys, strict=True)
    } == {(path, KEY)}
    shown = json.dumps(vendor.requests[1])
    assert "ConnectionRefusedError" in shown and "memkit-dummy-" in shown and KEY not in shown
    assert not any(data and KEY.encode() in data for data in contents(lab.out).values())


@pytest.mark.parametrize("kind", PROGRAMS)
def test_a_killed_gateway_and_a_dropped_stream_are_never_graded(lab, server, program, agent, monkeypatch):
    edit = Turn(calls=(program.shell("echo half > app.txt"),))
    server.replies = [edit, kill_gateway, edit, Dropped(Turn(calls=(program.shell(SOLVE),)))]
    moments = []

    def time_is_up(_):
        """Some agents would go on trying for minutes."""
        moments.extend([time.monotonic()] * (len(server.requests) >= 4))
        return bool(moments) and moments[-1] - moments[0] > 1.5

    monkeypatch.setattr(Watch, "should_stop", time_is_up)
    killed, dropped = lab.run(agent=agent, network="model", repetitions=2)
    assert (killed.status, killed.passed) == (dropped.status, dropped.passed) == ("infra-error", None)
    assert "the gateway failed" in killed.reason and "broke off" in dropped.reason


@pytest.mark.parametrize("kind", ["codex"])
def test_an_agent_that_recovers_from_a_dropped_stream_is_graded(lab, server, program, agent):
    server.replies = [Dropped(Turn()), Turn(calls=(program.shell(SOLVE),)), Turn("Done.")]
    run = lab.run_one(agent=agent, network="model")
    assert (run.status, run.passed, run.model_calls, run.usage_partial) == ("completed", True, 2, True)


@pytest.mark.parametrize("kind", ["opencode"])
def test_the_gateway_keeps_the_cost_limit(lab, server, program, agent, monkeypatch):
    monkeypatch.setattr(Watch, "should_stop", lambda _: False)
    server.replies = [Turn(calls=(program.shell(SOLVE),))]
    run = lab.run_one(agent=agent | {"prices": PRICES, "max_cost_usd": 0.004}, network="model")
    assert (run.status, run.passed, len(server.requests)) == ("agent-error", True, 2)


@pytest.mark.parametrize(("kind", "padding"), [("claude-code", 0), ("claude-code", 300)])
def test_a_lesson_in_claude_codes_own_memory_is_seen_unless_it_is_cut_off(lab, server, agent, padding):
    server.replies = [Turn("Done.")]
    agent |= {
        "env": {"CLAUDE_CODE_DISABLE_AUTO_MEMORY": "0"},
        "config": {"autoMemoryDirectory": f"{PROJECT}/.notes"},
    }
    memory = {"kind": "tests.plugins.claude_memory:ClaudeMemory", "padding": padding}
    run = lab.run_one(condition="with-memory", agent=agent, network="model", memory=memory)
    assert "An old note" in json.dumps(server.requests) or not padding
    assert (run.retrieved, run.retrieved_source) == (not padding, "gateway")
    assert (
        run.retrieved
        == (LESSON_ADVICE in json.dumps(server.requests))
        == bool(run.selection.context_tokens_estimate)
    )


@pytest.mark.parametrize("kind", ["codex"])
def test_a_lesson_past_the_end_of_what_codex_loads_is_not_retrieved(lab, server, agent):
    write(lab.fixture, {"project/AGENTS.md": "Keep each function short and plain.\n" * 1000})
    server.replies = [Turn("Done.")]
    agent["config"] = {"project_doc_max_bytes": 32768}
    run = lab.run_one(condition="with-memory", agent=agent, network="model", memory={"kind": "instructions"})
    assert "Keep each function" in json.dumps(server.requests) and LESSON_ADVICE not in json.dumps(
        server.requests
    )
    assert (run.status, run.retrieved, run.retrieved_source) == ("completed", False, "gateway")
    assert "codex loads only 32,768" in run.notes[0]


@pytest.mark.parametrize("kind", ["claude-code"])
def test_a_subscriptions_token_stays_outside_like_a_key(lab, vendor, kind, program, monkeypatch):
    monkeypatch.setenv("CLAUDE_CODE_OAUTH_TOKEN", token := "sk-ant-oat01-made-up-0123456789")
    vendor.replies = [
        Turn(calls=(program.shell("cat /proc/*/environ | tr '\\0' '\\n' | grep -a OAUTH"),)),
        Turn(),
    ]
    agent = {"kind": kind, "model": program.model, "pass_env": ["CLAUDE_CODE_OAUTH_TOKEN"]}
    run = lab.run_one(agent=agent, network="model")
    assert run.status == "completed" and set(vendor.keys) == {f"Bearer {token}"}
    assert "TOKEN=memkit-dummy-" in json.dumps(vendor.requests) and token not in json.dumps(vendor.requests)


@pytest.mark.parametrize("kind", ["codex"])
def test_a_login_file_signs_in_through_the_gateway(lab, vendor, kind, program):
    token = "e30.eyJleHAiOjQxMDI0NDQ4MDB9.made-up-signature"  # it runs out in the year 2100
    tokens = {"id_token": token, "access_token": token, "refresh_token": "made-up", "account_id": "made-up"}
    login = {"auth_mode": "chatgpt", "tokens": tokens, "last_refresh": time.strftime("%FT%TZ", time.gmtime())}
    write(lab.root, {"auth.json": json.dumps(login)})
    vendor.replies = [Turn(calls=(program.shell("cat ~/.codex/auth.json"),)), Turn()]
    agent = {"kind": kind, "model": program.model, "login_files": {'".codex/auth.json"': "auth.json"}}
    run = lab.run_one(agent=agent, network="model")
    assert (run.status, run.model_calls) == ("completed", 2), run.reason
    assert (set(vendor.paths), set(vendor.keys)) == ({"/backend-api/codex/responses"}, {f"Bearer {token}"})
    assert not any(data and token.encode() in data for data in contents(lab.out).values())


@pytest.mark.parametrize(
    ("kind", "model", "url"),
    [
        ("opencode", "openai/gpt-5", "api.openai.com/v1/responses"),
        ("opencode", "google/m", "generativelanguage.googleapis.com/v1beta/models/m:streamGenerateContent"),
        ("opencode", "deepseek/deepseek-chat", "api.deepseek.com/v1/chat/completions"),
        ("opencode", "openrouter/openai/gpt-5", "openrouter.ai/api/v1/chat/completions"),
        ("mini-swe-agent", "claude-sonnet-4-6", "api.anthropic.com/v1/messages"),
        ("mini-swe-agent", "gemini/m", "generativelanguage.googleapis.com/v1beta/models/m:generateContent"),
        ("mini-swe-agent", "deepseek/deepseek-chat", "api.deepseek.com/v1/chat/completions"),
        ("mini-swe-agent", "openrouter/openai/gpt-5", "openrouter.ai/api/v1/chat/completions"),
    ],
)
def test_each_known_provider_needs_no_base_url(lab, vendor, kind, program, model, url):
    vendor.replies = [Turn("Done.", program.ending)]
    run = lab.run_one(agent={"kind": kind, "model": model, "api_key_env": program.key}, network="model")
    assert (run.status, run.model_calls) == ("completed", 1), run.reason
    host, path = vendor.proxy.seen[0][0].removesuffix(":443"), vendor.paths[0].partition("?")[0]
    assert host + path == url and KEY in f"{vendor.keys[0]} {vendor.paths[0]}"
