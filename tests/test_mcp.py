"""A memory system behind MCP gets every measure, and its failures are not the agent's."""

import json
import signal
import socket
import subprocess
import sys

import pytest

import memkit
from memkit.config.filler import filler_records
from tests.lab import LESSON_ADVICE, MEMKIT, SOLVE, cli, contents, is_running, wait_until, write
from tests.mcp_lab import DONE, notes, run_with, shell, use
from tests.model_server import HANG, ModelServer
from tests.wire import Turn

OTHER = filler_records(1)[0]
FIND = use("find", query="widget")
HTTP_SERVER = """
import sys
from mcp.server.mcpserver import Context, MCPServer
server, kept = MCPServer("notes", instructions="Search these notes before you do anything else."), {}
@server.tool()
def add(text: str, user: str = "") -> str:
    kept.setdefault(user, []).append(text)
    return "Saved."
@server.tool()
def find(query: str, user: str = "") -> dict:
    return {"notes": [text for text in kept.get(user, []) if query in text]}
@server.tool()
def whoami(ctx: Context) -> str:
    return ctx.request_context.request.headers["authorization"]
server.run("streamable-http", port=int(sys.argv[1]))
"""
OVER_HTTP = {"list": {"tool": "find", "arguments": {"query": ""}}, "write": ["add"], "env": {}}


@pytest.mark.parametrize("network", ["model", "open"])
@pytest.mark.parametrize(
    ("query", "retrieved", "false_matches"),
    [("widget", True, []), ("sprocket", False, []), (OTHER.metadata["title"], False, [OTHER.id])],
)
def test_a_hit_a_miss_and_a_false_match(lab, server, network, query, retrieved, false_matches):
    turns = use("find", query=query), shell("cat parts.txt"), shell(SOLVE)
    run = run_with(lab, server, notes(lab), *turns, records=["lesson", "filler"], filler=3, network=network)
    assert (run.status, run.passed, run.memory_system) == ("completed", True, "mcp")
    assert (run.retrieved, run.false_matches) == (retrieved, false_matches)
    assert run.selection.listed == (["latch"] if retrieved else false_matches)
    assert run.applicability == ("checked" if retrieved else None)
    (call,) = memkit.open_study(lab.out).folder(run).call_log()
    assert (call.command, call.tool, call.draft, call.exit_code) == ("recall", "find", {"query": query}, 0)
    schemas = sum(len(json.dumps(one["function"])) for one in server.requests[0]["tools"][3:]) / 4
    assert run.selection.schema_tokens_estimate == pytest.approx(schemas, rel=0.05)
    assert run.selection.context_tokens_estimate == pytest.approx(schemas + len(call.answer) / 4, rel=0.05)


@pytest.mark.parametrize(
    ("habits", "query", "retrieved"),
    [
        (["rewords"], "catch", True),
        (["rewords"], "widget", False),
        (["rewords", "gives-no-id"], "catch", None),
        (["rewords", "gives-no-id"], "widget", False),
        (["summarises"], "widget", None),
        (["summarises"], "nothing like this is stored here", False),
        (["titles"], "widget", False),
        (["plain-text"], "widget", True),
    ],
)
def test_reworded_text_is_traced_by_its_id_and_is_otherwise_unknown(lab, server, habits, query, retrieved):
    run = run_with(lab, server, notes(lab, *habits), use("find", query=query))
    assert (run.status, run.retrieved) == ("completed", retrieved)
    assert (run.selection.recall is None) == (retrieved is None)


def test_a_snippet_of_a_cause_counts_and_an_answer_that_the_agent_cut_off_does_not(lab, server):
    run = run_with(
        lab,
        server,
        notes(lab, "snippets"),
        use("find", query=OTHER.metadata["title"]),
        records=["filler"],
        filler=1,
    )
    assert run.false_matches == [OTHER.id]
    lab.out = lab.root / "long"
    run = run_with(lab, server, notes(lab), use("find", query=""), records=["lesson", "filler"], filler=40)
    assert LESSON_ADVICE in lab.read(run, "tape.jsonl") and LESSON_ADVICE not in json.dumps(
        server.requests[-1]
    )
    assert run.retrieved is False and 5 < len(run.false_matches) < 40
    answered = run.selection.context_tokens_estimate - run.selection.schema_tokens_estimate
    assert answered == pytest.approx(len(server.requests[-1]["messages"][-1]["content"]) / 4, rel=0.05)


