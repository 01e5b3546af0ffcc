"""What holds for any input to the parsers of records, transcripts and imports."""

import csv
import io
import json
import os
from functools import cache

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import memkit
from memkit.agents import VENDORS
from memkit.errors import MemkitError
from memkit.importers.matching import Matcher
from memkit.importers.numbers import Numbers
from memkit.importers.rows import COLUMNS, REQUIRED, read_rows
from memkit.importers.sheet import UNKNOWN, read_sheet
from memkit.importers.tables import DELIMITERS
from memkit.memory.helper import record as records
from memkit.memory.helper.search import search
from memkit.memory.helper.store import RecordFile
from memkit.models.record import RECORD_FOLDER
from memkit.models.transcript import TOKEN_KEYS, Message, ToolCall, Transcript, Usage
from memkit.report.text import to_csv
from memkit.report.transcript import render_transcript
from memkit.transcripts.actions import actions_of
from memkit.transcripts.atif import read_atif
from memkit.transcripts.atif_writer import to_atif
from memkit.transcripts.reading import FORMATS, read_native
from tests.test_transcripts import CASES, counts, files

TIMES = int(os.environ.get("MEMKIT_TESTS_EXAMPLES_TIMES", "1"))  # for a longer hunt


def examples(count):
    return settings(max_examples=count * TIMES, derandomize=True, deadline=None, database=None)


TEXT = st.text(st.sampled_from("a1 é\"'\\,;|\t\n\r-#{[\0\u2028\ufeff\U0001f680"), max_size=12)
JSON = st.sampled_from(
    [
        *(None, True, False, 0, -1, 7, 2**70, 10**400, 1.5, -0.5, 1e308, float("nan"), float("inf")),
        *("", "x", "7", "\ud800", [], [None], ["x"], [[]], [{}], {}, {"text": 1}, {"\ud800": [1]}),
    ]
)
ENCODINGS = st.sampled_from(["utf-8", "utf-8-sig", "utf-16"])


def spliced(*samples):
    """Any bytes, or a sample with a piece replaced, which gets further into a parser."""

    @st.composite
    def splice(draw):
        sample = draw(st.sampled_from(samples))
        at = draw(st.integers(0, len(sample)))
        piece = draw(st.binary(max_size=4) | TEXT.map(str.encode))
        return sample[:at] + piece + sample[at + draw(st.integers(0, 8)) :]

    return st.binary() | splice()


def places(node):
    for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        yield node, key
        yield from places(node[key])


def swap_values(data, document, most):
    found = list(places(document))
    for place, value in data.draw(
        st.lists(st.tuples(st.integers(0, len(found) - 1), JSON), min_size=1, max_size=most)
    ):
        node, key = found[place]
        node[key] = value
    return document


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return tmp_path_factory.mktemp("properties") / "saved.txt"


# Records


def metadata_of(text, tags=("a",)):
    draft = {**dict.fromkeys(records.TEXT_LIMITS, text), "id": "a-1", "tags": list(tags), "files": ["a.txt"]}
    fields = records.check_draft(draft | {"verification": {"command": text, "result": text}})
    tracked = [{"path": "a.txt", "sha256": "0"}]
    return {"schemaVersion": 1, **fields, "files": tracked, "createdAt": "t", "updatedAt": "t"}


WORDS = (TEXT | st.text(max_size=60)).filter(str.strip)
METADATA = st.builds(metadata_of, WORDS, st.lists(WORDS, min_size=1, max_size=3))


@examples(40)
@given(METADATA, st.text(max_size=60))
def test_any_text_survives_a_record_and_any_query_a_search(metadata, query):
    assert records.parse(records.render(metadata)) == (metadata, records.render_body(metadata))
    assert len(search(query, [RecordFile("p", "d", metadata, "")])) <= 1


@examples(30)
@given(METADATA, st.sampled_from([b"", b"\xef\xbb\xbf"]), st.sampled_from([b"\n", b"\r\n"]))
def test_a_mark_and_line_ends_change_no_record(metadata, mark, end):
    saved = mark + records.render(metadata).replace(b"\n", end)
    assert records.parse(saved) == (metadata, records.render_body(metadata))


