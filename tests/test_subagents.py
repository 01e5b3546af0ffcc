"""Sessions in which a real agent handed its edit to a sub-agent, read from every choice of their files."""

import json
import sqlite3
from contextlib import closing

import pytest

from memkit.transcripts.merging import NO_SUBAGENT
from memkit.transcripts.opencode_database import export_sessions
from memkit.transcripts.reading import read_native, read_transcript
from tests.lab import RECALL, leave, trajectory
from tests.test_transcripts import RECORDINGS

FOLDER = RECORDINGS / "subagents"
each_agent = pytest.mark.parametrize("kind", ["claude-code", "codex", "dsh", "gemini-cli", "opencode"])


def read(kind, *names):
    return read_transcript([FOLDER / kind / f"{name}.jsonl" for name in names])


def served(kind):
    return json.loads((FOLDER / kind / "served.json").read_text())["total_tokens"]


def calls_with(word, transcript):
    return [call for call in transcript.tool_calls if word in str(call.arguments)]


@each_agent
@pytest.mark.parametrize("names", [("output", "parent", "child"), ("child", "parent")])
def test_a_sub_agents_tokens_and_calls_count_once(kind, names):
    transcript = read(kind, *names)
    assert (transcript.usage.total_tokens, transcript.usage_partial) == (served(kind), False)
    assert (transcript.ended, transcript.calls_missing, transcript.notes) == (True, False, [])
    (first,), (edit,), (look,) = (calls_with(word, transcript) for word in ("'ls'", "tee", "parts.txt"))
    assert first.turn < edit.turn < look.turn and "fixed" in edit.result
    assert first.started_at < edit.started_at < edit.ended_at < look.ended_at


@each_agent
@pytest.mark.parametrize("names", [("output",), ("parent",), ("output", "parent"), ("output", "child")])
def test_fewer_files_are_right_or_say_what_they_lack(kind, names):
    transcript = read_native(kind, [(FOLDER / kind / f"{name}.jsonl").read_text() for name in names])
    assert transcript.usage.total_tokens <= served(kind)
    assert transcript.usage_partial == (transcript.usage.total_tokens < served(kind))
    assert (
        transcript.calls_missing == (NO_SUBAGENT in transcript.notes) != bool(calls_with("tee", transcript))
    )


def test_a_sub_agent_that_never_started_is_not_missed():
    text = (FOLDER / "opencode/output.jsonl").read_text().replace('"status":"completed"', '"status":"error"')
    transcript = read_native("opencode", [text])
    assert not (transcript.usage_partial or transcript.calls_missing)


def test_a_message_that_gemini_wrote_in_the_models_place_is_no_answer_without_tokens():
    parent, child = ((FOLDER / f"gemini-cli/{name}.jsonl").read_text() for name in ("parent", "child"))
    child += json.dumps({"id": "x", "type": "gemini", "content": "[Interrupted.]", "tokens": None})
    assert read_native("gemini-cli", [parent, child]).usage.total_tokens == served("gemini-cli")


@pytest.mark.parametrize(
    ("reference", "applicability"), [([], "unchecked"), ([{"trajectory_path": "a"}], None)]
)
def test_a_look_is_not_denied_when_a_sub_agents_calls_are_missing(lab, reference, applicability):
    document = trajectory(RECALL, "echo fixed > app.txt")
    result = document["steps"][0]["observation"]["results"][0]
    result["subagent_trajectory_ref"] = reference
    run = lab.run_one(f"{RECALL}; echo fixed > app.txt{leave(document)}", condition="with-memory")
    assert (run.retrieved, run.applicability) == (True, applicability)


def test_opencodes_sessions_are_read_while_it_has_its_database_open(tmp_path):
    with closing(sqlite3.connect(tmp_path / "opencode.db", isolation_level=None)) as database:
        database.executescript(
            "PRAGMA journal_mode = WAL; CREATE TABLE session (id, parent_id, version, time_created);"
            "CREATE TABLE message (id, session_id, data, time_created);"
            "CREATE TABLE part (id, message_id, data)"
        )
        for name in ("child", "parent"):
            session = json.loads((FOLDER / f"opencode/{name}.jsonl").read_text())
            database.execute("INSERT INTO session VALUES (:id, :parentID, :version, 0)", session["info"])
            for message in session["messages"][::-1]:
                info = message["info"]
                row = (info["id"], session["info"]["id"], json.dumps(info), info["time"]["created"])
                database.execute("INSERT INTO message VALUES (?, ?, ?, ?)", row)
                parts = [(part["id"], info["id"], json.dumps(part)) for part in message["parts"][::-1]]
                database.executemany("INSERT INTO part VALUES (?, ?, ?)", parts)
        logs = export_sessions(tmp_path / "opencode.db", 10**7)
    assert read_native("opencode", [log.decode() for log in logs]) == read("opencode", "parent", "child")


@pytest.mark.parametrize("content", [b"", b"no database" * 99])
def test_a_database_that_cannot_be_read_gives_no_logs(tmp_path, content):
    (tmp_path / "opencode.db").write_bytes(content)
    assert export_sessions(tmp_path / "opencode.db", 10**7) == []
