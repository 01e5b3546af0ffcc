"""What older versions of the agents wrote, and formats that only look like theirs."""

import json

import pytest

from memkit.transcripts.reading import FORMATS, LEFT_OUT, read_native
from tests.test_call_times import bounds, stamp
from tests.test_transcripts import counts, files, served


def lines(*events):
    return "".join(json.dumps(event) + "\n" for event in events)


def events_of(kind, name, place=1):
    return [json.loads(line) for line in files(kind, name)[place].read_text().splitlines()]


def rollout(*payloads):
    """A log of Codex 0.50, with one event a second."""
    header = {"type": "session_meta", "payload": {"id": "s", "cli_version": "0.50.0"}}
    outer = {"token_count": "event_msg", "task_complete": "event_msg", "turn_aborted": "event_msg"}
    events = [
        header,
        *({"type": outer.get(one["type"], "response_item"), "payload": one} for one in payloads),
    ]
    return lines(*({"timestamp": stamp(second)} | event for second, event in enumerate(events)))


def count(total, last):
    def usage(tokens):
        return {"input_tokens": tokens, "cached_input_tokens": 0, "output_tokens": tokens // 10}

    return {
        "type": "token_count",
        "info": {"total_token_usage": usage(total), "last_token_usage": usage(last)},
    }


def shell(name, output, code=0):
    wrapped = json.dumps({"output": output, "metadata": {"exit_code": code, "duration_seconds": 0.1}})
    call = {"type": "function_call", "name": "shell", "call_id": name, "arguments": '{"command": ["ls"]}'}
    return call, {"type": "function_call_output", "call_id": name, "output": wrapped}


def said(role, **more):
    return {"type": "message", "role": role, "content": [{"text": "Words."}], **more}


@pytest.mark.parametrize("name", ["success", "code_mode", "server_500", "killed_sigint"])
def test_codexs_running_totals_alone_give_what_the_server_served(name):
    older = [event for event in events_of("codex", name) if event["type"] != "token_usage_record"]
    assert counts(read_native("codex", [lines(*older)])) == served("codex", name)


@pytest.mark.parametrize(
    ("pairs", "spent"),
    [
        ([(100, 100), (100, 100), (300, 200), (300, 200)], 300),  # repeated
        ([(100, 100), (200, 100)], 200),  # two answers of one size
        ([(100, 100), (600, 300)], 600),  # an answer got no event
        ([(100, 100), (300, 200), (400, 400)], 700),  # resumed
        ([(9100, 100), (9300, 200)], 300),  # forked
        ([(100, 100), (0, 0), (200, 200)], 300),  # the context overflowed
    ],
)
def test_each_of_codexs_answers_counts_once(pairs, spent):
    usage = read_native("codex", [rollout(*(count(*pair) for pair in pairs))]).usage
    assert (usage.input_tokens, usage.output_tokens) == (spent, spent // 10)


def test_codexs_output_inside_json_gives_its_text_its_exit_code_and_its_times():
    text = rollout(count(10, 10), *shell("a", 'say "failed"\n'), count(30, 20), *shell("b", "gone\n", 1))
    calls = read_native("codex", [text]).tool_calls
    assert [(call.result, call.outcome, call.exit_code, call.turn) for call in calls] == [
        ('say "failed"\n', "ok", 0, 1),
        ("gone\n", "failed", 1, 2),
    ]
    assert bounds(calls) == [(0, 3.001), (3, 6.001)]


def test_codexs_other_kinds_of_call_are_listed():
    local = {"type": "local_shell_call", "call_id": "a", "action": {"command": ["cat", "a.py"]}}
    search = {"type": "web_search_call", "status": "completed", "action": {"query": "ticks"}}
    calls = read_native("codex", [rollout(local, shell("a", "x = 1")[1], search)]).tool_calls
    assert [(call.name, call.arguments, call.result) for call in calls] == [
        ("local_shell", {"command": ["cat", "a.py"]}, "x = 1"),
        ("web_search", {"query": "ticks"}, None),
    ]


@pytest.mark.parametrize(
    ("ending", "ended"),
    [
        ([said("assistant"), count(10, 10)], True),
        ([said("assistant", phase="commentary")], False),
        ([said("assistant"), *shell("a", "")], False),
        ([said("assistant"), said("user")], False),
        ([said("assistant"), {"type": "turn_aborted"}], False),
        ([{"type": "task_started"}, said("assistant")], False),
        ([{"type": "task_complete"}, {"type": "task_started"}], False),
    ],
)
def test_a_codex_log_without_a_final_event_ends_with_the_models_message(ending, ended):
    assert read_native("codex", [rollout(said("user"), *ending)]).ended == ended


def test_tokens_before_an_outage_are_zero_only_if_the_model_never_answered():
    outage = {"type": "task_complete", "error": {"message": "overloaded"}}
    renamed = {"type": "token_count", "info": {"prompt": 9}}
    starts = [[], shell("a", ""), [renamed], [count(900, 900)]]
    read = [read_native("codex", [rollout(*start, outage)]) for start in starts]
    assert [one.usage.input_tokens for one in read] == [0, None, None, 900]
    assert all(one.infra_error for one in read)


def gemini_document():
    header, *rest = events_of("gemini-cli", "success")
    return header | {"messages": list({event["id"]: event for event in rest if "id" in event}.values())}


def test_geminis_log_as_one_document_is_the_same_session():
    transcript = read_native("gemini-cli", [json.dumps(gemini_document(), indent=2)])
    assert counts(transcript) == served("gemini-cli", "success")
    assert (transcript.ended, transcript.usage_partial, transcript.notes) == (True, False, [])
    look, edit = transcript.tool_calls
    assert "helo world" in look.result and (look.turn, edit.turn) == (1, 2)
    assert look.started_at < look.ended_at < edit.ended_at


@pytest.mark.parametrize(("second", "turns", "partial"), [(1, [1, 1], False), (4, [1, 2], True)])
def test_answers_that_gemini_merged_are_told_apart_by_their_times(second, turns, partial):
    document = gemini_document()
    first, merged = (message for message in document["messages"] if message.get("toolCalls"))
    document["messages"].remove(merged)
    first["toolCalls"] += merged["toolCalls"]
    for call, at in zip(first["toolCalls"], (1, second), strict=True):
        call["timestamp"] = stamp(at)
    transcript = read_native("gemini-cli", [json.dumps(document)])
    assert ([call.turn for call in transcript.tool_calls], transcript.usage_partial) == (turns, partial)


NOT_UNDERSTOOD = {
    "Codex's first logs": lines({"id": "s", "timestamp": stamp(0)}, said("user"), said("assistant")),
    "Codex's first output": lines({"type": "item.completed", "item": {"item_type": "command_execution"}}),
    "a new kind of call": rollout({"type": "robot_call"}, said("assistant")),
    "a new kind of message": json.dumps({"projectHash": "p", "messages": [{"id": "1", "type": "model"}]}),
    "Qwen Code's log": lines(
        {"parentUuid": None, "sessionId": "s", "version": "1", "type": "user", "message": {"parts": []}}
    ),
    "answers without ids": lines({"parentUuid": None, "sessionId": "s", "version": "1", "type": "assistant"}),
    "one file of opencode's older storage": lines(
        {"sessionID": "ses_1", "type": "step-finish", "reason": "stop"}
    ),
    "Cursor's output": lines(
        {"type": "system", "subtype": "init", "session_id": "s"},
        {"type": "tool_call", "subtype": "started"},
        {"type": "result", "subtype": "success"},
    ),
}


@pytest.mark.parametrize("name", NOT_UNDERSTOOD)
def test_a_format_that_is_not_understood_is_not_half_read(name):
    assert [kind for kind in FORMATS if read_native(kind, [NOT_UNDERSTOOD[name]])] == []


def test_the_output_is_still_read_beside_a_log_that_is_not_understood():
    output = files("codex", "success")[0].read_text()
    transcript = read_native("codex", [output, NOT_UNDERSTOOD["a new kind of call"]])
    assert counts(transcript) == served("codex", "success")
    assert transcript.usage_partial and transcript.notes == [LEFT_OUT]
