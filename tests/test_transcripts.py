import json
import re

import pytest

import memkit
from memkit.agents import VENDORS
from memkit.models.outcome import Outcome, OutputFormat
from memkit.models.record import RECORD_FOLDER
from memkit.models.run_spec import Identity, RunSpec
from memkit.models.transcript import TOKEN_KEYS, ToolCall
from memkit.scoring.status import status_of
from memkit.storage.run_folder import RunFolder
from memkit.transcripts.actions import actions_of
from memkit.transcripts.atif import read_atif
from memkit.transcripts.atif_writer import to_atif
from memkit.transcripts.reading import read_native
from tests.lab import REPOSITORY, cli, trajectory, write

RECORDINGS = REPOSITORY / "tests/recordings"
CASES = {
    (path.parent.name, name): case
    for path in sorted(RECORDINGS.glob("*/expected.json"))
    for name, case in json.loads(path.read_text())["cases"].items()
}
each_recording = pytest.mark.parametrize(("kind", "name"), CASES)
OUTAGES = ("auth_401", "rate_limit", "server_500", "root_skip", "no_auth", "untrusted")


def files(kind, name):
    return [RECORDINGS / kind / file for file in CASES[kind, name]["files"]]


def served(kind, name):
    case = CASES[kind, name]
    # Gemini CLI counts its router's calls. opencode reports nothing of its title call.
    counts = {
        key: count + case["side_tokens"][key] * (kind == "gemini-cli")
        for key, count in case["tokens"].items()
    }
    if kind == "dsh" and counts["output"]:
        counts |= {"output": counts["output"] + counts["reasoning"], "reasoning": None}
    return list(counts.values())


def counts(transcript):
    return [getattr(transcript.usage, key) for key in TOKEN_KEYS]


@each_recording
def test_each_recording_gives_its_true_totals_and_tool_calls(kind, name):
    case, transcript = CASES[kind, name], memkit.read_transcript(files(kind, name), kind)
    assert transcript == memkit.read_transcript(files(kind, name)[::-1])
    if not case["http_statuses"]:
        assert transcript is None
    elif any(case["tokens_recoverable_from"].values()):
        assert counts(transcript) == served(kind, name)
        assert [call.name for call in transcript.tool_calls] == [call["name"] for call in case["tool_calls"]]
        for call, true in zip(transcript.tool_calls, case["tool_calls"], strict=True):
            arguments = true["args"] if isinstance(true["args"], dict) else {"input": true["args"]}
            assert arguments.items() <= call.arguments.items()
        assert [said.text for said in transcript.spoken[-1:]] == [case["last_text"]] * bool(case["last_text"])
        assert transcript.usage_partial == bool(case["signal_sent"])
    else:
        assert transcript.usage_partial and counts(transcript) == [1009, 211, 0, 41, 13]


@each_recording
def test_either_file_alone_is_right_or_says_that_it_is_not_whole(kind, name):
    for file, source in zip(files(kind, name), ("main", "session"), strict=False):
        transcript, truth = memkit.read_transcript([file], kind), served(kind, name)
        if (kind, name, source) == ("gemini-cli", "default_model", "session"):
            truth = list(CASES[kind, name]["tokens"].values())  # the router's calls are not in the log
        if transcript and counts(transcript) != truth:
            assert not CASES[kind, name]["tokens_recoverable_from"][source] or name == "auth_401"
            assert transcript.usage_partial or transcript.usage.total_tokens is None
            assert all(
                (count or 0) <= (true or 0) for count, true in zip(counts(transcript), truth, strict=True)
            )