def test_a_look_at_the_code_counts_from_the_search_that_gave_only_a_title(lab, server):
    turns = FIND, shell("cat parts.txt"), use("everything"), shell(SOLVE)
    assert run_with(lab, server, notes(lab, "titles"), *turns).applicability == "checked"
    lab.out = lab.root / "never-opened"
    run = run_with(lab, server, notes(lab, "titles"), FIND)
    assert (run.retrieved, run.selection.listed, run.selection.opened) == (False, ["latch"], [])


def test_the_store_is_kept_before_and_after_and_nothing_carries_over(lab, server, either_sandbox):
    server.replies = [use("everything"), use("add", text="Turn the crank slowly."), DONE] * 2
    settings = {"memory": notes(lab), "repetitions": 2, "sandbox": either_sandbox}
    path = lab.protocol(agent=server.agent(), conditions=["with-memory"], **settings)
    for run in memkit.run_study(path, lab.out, jobs=1).runs():
        memory = json.loads(lab.read(run, "memory.json"))
        ((name, text),) = memory["before"].items()
        assert LESSON_ADVICE in text and memory["seeded"]["ids"] == {"latch": [name]}
        assert list(memory["after"].values()) == [text, "Turn the crank slowly."]
        assert "crank slowly" not in memkit.open_study(lab.out).folder(run).call_log()[0].answer
        assert (run.created, run.modified) == ([], [])
    assert "+Turn the crank slowly." in cli("show", lab.out, run.run_id).output
    assert memkit.rescore(lab.out).changes == {}
    assert not is_running(str(lab.root / "server/notes.py"))


def test_the_agent_cannot_reach_the_stores_file(lab, server, bubblewrap):
    search = shell("grep -rl 'widget latch before' /session /tmp; echo searched")
    run = run_with(lab, server, notes(lab), search)
    assert run.retrieved is False and "notes.json" not in json.dumps(server.requests[-1])


@pytest.mark.parametrize(
    ("habits", "keys", "query", "status", "reason"),
    [
        (["cannot-start"], {}, "", "infra-error", "failed to start (its server exited 1: Error: no licence)"),
        ([], {}, "die", "infra-error", "exited 1: Error: the index is corrupt"),
        ([], {"timeout": 3}, "hang", "infra-error", "did not answer within 3 s"),
        ([], {"write": ["ad"]}, "", "infra-error", "has no tool 'ad'; did you mean 'add'?"),
        ([], {"list": {"tool": "everything", "text": "body"}}, "", "infra-error", "has no 'body'"),
        ([], {"fixed_arguments": {"usr": "$STORE_ID"}}, "", "infra-error", "takes no 'usr'"),
        (["forgets"], {}, "", "invalid", "lacks 1 seeded record: latch"),
    ],
)
def test_a_broken_server_is_not_the_agents_failure(lab, server, habits, keys, query, status, reason):
    run = run_with(lab, server, notes(lab, *habits, **keys), use("find", query=query), shell(SOLVE))
    assert (run.status, run.passed) == (status, None) and reason in run.reason
    assert bool(server.requests) == bool(query)


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_study_that_is_stopped_leaves_no_server_and_resumes(lab, server, bubblewrap, stop):
    server.replies = [FIND, HANG, FIND, DONE]
    path = lab.protocol(agent=server.agent(), conditions=["with-memory"], memory=notes(lab))
    with subprocess.Popen([*MEMKIT, "run", path, "--out", lab.out]) as process:
        wait_until(lambda: len(server.requests) == 2)
        assert is_running(str(lab.root / "server/notes.py"))
        process.send_signal(stop)
    wait_until(lambda: not is_running(str(lab.root / "server/notes.py")))
    runs = memkit.run_study(path, lab.out).runs()
    assert [(run.status, run.retrieved) for run in runs] == [("interrupted", None), ("completed", True)]


def test_a_call_that_the_server_refuses_is_the_agents_own_affair(lab, server):
    run = run_with(lab, server, notes(lab), use("change", id="absent", text="x"), shell(SOLVE))
    assert (run.status, run.passed) == ("completed", True) and "TOOL_ERROR" in lab.read(run, "tape.jsonl")


def test_a_hidden_tool_is_memkits_alone(lab, server):
    run = run_with(lab, server, notes(lab, hide=["everything"]), use("everything"))
    assert (run.status, run.retrieved) == ("completed", False)
    assert "memory_everything" not in json.dumps(server.requests[0])