@examples(100)
@given(st.data())
def test_any_bytes_give_a_record_or_a_helper_error(data):
    if data.draw(st.booleans()):
        content = data.draw(spliced(records.render(metadata_of("a"))))
    else:
        content = f"---\nrecord: {json.dumps(swap_values(data, metadata_of('a'), 2))}\n---\n".encode()
    try:
        metadata, _ = records.parse(content)
    except records.HelperError as error:
        assert error.code == "MALFORMED_RECORD"
    else:
        assert records.parse(records.render(metadata))[0] == metadata


# Transcripts


@cache
def recordings(kind):
    if kind == "atif":
        sessions = (memkit.read_transcript(files(vendor, "success")) for vendor in VENDORS)
        return [json.dumps(to_atif(session, "a", None, None, "A prompt."), indent=1) for session in sessions]
    names = [name for (vendor, name), case in CASES.items() if vendor == kind and case["http_statuses"]]
    return [path.read_text() for name in names for path in files(kind, name)]


def recording(data, kind):
    return recordings(kind)[data.draw(st.integers(0, len(recordings(kind)) - 1))]


def events_of(kind, text):
    whole = kind in ("atif", "mini-swe-agent")
    return [json.loads(line) for line in ([text] if whole else text.strip().split("\n"))]


def lines_of(events):
    return "".join(json.dumps(event) + "\n" for event in events)


@pytest.mark.parametrize("kind", FORMATS)
@examples(30)
@given(data=st.data())
def test_no_damage_crashes_a_reader_or_gives_a_negative_count(file, kind, data):
    text = recording(data, kind)
    damage = data.draw(st.sampled_from(["swap", "swap", "count", "count", "cut", "drop", "double"]))
    if damage == "swap":
        text = lines_of(swap_values(data, events_of(kind, text), 12))
    elif damage == "count":  # few swaps would meet one
        events = events_of(kind, text)
        numbers = [(node, key) for node, key in places(events) if type(node[key]) in (int, float)]
        wrong, step = (
            data.draw(st.sampled_from([-1, -0.5, 10**9, float("inf")])),
            data.draw(st.integers(1, 4)),
        )
        for node, key in numbers[data.draw(st.integers(0, step - 1)) :: step]:
            node[key] = wrong
        text = lines_of(events)
    elif damage == "cut":
        text = text[: data.draw(st.integers(0, len(text)))]
    else:
        lines = text.split("\n")
        at = data.draw(st.integers(0, len(lines) - 1))
        text = "\n".join(lines[:at] + [lines[at]] * 2 * (damage == "double") + lines[at + 1 :])
    file.write_text(text, encoding="utf-8")
    try:
        transcript = memkit.read_transcript([file], kind)
    except MemkitError as error:
        assert file.name in str(error)
        return
    printed = json.loads(render_transcript(transcript, "json"))
    assert all(printed[key] is None or 0 <= printed[key] < float("inf") for key in (*TOKEN_KEYS, "cost_usd"))
    if transcript:
        assert Transcript.model_validate_json(transcript.model_dump_json()).usage == transcript.usage
        assert all(action.kind for action in actions_of(transcript.tool_calls, [RECORD_FOLDER]))


@pytest.mark.parametrize("kind", VENDORS)
@examples(10)
@given(data=st.data())
def test_a_cut_recording_is_right_or_says_that_it_is_not_whole(kind, data):
    text = recording(data, kind)
    kept = text[: -data.draw(st.integers(1, len(text)))]
    if kind == "gemini-cli" and "projectHash" in text:  # this log, cut between two lines, looks whole
        kept = kept.rstrip("}\n")
    whole, cut = read_native(kind, [text]), read_native(kind, [kept])
    assert not cut or cut.usage_partial or cut.usage.total_tokens in (None, whole.usage.total_tokens)


COUNT = st.integers(0, 10**7)
CALLS = st.builds(
    ToolCall,
    name=TEXT,
    arguments=st.dictionaries(TEXT, TEXT | COUNT, max_size=2),
    outcome=st.sampled_from([None, "ok", "failed", "refused"]),
    exit_code=st.none() | st.integers(0, 255),
    result=st.none() | TEXT,
)


