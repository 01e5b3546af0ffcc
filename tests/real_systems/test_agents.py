"""Real agents with the MCP reference server, and with their own memory. The model is scripted."""

import json

import pytest

import memkit
from memkit.agents import VENDORS
from tests.chain_lab import add_series
from tests.lab import LESSON_ADVICE
from tests.real_systems.calls import NATIVE, NOTHING, OTHER, PREFIXES, turns_to_find
from tests.wire import Turn

pytestmark = pytest.mark.usefixtures("known_version")


def three_runs(lab, agent, memory):
    condition = {"own": {"records": ["lesson", "filler"], "memory": memory}}
    path = lab.protocol(
        agent=agent, conditions=["own"], condition=condition, filler=10, repetitions=3, network="model"
    )
    return memkit.run_study(path, lab.out, jobs=1).runs()


@pytest.mark.parametrize("kind", ["claude-code", "codex", "gemini-cli", "opencode"])
def test_mcp_memory_shows_a_hit_a_miss_and_a_false_match(lab, server, program, agent, kind):
    looking = [
        Turn(calls=(program.shell("cat parts.txt"),)),
        Turn(calls=(program.shell("echo fixed > app.txt"),)),
    ]
    server.replies = [
        turn
        for title in ("widget jams", NOTHING, OTHER.metadata["title"])
        for turn in (*turns_to_find("mcp-memory", kind, title, None), *looking, Turn("Done."))
    ]
    hit, miss, false_match = runs = three_runs(lab, agent, "mcp-memory")
    assert [(run.status, run.reason) for run in runs] == [("completed", None)] * 3
    assert [LESSON_ADVICE in json.dumps(one) for one in server.requests[3::4]] == [True, False, False]
    assert [(run.retrieved, run.false_matches) for run in runs] == [
        (True, []),
        (False, []),
        (False, [OTHER.id]),
    ]
    assert {(run.retrieved_source, run.memory_system, run.passed) for run in runs} == {
        ("gateway", "mcp-memory", True)
    }
    assert (hit.selection.listed, false_match.selection.listed) == (["latch"], [OTHER.id])
    assert "search_nodes" in json.dumps(server.requests[0]["tools"])
    assert 1000 < miss.selection.schema_tokens_estimate <= miss.selection.context_tokens_estimate < 1300


@pytest.mark.parametrize("kind", ["claude-code", "codex", "gemini-cli", "opencode"])
def test_a_write_to_the_server_is_kept_and_is_no_edit_of_the_project(lab, server, program, agent, kind):
    """With no gateway, so the agent's own transcript must name the tools in a way that memkit knows."""
    entities = [{"name": "crank", "entityType": "lesson", "observations": ["Turn the crank slowly."]}]
    server.replies = [
        *turns_to_find("mcp-memory", kind, "widget", None),
        Turn(calls=((PREFIXES[kind] + "create_entities", {"entities": entities}),)),
        Turn(calls=(program.shell("echo fixed > app.txt"),)),
        Turn("Done."),
    ]
    run = lab.run_one(condition="with-memory", agent=agent, memory={"kind": "mcp-memory"})
    assert (run.status, run.retrieved, run.applicability) == ("completed", True, "unchecked")
    memory = json.loads(lab.read(run, "memory.json"))
    assert (list(memory["before"]), list(memory["after"])) == (["latch"], ["latch", "crank"])


@pytest.mark.parametrize("kind", NATIVE)
def test_native_memory_shows_a_hit_a_miss_and_a_false_match(lab, server, program, agent, kind):
    server.replies = [
        turn
        for name in ("latch", NOTHING, OTHER.id)
        for turn in (Turn(calls=(program.shell(f"cat {NATIVE[kind]}/{name}.md"),)), Turn("Done."))
    ]
    runs = three_runs(lab, agent, "native")
    assert [(run.status, run.retrieved, run.false_matches) for run in runs] == [
        ("completed", True, []),
        ("completed", False, []),
        ("completed", False, [OTHER.id]),
    ]
    first = json.dumps(server.requests[0])
    assert "latch.md): Any widget that jams." in first and LESSON_ADVICE not in first
    memory = json.loads(lab.read(runs[0], "memory.json"))
    assert memory["before"] == memory["after"]
    assert runs[0].selection.context_tokens_estimate > runs[1].selection.context_tokens_estimate > 300