def test_a_store_that_runs_share_is_found_by_a_run_and_by_doctor(lab, server):
    memory = notes(lab, env={"NOTES": str(lab.root / "shared.json"), "IGNORED": "$STORE"})
    server.replies = [DONE]
    path = lab.protocol(
        agent=server.agent(), conditions=["with-memory"], memory=memory, repetitions=2, sandbox="none"
    )
    first, second = memkit.run_study(path, lab.out, jobs=1).runs()
    assert (first.status, second.status) == ("completed", "invalid") and "not private" in second.reason
    (lab.root / "shared.json").unlink()
    (proof,) = (one for one in memkit.diagnose(path) if one.subject == "system")
    assert proof.ok is False and "not private" in proof.detail


@pytest.mark.parametrize(
    ("habits", "keys", "detail"),
    [
        ([], {}, "keeps two stores apart"),
        (["cannot-start"], {}, "no licence"),
        ([], {"search": {"tool": "find", "arguments": {"query": "about $query"}}}, "did not find it"),
    ],
)
def test_doctor_proves_a_system_without_a_model(lab, server, habits, keys, detail):
    path = lab.protocol(agent=server.agent(), memory=notes(lab, *habits, **keys), network="model")
    findings = memkit.diagnose(path)
    (proof,) = (one for one in findings if one.subject == "system")
    assert detail in proof.detail and not server.requests
    assert all(one.ok is not False for one in findings) == (not habits and not keys)


def test_an_http_server_is_started_for_each_run(lab, server):
    write(lab.root, {"http/notes.py": HTTP_SERVER})
    keys = {
        "command": [sys.executable, "http/notes.py", "$PORT", "$STORE"],
        "url": "http://127.0.0.1:$PORT/mcp",
    }
    run = run_with(lab, server, notes(lab, **OVER_HTTP | keys), FIND)
    assert (run.status, run.retrieved) == ("completed", True)
    assert "Search these notes before" in server.requests[0]["messages"][0]["content"]


def test_a_running_http_server_gives_each_run_a_name_of_its_own(lab, server, monkeypatch):
    write(lab.root, {"http/notes.py": HTTP_SERVER})
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    memory = notes(
        lab, **OVER_HTTP, url=f"http://127.0.0.1:{port}/mcp", fixed_arguments={"user": "$STORE_ID"}
    )
    del memory["command"]
    memory |= {"pass_env": ["NOTES_KEY"], "headers": {"Authorization": "Bearer $NOTES_KEY"}}
    monkeypatch.setenv("NOTES_KEY", "key-of-the-notes-0123456789")

    def is_listening():
        with socket.socket() as trial:
            return trial.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([sys.executable, lab.root / "http/notes.py", str(port)], env={}) as process:
        try:
            wait_until(is_listening)
            run = run_with(lab, server, memory, FIND, use("whoami"))
            assert run.retrieved and "Bearer key-of-the-notes" in json.dumps(server.requests[-1])
            assert not any(b"key-of-the-notes" in (data or b"") for data in contents(lab.out).values())
            lab.out = lab.root / "second"
            run = run_with(lab, server, memory, use("find", query="widget", user=""), records=["stale"])
            assert run.retrieved and LESSON_ADVICE not in lab.read(run, "tape.jsonl")
            assert '"user"' not in json.dumps(server.requests[-1]["tools"])

            def end_server(_):
                process.kill()
                return FIND

            lab.out = lab.root / "third"
            assert run_with(lab, server, memory, end_server).status == "infra-error"
        finally:
            process.kill()
    lab.out = lab.root / "fourth"
    assert "failed to start (its server could not be reached" in run_with(lab, server, memory).reason


@pytest.fixture
def with_model(lab, monkeypatch):
    """A server that calls a model of its own for each write, and an embedder for each search."""
    monkeypatch.setenv("NOTES_KEY", "key-of-the-notes-0123456789")
    with ModelServer() as own:
        embedding = 200, {"data": [], "usage": {"prompt_tokens": 500}}
        counts = {"uncached": 2000, "read": 0, "visible": 100, "reasoning": 0}
        own.replies = [lambda request: embedding if "embedder" in request else Turn(**counts)]
        endpoint = {"base_url": own.url, "api_key_env": "NOTES_KEY", "embedding_price": 2}
        endpoint["prices"] = {"input": 10, "output": 50}
        env = {"NOTES": "$STORE/notes.json", "URL": "$MODEL_URL", "KEY": "$MODEL_KEY"}
        yield own, notes(lab, "asks-model", endpoint=endpoint, env=env)


