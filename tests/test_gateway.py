"""What a run says when its model calls went through the gateway. The model is scripted."""

import json

import pytest

import memkit
from memkit.transcripts.atif import read_atif
from tests.gateway_lab import APIS, KEY, PRICES, api_agent, kill_gateway, own_gateways, shell
from tests.lab import LESSON_ADVICE, RECALL, SOLVE, cli, contents, leave, trajectory, wait_until, write
from tests.model_server import HANG, Dropped, say
from tests.wire import Turn

pytestmark = pytest.mark.usefixtures("bubblewrap")

PARTS = "A latch holds the crank until it is released.\n"
OUTAGE = (503, {"error": {"message": "scripted outage"}})


@pytest.fixture
def play(lab, server, monkeypatch):
    def play(replies, condition="no-memory", *, settings=None, **agent):
        server.replies = list(replies)
        table = api_agent(lab, server, monkeypatch, **agent)
        return lab.run_one(condition=condition, agent=table, network="model", **(settings or {}))

    return play


@pytest.mark.parametrize("api", APIS)
def test_an_agent_without_a_transcript_gets_every_measure(lab, server, play, api):
    write(lab.fixture, {"project/parts.txt": PARTS})
    written = 307 * (api == "anthropic")
    look_for_key = "env; cat /proc/*/environ /proc/*/cmdline; grep -rs real-key /session /tmp"
    edit = f"sleep 0.05; {SOLVE}"  # or it may share a tick of the clock with the read before it
    turns = [
        shell(RECALL, written=written),
        shell("cat parts.txt", look_for_key, read=5),
        shell(edit),
        Turn(),
    ]
    run = play(turns, "with-memory", api=api, prices=PRICES)

    assert (run.status, run.passed, run.notes, run.usage_partial) == ("completed", True, [], False)
    assert (run.retrieved, run.retrieved_source) == (True, "gateway")
    assert (run.applicability, run.applicability_source) == ("checked", "observed")
    assert (run.model_calls, run.tool_calls, run.model) == (4, 4, "m")
    assert (run.input_tokens, run.cache_read_tokens, run.cache_write_tokens or 0) == (4036, 638, written)
    assert (run.output_tokens, run.reasoning_tokens) == (164, 52)
    assert run.cost_usd == pytest.approx((2 * 4036 + 638 + 3 * written + 2160) / 1e6)

    calls = read_atif(lab.read(run, "trajectory.json").encode()).tool_calls
    assert [call.arguments["command"] for call in calls] == [RECALL, "cat parts.txt", look_for_key, edit]
    assert calls[1].result == PARTS and "MODEL_KEY=memkit-dummy-" in calls[2].result
    assert all(KEY in f"{key} {path}" for key, path in zip(server.keys, server.paths, strict=True))
    # A stored key would have been masked, so the server's own copy shows whether the session had it.
    assert KEY not in json.dumps(server.requests)
    assert not any(data and KEY.encode() in data for data in contents(lab.out).values())
    memkit.rescore(lab.out)
    assert lab.runs() == [run]


def test_a_record_is_retrieved_only_if_the_model_was_sent_it(lab, server, monkeypatch):
    sessions = [f"{RECALL} > /dev/null", RECALL, "cat docs/solutions/*"]
    server.replies = [reply for command in sessions for reply in (shell(command), Turn())]
    agent = api_agent(lab, server, monkeypatch)
    runs = lab.run(agent=agent, network="model", conditions=["with-memory"], repetitions=3)
    assert [(run.retrieved, run.selection.listed, run.selection.opened) for run in runs] == [
        (False, [], []),
        (True, ["latch"], []),
        (True, [], ["latch"]),
    ]
    sent = [len(request["messages"][-1]["content"]) / 4 for request in server.requests[1::2]]
    assert [run.selection.context_tokens_estimate for run in runs] == pytest.approx(sent, abs=1)


@pytest.mark.parametrize(("network", "found"), [("model", (False, "gateway")), ("open", (True, "assumed"))])
def test_a_prompt_that_the_agent_cut_short_is_not_assumed_to_have_arrived(
    lab, server, monkeypatch, network, found
):
    agent = api_agent(lab, server, monkeypatch)
    agent["command"] = ["sh", "-c", f"head -c 12 | python3 {lab.root}/agent/api_agent.py chat"]
    server.replies = [Turn()]
    run = lab.run_one(condition="dump", agent=agent | {"read_paths": ["agent"]}, network=network)
    assert len(server.requests) == 1 and LESSON_ADVICE not in json.dumps(server.requests)
    assert (run.retrieved, run.retrieved_source) == found
    assert bool(run.selection.context_tokens_estimate) == run.retrieved


def test_the_run_says_when_the_agents_own_totals_differ(lab, server, monkeypatch):
    document = trajectory("ls") | {
        "final_metrics": {"total_prompt_tokens": 900, "total_completion_tokens": 9}
    }
    document["final_metrics"]["total_cost_usd"] = 0.5
    agent = api_agent(lab, server, monkeypatch, read_paths=["agent"])
    agent["command"] = ["sh", "-c", f"python3 {lab.root}/agent/api_agent.py chat{leave(document)}"]
    server.replies = [shell("ls"), Turn()]
    run = lab.run_one(agent=agent, network="model")
    assert (run.total_tokens, run.cost_usd) == (2548, 0.5)
    assert "(909 against 2,548)" in run.notes[0] and "leaves out some of its tokens" in run.notes[1]


