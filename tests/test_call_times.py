"""Each tool call's turn, the times between which it ran, and its place among a sub-agent's calls."""

import json
from datetime import UTC, datetime
from itertools import pairwise

import pytest

import memkit
from memkit.agents import VENDORS
from memkit.agents.programs.trajectory import FILE_CLOCK_S
from memkit.transcripts.atif import read_atif
from memkit.transcripts.reading import read_native
from tests.lab import trajectory
from tests.model_server import say
from tests.test_transcripts import files

START = datetime(2026, 1, 1, 10, tzinfo=UTC).timestamp()


def stamp(second):
    return f"2026-01-01T10:00:{second:02}.000Z"


def bounds(calls):
    return [
        tuple(time and round(time - START, 3) for time in (call.started_at, call.ended_at)) for call in calls
    ]


def atif_calls(document):
    return read_atif(json.dumps(document).encode()).tool_calls


def stamped(document, *stamps):
    for step, timestamp in zip(document["steps"], stamps, strict=True):
        step["timestamp"] = timestamp
    return document


@pytest.mark.parametrize(("kind", "name"), [*((kind, "success") for kind in VENDORS), ("codex", "code_mode")])
def test_a_recorded_look_ends_before_the_edit_of_the_next_turn_starts(kind, name):
    look, edit, *_ = memkit.read_transcript(files(kind, name)).tool_calls
    assert look.started_at < look.ended_at < edit.started_at < edit.ended_at < look.started_at + 10
    assert (look.turn, edit.turn) == (1, 2) and "helo world" in look.result


@pytest.mark.parametrize("kind", ["claude-code", "codex", "gemini-cli", "dsh"])
def test_a_call_that_was_killed_has_no_end_and_no_result(kind):
    last = memkit.read_transcript(files(kind, "killed_in_tool")).tool_calls[-1]
    assert last.started_at and (last.ended_at, last.result) == (None, None)


@pytest.mark.parametrize("kind", ["codex", "gemini-cli"])
def test_a_result_that_the_output_leaves_out_is_unknown_and_not_empty(kind):
    look, edit = memkit.read_transcript(files(kind, "success")[:1]).tool_calls
    assert (look.result.strip(), edit.result) == ("helo world", None)


@pytest.mark.parametrize(
    ("stamps", "expected"),
    [
        ([stamp(1), stamp(2), stamp(3)], [(None, 2.001), (1, 3.001), (2, None)]),
        ([f"2026-01-01T11:00:0{n}+01:00" for n in (1, 2, 3)], [(None, 3), (1, 4), (2, None)]),
        ([stamp(1), None, stamp(3)], [(None, 3.001), (1, 3.001), (1, None)]),
        ([stamp(3), stamp(2), stamp(1)], [(None, None)] * 3),
        ([f"2026-01-01T10:00:0{n}" for n in (1, 2, 3)], [(None, None)] * 3),  # the zone is not known
        ([START, START + 1, START + 2], [(None, None)] * 3),
    ],
)
def test_another_writers_call_lies_between_the_neighbouring_steps(stamps, expected):
    calls = atif_calls(stamped(trajectory("a", "b", "c"), *stamps))
    assert bounds(calls) == expected and [call.turn for call in calls] == [1, 2, 3]


def test_calls_of_one_chat_answer_share_a_turn_and_bound_their_work(lab, server):
    clock = ("shell", {"command": "date +%s.%N"})
    server.replies = [say("", clock, clock), say("", clock), say("Done.")]
    run = lab.run_one(agent=server.agent())
    calls = memkit.open_study(lab.out).folder(run).transcript().tool_calls
    assert [call.turn for call in calls] == [1, 1, 2]
    assert all(call.started_at < float(call.result.split()[0]) < call.ended_at for call in calls)


def test_the_scripted_agent_edits_only_when_a_files_time_can_show_the_order(lab):
    run = lab.run_one(condition="with-memory", agent={"kind": "scripted", "script": "careful"})
    calls = memkit.open_study(lab.out).folder(run).transcript().tool_calls
    assert [call.name for call in calls[-2:]] == ["read_file", "edit_file"]
    assert all(one.ended_at <= other.started_at and one.turn < other.turn for one, other in pairwise(calls))
    assert calls[-1].started_at - calls[-2].ended_at >= FILE_CLOCK_S - 1e-6


def claude_log(*calls, sidechain=False):
    """Each call is (second, tool), and takes half of the time until the next second."""
    events = []
    for second, tool in calls:
        common = {"parentUuid": None, "isSidechain": sidechain, "sessionId": "s", "version": "2"}
        use = {"type": "tool_use", "id": tool, "name": tool, "input": {}}
        answer = {"id": f"m{second}", "stop_reason": "tool_use", "content": [use]}
        answer["usage"] = {"input_tokens": 9, "output_tokens": 2}
        result = {"content": [{"type": "tool_result", "tool_use_id": tool, "content": "Done."}]}
        ended = stamp(second).replace(".000", ".500")
        events.append(common | {"type": "assistant", "timestamp": stamp(second), "message": answer})
        events.append(common | {"type": "user", "timestamp": ended, "message": result})
    return "\n".join(map(json.dumps, events))


@pytest.mark.parametrize("order", [1, -1])
def test_sub_agents_calls_stand_where_they_happened(order):
    logs = [
        claude_log((1, "Task"), (5, "Read")),
        claude_log((2, "Write"), (4, "Edit"), sidechain=True),
        claude_log((3, "Grep"), (6, "Bash"), sidechain=True),
    ]
    transcript = read_native("claude-code", logs[::order])
    calls = transcript.tool_calls
    assert [call.name for call in calls] == ["Task", "Write", "Grep", "Edit", "Read", "Bash"]
    assert bounds(calls) == [(n, n + 0.501) for n in range(1, 7)]
    assert [call.turn for call in calls] == [1, 2, 3, 4, 5, 6] and transcript.usage.total_tokens == 66


def test_an_embedded_sub_agent_follows_the_call_that_started_it():
    parent = trajectory("first", "delegate", "last")
    parent["steps"][1]["observation"]["results"][0]["subagent_trajectory_ref"] = [{"trajectory_id": "child"}]
    parent["subagent_trajectories"] = [trajectory("theirs", trajectory_id="child")]
    commands = [call.arguments["command"] for call in atif_calls(parent)]
    assert commands == ["first", "delegate", "theirs", "last"]
