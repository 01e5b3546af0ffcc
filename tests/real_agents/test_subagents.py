"""Each real program hands its edit to a sub-agent. The sub-agent's tokens and calls must count, once."""

import re

import pytest

import memkit
from tests.real_agents.test_real_agents import assert_tokens_are_those_served
from tests.wire import Turn

ORDER = "SUB-AGENT-ORDER"
TASK = {"description": "Mend it", "prompt": ORDER}
# The second of each pair starts with a copy of its parent's history, or runs in the background.
DELEGATIONS = [
    ("claude-code", "Agent", TASK | {"subagent_type": "general-purpose", "run_in_background": False}),
    ("claude-code", "Agent", TASK | {"subagent_type": "general-purpose", "run_in_background": True}),
    ("codex", "multi_agent_v1.spawn_agent", {"message": ORDER}),
    ("codex", "multi_agent_v1.spawn_agent", {"message": ORDER, "fork_context": True}),
    ("dsh", "subagent", TASK),
    ("dsh", "subagent_fork", TASK),
    ("gemini-cli", "invoke_agent", {"agent_name": "generalist", "prompt": ORDER}),
    ("opencode", "task", TASK | {"subagent_type": "general"}),
]


def wait_for_codex(request):
    child = re.search(r"agent_id\W+([\da-f-]{36})", request)[1]
    return Turn(calls=(("multi_agent_v1.wait_agent", {"targets": [child]}),), uncached=307)


@pytest.mark.parametrize(("kind", "tool", "arguments"), DELEGATIONS)
def test_a_sub_agents_tokens_and_calls_count_once(lab, server, kind, program, agent, tool, arguments):
    waiting = Turn(calls=(program.shell("until grep -q fixed app.txt; do sleep 0.1; done; sleep 1"),))
    parent = [
        Turn(calls=(program.shell("ls"),), uncached=101),
        Turn(calls=((tool, arguments),)),
        wait_for_codex if kind == "codex" else waiting,
        Turn(calls=(program.shell("cat parts.txt"),), uncached=523),
        Turn("Done.", read=1907),
    ]
    handing_back = (("complete_task", {"result": {"response": "Mended."}}),) if kind == "gemini-cli" else ()
    child = [
        Turn(calls=(program.shell("echo fixed | tee app.txt"),), uncached=40009, reasoning=701),
        Turn("Mended.", handing_back, uncached=50021, read=3001),
    ]

    def reply(request):
        script = child if re.search(f'"(text|content)": "[^"]*{ORDER}', request) else parent
        turn = script.pop(0) if len(script) > 1 else script[0]
        return turn(request) if callable(turn) else turn

    server.replies = [reply]
    run = lab.run_one(agent=agent, network="model")
    folder = memkit.open_study(lab.out).folder(run)
    assert (run.status, run.passed, run.usage_partial, run.notes) == ("completed", True, False, [])
    assert_tokens_are_those_served(run, server.served, by_gateway=True)
    own = folder.own_transcript()
    assert_tokens_are_those_served(run.model_copy(update=own.usage.model_dump()), server.served)
    assert (run.model_calls, own.usage_partial) == (len(server.served), False)
    calls = folder.transcript().tool_calls
    (edit,), (look,) = ([call for call in calls if word in str(call.arguments)] for word in ("tee", "parts"))
    assert calls.index(edit) < calls.index(look) and edit.turn != look.turn and "fixed" in edit.result
    assert edit.started_at < edit.ended_at <= look.ended_at