@pytest.mark.parametrize(
    ("api", "fault", "cause"),
    [
        *((api, Dropped(Turn(), cleanly=True), "broke off") for api in APIS),
        ("chat", Dropped(Turn()), "broke off"),
        ("chat", OUTAGE, "answered 503: scripted outage"),
        ("chat", (200, {"error": {"message": "no capacity"}}), "no capacity"),
        ("chat", kill_gateway, "the gateway failed: its process ended"),
    ],
)
def test_a_fault_on_the_way_to_the_model_is_never_graded(play, api, fault, cause):
    run = play([shell("echo half > app.txt"), fault], api=api)
    assert (run.status, run.passed) == ("infra-error", None) and cause in run.reason
    assert run.modified == ["app.txt"] and run.total_tokens >= 1274


def test_a_fault_from_which_the_agent_recovers_is_only_noted(play):
    run = play([Dropped(Turn()), OUTAGE, shell(SOLVE), Turn()], retries=2)
    assert (run.status, run.passed, run.model_calls, run.total_tokens) == ("completed", True, 2, 2548)
    assert run.usage_partial and "2 model calls failed" in run.notes[0]


def test_the_next_session_gets_a_new_gateway_and_none_outlives_the_study(lab, server, monkeypatch):
    server.replies = [kill_gateway, shell(SOLVE), Turn()]
    runs = lab.run(agent=api_agent(lab, server, monkeypatch), network="model", repetitions=2)
    assert [run.status for run in runs] == ["infra-error", "completed"]
    wait_until(lambda: not own_gateways())


def test_a_full_context_is_the_agents_own_failure(play):
    run = play([shell("ls"), (400, {"error": {"message": "This model's maximum context length is 9"}})])
    assert (run.status, run.passed) == ("agent-error", False) and "outgrew its context" in run.reason


def test_a_slow_model_is_a_time_out_only_if_it_has_ever_answered(lab, server, monkeypatch):
    server.replies = [HANG, shell(SOLVE), HANG]
    runs = lab.run(agent=api_agent(lab, server, monkeypatch), network="model", repetitions=2, timeout=4)
    assert [(run.status, run.passed) for run in runs] == [("infra-error", None), ("timeout", True)]
    assert runs[1].usage_partial


def test_a_server_that_is_not_there_is_named(lab, server):
    with type(server)() as gone:
        agent = gone.agent()
    run = lab.run_one(agent=agent, network="model")
    assert run.status == "infra-error" and f"{gone.url}/chat/completions cannot be reached" in run.reason


def test_the_cost_limit_stops_the_next_call(server, play):
    run = play([shell(SOLVE)], prices=PRICES, max_cost_usd=0.006)  # a call costs $0.002769
    assert (run.status, run.reason, run.passed) == (
        "agent-error",
        "it was stopped at its limit of cost",
        True,
    )
    assert len(server.requests) == run.model_calls == 3 and not run.usage_partial


def test_a_last_answer_that_passes_the_cost_limit_is_not_punished(lab, server):
    server.replies = [say("", ("shell", {"command": SOLVE})), say("Done.")]
    run = lab.run_one(agent=server.agent(prices=PRICES, max_cost_usd=0.0005), network="model")
    assert (run.status, run.passed, run.notes) == ("completed", True, []) and run.cost_usd > 0.0005


@pytest.mark.parametrize(("network", "keys"), [("open", {"prices": PRICES}), ("model", {})])
def test_a_cost_limit_that_cannot_be_kept_is_refused(lab, server, network, keys):
    with pytest.raises(memkit.MemkitError, match="only the gateway can keep"):
        lab.run(agent=server.agent(max_cost_usd=1, **keys), network=network)


def test_a_server_that_counts_no_tokens_gives_unknown_and_not_zero(lab, server):
    server.replies = [say("Done.", usage=None)]
    run = lab.run_one(agent=server.agent(), network="model")
    assert (run.model_calls, run.tool_calls, run.total_tokens) == (1, 0, None)


def test_doctor_sees_the_call_arrive_and_forwards_nothing(lab, server, monkeypatch):
    agent = api_agent(lab, server, monkeypatch)
    result = cli("doctor", lab.protocol(agent=agent, network="model"))
    assert result.exit_code == 0 and "calls the gateway" in " ".join(result.stdout.split())
    assert not server.requests
    result = cli("doctor", lab.protocol(agent=agent | {"command": ["true"]}, network="model"))
    assert result.exit_code == 1 and "sent no model call" in " ".join(result.stdout.split())


def test_without_a_sandbox_the_calls_are_still_logged(lab, server, monkeypatch):
    server.replies = [shell(SOLVE), Turn()]
    path = lab.protocol(agent=api_agent(lab, server, monkeypatch), network="model", sandbox="none")
    assert "can reach any host past it" in " ".join(cli("run", path, "--out", lab.out).output.split())
    assert [(run.passed, run.model_calls) for run in lab.runs()] == [(True, 2)]