@examples(30)
@given(
    st.builds(Usage, **dict.fromkeys(TOKEN_KEYS, st.none() | COUNT), cost_usd=st.none() | st.floats(0, 1000)),
    st.lists(CALLS, max_size=3),
    st.lists(st.tuples(st.integers(0, 3), TEXT.filter(bool)), max_size=2),
    st.booleans(),
)
def test_atif_reads_back_any_transcript(usage, calls, said, partial):
    spoken = [Message(text=text, after_calls=min(after, len(calls))) for after, text in sorted(said)]
    transcript = Transcript(
        agent_version="1",
        usage=usage,
        usage_partial=partial,
        tool_calls=calls,
        spoken=spoken,
        messages=[Message(text="A prompt.", after_calls=0)],
    )
    assert read_atif(json.dumps(to_atif(transcript, "a", None, None, "A prompt.")).encode()) == transcript


def model_call(kind, name, fresh, read, written, output, reasoning):
    """The events of one model call that uses one tool, in the vendor's own way of counting."""
    prompt, completion = fresh + read + written, output + reasoning
    if kind == "claude-code":
        usage = {"input_tokens": fresh, "cache_read_input_tokens": read, "output_tokens": completion}
        usage |= {
            "cache_creation_input_tokens": written,
            "output_tokens_details": {"thinking_tokens": reasoning},
        }
        message = {"id": name, "stop_reason": "tool_use", "usage": usage}
        return [{"type": "assistant", "message": message | {"content": [{"type": "tool_use", "id": name}]}}]
    if kind == "codex":
        usage = {"input_tokens": prompt, "cached_input_tokens": read, "cache_write_input_tokens": written}
        usage |= {"output_tokens": completion, "reasoning_output_tokens": reasoning}
        return [
            {"type": "token_usage_record", "payload": {"response_id": name, "usage": usage}},
            {"payload": {"type": "function_call", "call_id": name}},
        ]
    if kind == "gemini-cli":
        tokens = {"input": prompt, "cached": read, "output": output, "thoughts": reasoning}
        return [
            {"projectHash": "h"},
            {"type": "gemini", "id": name, "tokens": tokens, "toolCalls": [{"id": name}]},
        ]
    if kind == "opencode":
        tokens = {
            "input": fresh,
            "output": output,
            "reasoning": reasoning,
            "cache": {"read": read, "write": written},
        }
        return [
            {"sessionID": "s", "type": one, "part": {"id": name, "tokens": tokens}}
            for one in ("tool_use", "step_finish")
        ]
    if kind == "dsh":
        usage = {"inputTokens": fresh, "cacheReadTokens": read, "cacheWriteTokens": written}
        usage |= {"outputTokens": completion, "reasoningTokens": reasoning}
        return [
            {"type": "session", "sessionId": "s"},
            {"type": "tool_call", "callId": name},
            {"phase": "step_end", "turn": 1, "step": int(name), "usage": usage},
        ]
    usage = {"prompt_tokens": prompt, "completion_tokens": completion}
    if kind == "mini-swe-agent":
        usage |= {"prompt_tokens_details": {"cached_tokens": read}, "cache_creation_input_tokens": written}
        usage |= {"completion_tokens_details": {"reasoning_tokens": reasoning}}
        return [
            {
                "role": "assistant",
                "extra": {"response": {"usage": usage}, "actions": [{"tool_call_id": name}]},
            }
        ]
    usage |= {
        "cached_tokens": read,
        "extra": {"cache_creation_input_tokens": written, "reasoning_tokens": reasoning},
    }
    return [{"source": "agent", "metrics": usage, "tool_calls": [{"function_name": "bash"}]}]


@pytest.mark.parametrize("kind", FORMATS)
@examples(10)
@given(
    st.lists(st.tuples(st.integers(1, 10**7), COUNT, COUNT, COUNT, COUNT), min_size=1, max_size=4),
    st.integers(1, 2),
)
def test_totals_are_what_the_session_holds_however_often_an_event_is_repeated(kind, calls, times):
    if kind == "gemini-cli":  # its API writes no cache
        calls = [(fresh, read, 0, output, reasoning) for fresh, read, _, output, reasoning in calls]
    events = [event for number, call in enumerate(calls, 1) for event in model_call(kind, str(number), *call)]
    whole = {"atif": {"steps": events}, "mini-swe-agent": {"trajectory_format": kind, "messages": events}}
    text = lines_of([whole[kind]] if kind in whole else [event for event in events for _ in range(times)])
    transcript = read_native(kind, [text])
    assert counts(transcript) == [sum(column) for column in zip(*calls, strict=True)]
    assert (len(transcript.tool_calls), transcript.usage.cost_usd) == (len(calls), None)


# Imports