def test_the_systems_own_model_calls_count_in_the_cost(lab, server, with_model):
    own, memory = with_model
    prices = {"prices": {"input": 1, "output": 1, "cache_read": 1}}
    run = run_with(lab, server, memory, FIND, use("add", text="Slowly."), shell("env"), agent=prices)
    write_usd, search_usd = (2000 * 10 + 100 * 50) / 1e6, 500 * 2 / 1e6
    assert (run.memory_tokens, run.memory_cost_usd) == (2600, pytest.approx(write_usd + search_usd))
    assert run.cost_usd == pytest.approx(run.total_tokens / 1e6 + write_usd + search_usd)
    assert run.seeding_cost_usd == pytest.approx(write_usd + search_usd)
    assert set(own.keys) == {"Bearer key-of-the-notes-0123456789"}
    assert "NOTES_KEY" not in json.dumps(server.requests)
    assert not any(b"key-of-the-notes" in (data or b"") for data in contents(lab.out).values())


def test_a_call_with_no_price_makes_the_cost_unknown(lab, server, with_model):
    del with_model[1]["endpoint"]["embedding_price"]
    run = run_with(
        lab, server, with_model[1], FIND, agent={"prices": {"input": 1, "output": 1, "cache_read": 1}}
    )
    assert (run.memory_tokens, run.memory_cost_usd, run.cost_usd) == (500, None, None)


def test_an_outage_of_the_systems_model_is_an_infrastructure_error(lab, server, with_model):
    own, memory = with_model
    own.replies = [own.replies[0], own.replies[0], (503, {"error": "overloaded"})]
    run = run_with(lab, server, memory, FIND)
    assert run.status == "infra-error" and "own model failed" in run.reason


def test_a_command_finds_the_server_in_a_file_and_may_ignore_it(lab):
    agent = {"mcp": True, "scripted": True}
    run = lab.run_one('cat "$MEMKIT_MCP_CONFIG"', "with-memory", agent=agent, memory=notes(lab))
    assert run.status == "completed" and json.loads(lab.read(run))["mcpServers"]["memory"]["args"]


def test_an_agent_that_should_have_connected_and_did_not_is_not_graded(lab, monkeypatch):
    monkeypatch.setattr("memkit.agents.command.CommandAgent.connects_at_start", True)
    run = lab.run_one(SOLVE, "with-memory", agent={"mcp": True, "scripted": True}, memory=notes(lab))
    assert run.status == "infra-error" and "never connected" in run.reason


@pytest.mark.parametrize(
    ("agent", "memory", "message"),
    [
        ({"kind": "scripted"}, "mcp-memory", "is an MCP server, which the agent scripted"),
        ({}, "mem0", "a command with mcp = true"),
        ({"kind": "mini-swe-agent", "model": "openai/x"}, "basic-memory", "cannot use"),
        ({"kind": "chat", "model": "x", "base_url": "http://x/v1", "mode": "rewrite"}, "mem0", "cannot use"),
        ({"kind": "opencode", "model": "openai/x"}, "native", "no memory of its own"),
        ({"kind": "claude-code", "model": "x", "args": ["--bare"]}, "native", "no memory of its own"),
    ],
)
def test_an_agent_that_cannot_use_a_system_is_refused_before_anything_starts(lab, agent, memory, message):
    path = lab.protocol(agent=agent, conditions=[], systems=[memory])
    for attempt, expected in ((memkit.run_study, message), (memkit.prepare_run, "start by hand")):
        with pytest.raises(memkit.MemkitError, match=expected):
            attempt(path, lab.out)
    assert not lab.out.exists() and not (lab.root.parent / "user/.cache").exists()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"env": {}}, "nothing gives each run a store of its own"),
        ({"env": {"NOTES": "$STOR"}}, r"\$STOR in the server's settings is unknown"),
        ({"seed": {"tool": "add"}}, r"'seed.arguments' lacks \$text"),
        ({"url": "http://127.0.0.1:8000/mcp"}, "a port of its own"),
        ({"pass_env": ["ABSENT_KEY"]}, "needs ABSENT_KEY, which is not set"),
        ({"command": ["no-such-server"]}, "'no-such-server' of 'memory.command' was not found"),
    ],
)
def test_a_server_that_is_badly_described_is_refused(lab, server, keys, message):
    with pytest.raises(memkit.MemkitError, match=f"protocol.toml: .*{message}"):
        run_with(lab, server, notes(lab, **keys))


def test_a_study_takes_no_more_runs_once_its_server_has_changed(lab, server):
    run_with(lab, server, notes(lab))
    with (lab.root / "server/notes.py").open("a") as file:
        file.write("# changed\n")
    with pytest.raises(memkit.MemkitError, match="the memory system of own was"):
        memkit.run_study(lab.path, lab.out)