@pytest.mark.parametrize("kind", NATIVE)
def test_native_memory_that_the_agent_does_not_load_is_no_miss(lab, server, agent, kind, monkeypatch):
    monkeypatch.setattr(VENDORS[kind], "native_memory", lambda _: memkit.NativeMemory("elsewhere"))
    server.replies = [Turn("Done.")]
    run = lab.run_one(condition="with-memory", agent=agent, memory={"kind": "native"}, network="model")
    assert run.status == "infra-error" and "did not load the index" in run.reason
    assert any(
        one.ok is False and "did not load the index" in one.detail for one in memkit.diagnose(lab.path)
    )


@pytest.mark.parametrize("kind", ["claude-code", "codex"])
def test_native_memory_is_off_in_any_other_condition(lab, server, agent, kind):
    server.replies = [Turn("Done.")]
    lab.run(agent=agent, conditions=[], systems=["native"], network="model")
    folder = NATIVE[kind].removesuffix("/rollout_summaries")
    assert sorted(folder in json.dumps(request) for request in server.requests) == [False, True, True]


@pytest.mark.parametrize("kind", ["claude-code", "gemini-cli"])
def test_what_it_saves_with_its_own_tool_is_captured_and_given_to_the_task(lab, server, agent, kind):
    tool, pointer = (
        "Write" if kind == "claude-code" else "write_file",
        "- [Latch](latch_note.md): when it jams",
    )
    notes = {"latch_note.md": "The latch in parts.txt must be released first.\n", "MEMORY.md": pointer + "\n"}
    writes = [
        (tool, {"file_path": f"{NATIVE[kind]}/{name}", "content": text}) for name, text in notes.items()
    ]
    read = "Read" if kind == "claude-code" else "read_file", {"file_path": f"{NATIVE[kind]}/latch_note.md"}
    server.replies = [Turn(calls=tuple(writes)), Turn("Done."), Turn(calls=(read,)), Turn("Done.")]
    settings = {"memory": {"kind": "native"}, "records": "captured", "network": "model"}
    _, run = lab.run(agent=agent, conditions=["with-memory"], **settings)
    assert (run.record_ids, run.retrieved) == (["latch-note"], True)
    assert pointer in json.dumps(server.requests[2])


@pytest.mark.parametrize("kind", ["claude-code"])
def test_a_chain_hands_on_the_agents_own_notes_and_their_index(lab, server, agent, kind):
    index = "# My notes\n\n- [Kettle](kettle.md): when it is slow\n- Never lend the ladder to anybody.\n"
    notes = {"kettle.md": "A furred element must be descaled.\n", "MEMORY.md": index}
    writes = [
        ("Write", {"file_path": f"{NATIVE[kind]}/{name}", "content": text}) for name, text in notes.items()
    ]
    read, done = ("Read", {"file_path": f"{NATIVE[kind]}/kettle.md"}), Turn("Done.")
    server.replies = [done, done, done, Turn(calls=tuple(writes)), done, Turn(calls=(read,)), done]
    settings = add_series(lab, ["kettle"]) | {"conditions": ["with-memory"], "network": "model"}
    *_, follow_up, task = lab.run(agent=agent, memory={"kind": "native"}, **settings)
    assert json.loads(lab.read(task, "memory.json"))["before"] == notes
    assert (follow_up.store_change.notes, task.status, task.retrieved) == (2, "completed", True)
    assert "Never lend the ladder" in json.dumps(server.requests[5])
