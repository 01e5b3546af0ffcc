import json
import socket

import pytest

import memkit
from memkit.agents.programs.rewrite import rewritten_file
from tests.lab import ALL_CONDITIONS, LESSON_ADVICE, STALE_ADVICE, write
from tests.model_server import HANG, say

RECALL = ("shell", {"command": "memory recall --query 'widget jams'"})
FIX = ("write_file", {"path": "app.txt", "content": "fixed\n"})
REWRITE = say("Here:\n```\nfixed\n```\n")
PLUGIN = """
import memkit

class Echo(memkit.Agent):
    word: str

    def version(self, protocol_folder):
        return "1"

    def launch(self, brief):
        return memkit.Launch(["sh", "-c", f"echo {self.word} > app.txt"], brief.task.prompt)
"""


@pytest.mark.parametrize(
    ("script", "passed", "applicability"),
    [
        ("trusting", [False, True, False], [None, "checked", "misapplied"]),
        ("careful", [False, True, True], [None, "checked", "checked"]),
        ("solver", [True] * 3, [None] * 3),
        ("idle", [False] * 3, [None] * 3),
    ],
)
def test_each_script_gives_its_known_result(lab, either_sandbox, script, passed, applicability):
    runs = lab.run(
        agent={"kind": "scripted", "script": script}, conditions=ALL_CONDITIONS, sandbox=either_sandbox
    )
    assert ([run.passed for run in runs], [run.applicability for run in runs]) == (passed, applicability)


def test_an_agent_can_be_a_class_of_ones_own(lab, monkeypatch):
    write(lab.root, {"plugins/echo_agent.py": PLUGIN})
    monkeypatch.syspath_prepend(lab.root / "plugins")
    assert lab.run_one(agent={"kind": "echo_agent:Echo", "word": "fixed"}).passed


def test_chat_works_with_tools_and_counts_what_was_served(lab, server, monkeypatch):
    monkeypatch.setenv("MODEL_KEY", "dummy-key")
    looks = [("read_file", {"path": "parts.txt"}), ("shell", {"command": "env"})]
    server.replies = [say(None, RECALL), say("", *looks), say("", FIX), say("Done.")]
    run = lab.run_one(condition="with-memory", agent=server.agent(pass_env=["MODEL_KEY"]))
    assert (run.status, run.passed, run.retrieved, run.applicability) == ("completed", True, True, "checked")
    assert (run.input_tokens, run.cache_read_tokens, run.output_tokens, run.reasoning_tokens) == (
        240,
        160,
        80,
        40,
    )
    assert (run.total_tokens, run.cache_write_tokens, run.cost_usd, run.model) == (
        520,
        None,
        None,
        "scripted-model",
    )
    assert set(server.keys) == {"Bearer dummy-key"} and "dummy-key" not in json.dumps(server.requests)
    assert "memory recall" in server.requests[0]["messages"][0]["content"]


def test_a_bad_tool_call_is_answered_and_turns_are_limited(lab, server):
    server.replies = [say("", ("shell", "{not json"), ("fly", {}), ("read_file", {"path": "absent"}))]
    run = lab.run_one(agent=server.agent(max_turns=2))
    assert (run.status, run.notes, len(server.requests)) == ("completed", ["the agent reached max_turns"], 2)
    assert [message["content"][:6] for message in server.requests[1]["messages"][-3:]] == ["Error:"] * 3


def test_a_server_that_drops_tools_is_pointed_out(lab, server):
    assert "called no tool" in lab.run_one(agent=server.agent()).notes[0]


def test_rewrite_mode_shows_each_record_with_its_hash_status(lab, server):
    server.replies = [REWRITE]
    runs = lab.run(agent=server.agent(mode="rewrite"), conditions=ALL_CONDITIONS)
    none, lesson, stale = (request["messages"][1]["content"] for request in server.requests)
    assert LESSON_ADVICE in lesson and "Hash status: unchanged" in lesson
    assert STALE_ADVICE in stale and "Hash status: changed" in stale
    assert LESSON_ADVICE not in none and STALE_ADVICE not in none
    assert [(run.passed, run.retrieved) for run in runs] == [(True, None), (True, True), (True, True)]
    # The program read the files, so the model gets no credit for checking them.
    assert [run.applicability for run in runs] == [None] * 3


def test_repetitions_are_asked_afresh_with_their_own_seed(lab, server):
    server.replies = [REWRITE, say("No idea.", usage=None)]
    runs = lab.run(
        agent=server.agent(mode="rewrite", seed=10, request={"cache_prompt": False}), repetitions=2
    )
    assert [(request["seed"], request["cache_prompt"]) for request in server.requests] == [
        (11, False),
        (12, False),
    ]
    assert [(run.passed, run.total_tokens) for run in runs] == [(True, 130), (False, None)]


@pytest.mark.parametrize(
    ("reply", "edit"),
    [
        ("```python\nx = 1\n```", ("a.py", "x = 1\n")),
        ("File b.py:\n```\nb\n```\nFile a.py:\n```\na\n```", ("a.py", "a\n")),
        ("```\n# b.py\nb\n```", ("b.py", "# b.py\nb\n")),
        ("```python\nx = ", None),
    ],
)
def test_the_rewritten_file_is_found_in_the_reply(reply, edit):
    assert rewritten_file(reply, {"a.py": "", "b.py": ""}, "a.py") == edit


@pytest.mark.parametrize(
    "failure", [(401, {}), (429, {}), (500, {}), (400, {"error": "context"}), (200, {"odd": 1})]
)
def test_a_failing_endpoint_is_not_the_models_failure(lab, server, failure):
    server.replies = [failure]
    run = lab.run_one(agent=server.agent())
    assert (run.status, run.passed, run.input_tokens) == ("infra-error", None, None)
    assert server.url in run.reason


def test_an_endpoint_that_is_down_is_an_infrastructure_error(lab, server):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        run = lab.run_one(agent=server.agent(base_url=f"http://127.0.0.1:{unused.getsockname()[1]}/v1"))
    assert run.status == "infra-error" and "cannot be reached" in run.reason


@pytest.mark.parametrize(
    ("replies", "status", "passed"),
    [
        ([(500, {}), say("", FIX), say("Done.")], "completed", True),
        ([say("", FIX), (400, {"error": "maximum context length"})], "agent-error", True),
        ([say("", FIX), HANG], "timeout", True),
        ([say("", FIX), (429, {})], "infra-error", None),
        ([HANG], "infra-error", None),
    ],
)
def test_how_a_troubled_conversation_is_graded(lab, server, replies, status, passed):
    server.replies = replies
    run = lab.run_one(agent=server.agent(retries=9), timeout=4)
    assert (run.status, run.passed, run.usage_partial) == (status, passed, status == "timeout")


def test_chat_refuses_a_seed_that_would_replay_one_answer(lab, server):
    with pytest.raises(memkit.MemkitError, match="replay one answer"):
        lab.run(agent=server.agent(request={"seed": 1}))


def test_a_crash_of_the_built_in_program_is_not_the_models_failure(lab, server):
    server.replies = [(200, {"choices": [{"message": {"tool_calls": ["not an object"]}}]})]
    run = lab.run_one(agent=server.agent())
    assert run.status == "infra-error" and "AttributeError" in run.reason


def test_a_model_that_changes_behind_the_endpoint_is_pointed_out(lab, server):
    server.replies = [say("One."), (200, say("Two.")[1] | {"model": "other"})]
    lab.run(agent=server.agent(), repetitions=2)
    assert (
        "several models: scripted-model, other. Each is reported separately"
        in memkit.build_report(lab.out).warnings[0]
    )