@each_recording
def test_each_recording_gives_the_right_status(kind, name, tmp_path):
    case, folder = CASES[kind, name], RunFolder(tmp_path / "run")
    identity = Identity.model_construct(sandbox="bubblewrap")
    spec = RunSpec(identity=identity, records=[], tracked_files={}, required_tests=[])
    folder.create(spec)
    folder.declare(OutputFormat(kind=kind, late_errors_from=0))
    main, *others = files(kind, name)
    folder.write(folder.STDOUT, main.read_bytes())
    folder.keep_logs([file.read_bytes() for file in others if file.suffix != ".txt"])
    folder.write(folder.STDERR, b"".join(file.read_bytes() for file in others if file.suffix == ".txt"))
    if kind == "mini-swe-agent" and name.startswith(OUTAGES):
        # Its retries show on standard error alone, which was not recorded. The real program's test covers
        # that.
        folder.write(folder.STDERR, b"Retrying <unknown> in 4 seconds as it raised RateLimitError: mock\n")
    killed = "SIGKILL" in (case["signal_sent"] or "")
    outcome = Outcome(timed_out=killed, exit_code=None if killed else case["exit_code"] % 256, changes=[])
    if name.startswith(OUTAGES) or (name == "no_permission" and kind != "opencode"):
        expected = "infra-error"
    elif case["signal_sent"] or name in ("max_turns", "cost_limit"):
        expected = "timeout" if killed else "agent-error"
    else:
        expected = "completed"
    assert status_of(folder, spec, outcome, folder.transcript())[0] == expected


@each_recording
def test_atif_reads_back_as_it_was_written(kind, name):
    if transcript := memkit.read_transcript(files(kind, name), kind):
        again = read_atif(json.dumps(to_atif(transcript, kind, None, None, "A prompt.")).encode())
        keys = {"usage", "usage_partial", "tool_calls", "spoken", "model", "infra_error", "session_id"}
        assert again.model_dump(include=keys) == transcript.model_dump(include=keys)


@pytest.mark.parametrize(("kind", "name"), [*((kind, "success") for kind in VENDORS), ("codex", "code_mode")])
def test_each_agents_own_tools_are_read_as_a_look_and_then_an_edit(kind, name):
    actions = actions_of(memkit.read_transcript(files(kind, name)).tool_calls, [RECORD_FOLDER])
    assert next(action.kind for action in actions if action.kind != "harmless") == "look"
    assert actions[0].shows("notes.txt") and actions[1].paths[-1].endswith("notes.txt")


@pytest.mark.parametrize(
    ("name", "arguments", "fields", "kind"),
    [
        ("TaskCreate", {"subject": "Mend it"}, {}, "harmless"),
        ("write_stdin", {"chars": ""}, {}, "harmless"),
        ("Edit", {"file_path": "a.py"}, {"outcome": "failed"}, "harmless"),
        ("Bash", {"command": "cat a.py"}, {"outcome": "refused"}, "harmless"),
        ("Bash", {"command": "cat a.py"}, {"outcome": "failed"}, "look"),
        ("Grep", {"path": "a.py"}, {"result": "Found 1 file\na.py"}, "harmless"),
        ("grep_search", {"dir_path": "."}, {"result": "Found 1 match\n---\nFile: a.py\nL3: x\n"}, "look"),
        (
            "grep",
            {"pattern": "x"},
            {"result": "Found 1 matches\n/session/project/a.py:\n  Line 3: x"},
            "look",
        ),
    ],
)
def test_a_call_that_showed_or_changed_nothing_is_neither_a_look_nor_an_edit(name, arguments, fields, kind):
    (action,) = actions_of([ToolCall(name=name, arguments=arguments, **fields)], [RECORD_FOLDER])
    assert (action.kind, action.shows("a.py")) == (kind, kind == "look")


def test_one_refused_tool_in_a_launch_that_may_edit_is_no_outage():
    text = (RECORDINGS / "claude-code/no_permission.jsonl").read_text()
    transcript = read_native(
        "claude-code", [text.replace('"permissionMode":"default"', '"permissionMode":"acceptEdits"')]
    )
    assert [call.outcome for call in transcript.tool_calls] == ["ok", "refused"] and not transcript.barred


def test_outgrowing_the_context_is_the_agents_own_failure():
    text = (RECORDINGS / "codex/rate_limit_429.jsonl").read_text()
    transcript = read_native("codex", [text.replace("exceeded retry limit", "exceeds the context window")])
    assert transcript.agent_error and not transcript.infra_error


def test_a_cost_that_the_agent_made_up_is_not_available():
    costs = [
        memkit.read_transcript(files("claude-code", name)).usage.cost_usd
        for name in ("success", "unknown_model")
    ]
    assert costs == [0.01077345, None]


@pytest.mark.parametrize("kind", VENDORS)
def test_renamed_counts_are_unknown_and_never_zero(kind):
    text = files(kind, "success")[0].read_text()
    for key in ("usage", "Usage", "tokens", "cached"):
        text = text.replace(f'{key}":', f'{key}2":')
    transcript = read_native(kind, [text])
    assert counts(transcript) == [None] * 5 and "lacks token counts" in transcript.notes[0]