def imported(file, content):
    """The runs that `memkit import` would store, without the time that a database takes."""
    file.write_bytes(content)
    return Matcher([], read_rows(read_sheet(file, COLUMNS, REQUIRED))).changed


ROW = st.fixed_dictionaries(
    {
        "task": st.sampled_from(["café", "a,b;c|d", 'say "no"', "007", "任务"]),
        "condition": st.sampled_from(["no-memory", "with-memory"]),
        "passed": st.none() | st.booleans(),
        "input_tokens": st.none() | COUNT,
        "elapsed_s": st.none() | COUNT.map(lambda count: count / 100),
        "cost_usd": st.none() | st.floats(0, 1, exclude_max=True),
        "reason": st.none() | TEXT.map(lambda text: "x" + text.replace("\r", "") + "x"),
    }
)


@examples(80)
@given(
    rows=st.lists(ROW, min_size=1, max_size=3),
    form=st.sampled_from([*DELIMITERS, "json", "jsonl"]),
    encoding=ENCODINGS,
    end=st.sampled_from(["\n", "\r\n", "\r"]),
    mark=st.sampled_from(".,"),
    unknown=st.sampled_from(UNKNOWN),
)
def test_rows_read_back_however_they_are_saved_and_unknown_stays_null(
    file, rows, form, encoding, end, mark, unknown
):
    def cell(value):
        return unknown if value is None else str(value).replace(".", mark) if type(value) is float else value

    if form in DELIMITERS:
        table = io.StringIO()
        writer = csv.writer(table, delimiter=form, lineterminator="\n")
        writer.writerows([rows[0], *([cell(row[key]) for key in rows[0]] for row in rows)])
        text = table.getvalue()
    else:
        text = json.dumps(rows, indent=1, ensure_ascii=False) if form == "json" else lines_of(rows)
    runs = imported(file, text.replace("\n", end).encode(encoding))
    assert [run.model_dump(include=set(rows[0])) for run in runs] == rows
    assert {(run.output_tokens, run.total_tokens, run.interventions) for run in runs} == {(None, None, None)}


def gives_rows_or_names_the_file(file, content):
    try:
        runs = imported(file, content)
    except MemkitError as error:
        return file.name in str(error)
    return all(
        memkit.Run.model_validate_json(run.model_dump_json()).task == run.task != ""
        and all(abs(value) < 2**63 for value in vars(run).values() if type(value) is int)  # SQLite's range
        and min(getattr(run, key) or 0 for key in (*TOKEN_KEYS, "cost_usd", "elapsed_s")) >= 0
        for run in runs
    )


@examples(100)
@given(
    spliced(
        b"task,condition,passed,cost_usd,created\na,b,yes,1.5,\"['x']\"\na,c,no,,[]\n",
        "task;condition;passed;tokens\r\né;b;1;1.200\r\n".encode("utf-16"),
        b'[{"task": "a", "condition": "b", "passed": true, "settings": {"a": [1]}}]',
    )
)
def test_any_bytes_give_rows_or_an_error_that_names_the_file(file, content):
    assert gives_rows_or_names_the_file(file, content)


@examples(100)
@given(st.sampled_from(COLUMNS), JSON)
@example("exit_code", 2**70)
@example("input_tokens", -1)
def test_any_value_in_any_column_gives_a_row_or_an_error_that_names_the_file(file, column, value):
    row = {"task": "a", "condition": "b", "passed": True, column: value}
    assert gives_rows_or_names_the_file(file, json.dumps(row).encode())


@examples(60)
@given(st.text(st.sampled_from("=+-@'a\",;\t\n é"), min_size=1).filter(lambda text: text == text.strip()))
def test_any_text_survives_export_and_starts_no_formula(file, text):
    file.write_text(exported := to_csv(["task", "end"], [[text, "x"]]), encoding="utf-8")
    assert not list(csv.reader(io.StringIO(exported)))[1][0].startswith(tuple("=+-@"))
    assert read_sheet(file, ["task"], ["task"]).rows[0].cells == {"task": text}


@examples(60)
@given(st.decimals(0, 10**7, places=3), st.sampled_from([".", ","]), st.sampled_from(["", " ", "other"]))
def test_a_number_is_read_rightly_in_either_convention(number, mark, between):
    between = ",."[mark == ","] if between == "other" else between
    text = f"{number:,}".translate({ord(","): between, ord("."): mark})
    assert Numbers(mark).read(text, whole=False) == float(number)