def test_the_command_prints_one_object(tmp_path):
    text = files("opencode", "success")[0].read_text().replace("helo", "he\u2028lo")
    write(tmp_path, {"saved.txt": text.replace("\n", "\r\n").encode("utf-16")})
    printed = json.loads(cli("transcript", "saved.txt", "--agent", "OpenCode", "--format", "json").stdout)
    assert [printed[key] for key in TOKEN_KEYS] == served("opencode", "success")
    assert (printed["status"], printed["cost_usd"], len(printed["tool_calls"])) == ("completed", 0.0090147, 2)
    assert '1. bash {"command": "cat notes.txt"' in cli("transcript", "saved.txt").stdout


@pytest.mark.parametrize("kind", VENDORS)
def test_another_format_gives_not_available_and_a_warning(kind):
    for other in VENDORS.keys() - {kind}:
        result = cli("transcript", *files(other, "success"), "--agent", kind, "--format", "json")
        printed = json.loads(result.stdout)
        assert {printed[key] for key in (*TOKEN_KEYS, "cost_usd", "tool_calls")} == {None}, other
        assert result.exit_code == 0 and "no format that memkit knows" in result.stderr


@pytest.mark.parametrize("places", [(0, 0), (0, 1), (1, 1)])
def test_two_sessions_are_not_added_up(places):
    result = cli("transcript", files("codex", "success")[places[0]], files("codex", "code_mode")[places[1]])
    assert result.exit_code == 1 and "more than one session" in result.stderr


@pytest.mark.parametrize("kind", VENDORS)
def test_a_server_that_counts_nothing_gives_no_zeros(kind):
    texts = [
        re.sub(r'(?i)("\w*(tokens|input|output|cached|thoughts)":\s*)\d+', r"\g<1>0", file.read_text())
        for file in files(kind, "success")
    ]
    transcript = read_native(kind, texts)
    assert counts(transcript) == [None] * 5 and transcript.usage.cost_usd is None and transcript.notes


def test_a_stray_log_is_not_taken_for_a_sub_agents():
    for stray in (files("codex", "code_mode")[1], files("gemini-cli", "success")[0]):
        assert "more than one session" in cli("transcript", *files("codex", "success"), stray).stderr


@pytest.mark.parametrize("kind", VENDORS)
def test_a_count_written_with_a_point_is_that_count(kind):
    text = re.sub(r'(?i)("\w*(cache|read)\w*":\s*\d+)', r"\1.0", files(kind, "success")[0].read_text())
    assert ".0" in text and counts(read_native(kind, [text])) == served(kind, "success")


def test_events_in_one_array_are_the_same_session():
    text = files("claude-code", "success")[0].read_text()
    listed = json.dumps([json.loads(line) for line in text.splitlines()])
    assert counts(read_native("claude-code", [listed])) == served("claude-code", "success")


def test_a_step_that_dsh_prints_twice_counts_once():
    text = re.sub(r".*step_end.*\n", r"\g<0>\g<0>", files("dsh", "success")[0].read_text())
    assert counts(read_native("dsh", [text])) == served("dsh", "success")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("cost", [float("nan"), "n/a", True])
def test_a_mark_half_an_emoji_or_an_unknown_cost_loses_no_trajectory(encoding, cost):
    totals = {"total_prompt_tokens": 9, "total_completion_tokens": 2, "total_cost_usd": cost}
    document = trajectory(("bash", {}, "cut at \ud83d"), final_metrics=totals)
    transcript = read_atif(json.dumps(document).encode(encoding))
    assert (transcript.usage.total_tokens, transcript.usage.cost_usd) == (11, None)
    assert transcript.tool_calls[0].result == "cut at \\ud83d"


def test_true_is_no_token_count():
    document = trajectory("ls", final_metrics={"total_prompt_tokens": True})
    assert read_native("atif", [json.dumps(document)]) is None


def test_a_log_that_is_torn_after_a_message_is_partial():
    text = files("gemini-cli", "success")[1].read_text()
    transcript = read_native("gemini-cli", [text[: text.index('"toolCalls"')]])
    assert transcript.usage_partial and counts(transcript) == [1009, 211, 0, 41, 13]
