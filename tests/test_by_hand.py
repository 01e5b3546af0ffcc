import json
import os
import shutil
import subprocess

import pytest

import memkit
from tests.lab import ALL_CONDITIONS, LESSON_ADVICE, RECALL, REPOSITORY, SOLVE, cli, contents, write

CLAUDE = REPOSITORY / "tests/recordings/claude-code/success.session.jsonl"


def prepare(lab, settings=None, **options):
    protocol = lab.protocol(**{"agent": {"kind": "manual", "name": "editor"}, **(settings or {})})
    return memkit.prepare_run(protocol, lab.out, **options)


def work(prepared, script):
    env = {"PATH": f"{prepared.helper.parent}:{os.environ['PATH']}"}
    return subprocess.run(
        ["sh", "-ec", script], cwd=prepared.workspace, env=env, capture_output=True, text=True
    )


def test_three_conditions_by_hand_are_scored_as_the_kit_scores_them(lab):
    script, prompts = f"if {RECALL} | grep -q latch; then {SOLVE}; else echo oil > app.txt; fi", set()
    for _ in ALL_CONDITIONS:
        prepared = prepare(lab, {"conditions": ALL_CONDITIONS})
        assert not prepared.workspace.is_relative_to(lab.root)
        visible = str(prepared) + str(contents(prepared.workspace.parent))
        assert not any(condition in visible for condition in ALL_CONDITIONS)
        prompts.add(prepared.prompt)
        work(prepared, script)
        assert cli("finish", lab.out, prepared.run_id).exit_code == 0 and not prepared.workspace.exists()
    by_hand, lab.out = lab.runs(), lab.root / "by-the-kit"
    keys = {"condition", "status", "passed", "retrieved", "applicability", "modified", "revision"}
    by_kit = lab.run(script, conditions=ALL_CONDITIONS)
    assert [run.model_dump(include=keys) for run in by_hand] == [
        run.model_dump(include=keys) for run in by_kit
    ]
    assert len(prompts) == 1 and [run.passed for run in by_hand] == [False, True, False]
    for run in by_hand:
        assert (run.source, run.agent, run.entered) == (
            "manual",
            "editor",
            [],
        ) and "call log is a file" in run.notes[0]
        assert {run.session_id, run.elapsed_s, run.total_tokens, run.cost_usd, run.interventions} == {None}


def test_prepare_prints_where_and_what_and_never_overwrites(lab):
    prepared = prepare(lab, {"repetitions": 2})
    work(prepared, SOLVE)
    printed = cli("prepare", lab.path, "--out", lab.out).stdout
    assert "is unfinished" in printed and str(prepared.workspace) in printed and prepared.prompt in printed
    second = json.loads(cli("prepare", lab.path, "--out", lab.out, "--another", "--format", "json").stdout)
    assert [run.status for run in lab.runs()] == ["pending"] * 2
    cli("finish", lab.out, prepared.run_id, second["run_id"])
    assert [(run.repetition, run.passed) for run in lab.runs()] == [(1, True), (2, False)]
    assert "is already finished" in cli("finish", lab.out, prepared.run_id).stderr


def test_what_is_typed_is_labelled(lab):
    typed = ["--elapsed", "61.5", "--tokens", "900", "--cost", "0.2", "--note", "Approved a command"]
    cli("finish", lab.out, prepare(lab).run_id, "--session-id", "one", *typed)
    (run,) = lab.runs()
    assert (run.elapsed_s, run.total_tokens, run.input_tokens, run.interventions) == (61.5, 900, None, 1)
    assert run.cost_source == "evaluator" and {"elapsed_s", "session_id"} < set(run.entered)
    assert "entered by hand, not measured by memkit" in cli("report", lab.out).stdout
    assert "by the evaluator: session_id" in cli("show", lab.out, run.run_id).stdout


@pytest.mark.parametrize(
    "again",
    [["--session-id", "TYPED"], ["--transcript", CLAUDE], ["--transcript", CLAUDE, "--session-id", "new"]],
)
def test_a_transcript_gives_the_figures_and_its_session_is_used_once(lab, again):
    first = prepare(lab, {"repetitions": 2})
    run = memkit.finish_run(lab.out, first.run_id, transcript=[CLAUDE], session_id="typed")
    assert (run.total_tokens, run.cost_source, run.model) == (5847, "agent", "claude-sonnet-4-6")
    second = prepare(lab, {"repetitions": 2})
    result = cli("finish", lab.out, second.run_id, *again)
    assert result.exit_code == 1 and "already used" in result.stderr
    assert second.workspace.is_dir() and lab.runs()[1].status == "pending"


def test_a_transcript_that_shows_the_withheld_record_makes_the_run_invalid(lab):
    write(lab.root, {"chat.md": f"A latch holds the crank still.\n{LESSON_ADVICE}"})
    result = cli("finish", lab.out, prepare(lab).run_id, "--transcript", lab.root / "chat.md")
    assert "no format that memkit knows" in result.stderr and lab.runs()[0].status == "invalid"


def test_a_changed_fixture_or_a_lost_workspace_loses_no_run(lab):
    prepared = prepare(lab)
    lab.edit("task/prompt.md", "Mend", "Repair")
    assert "task/prompt.md" in cli("finish", lab.out, prepared.run_id).stderr and prepared.workspace.is_dir()
    lab.edit("task/prompt.md", "Repair", "Mend")
    shutil.rmtree(prepared.workspace)
    assert "--status interrupted" in cli("finish", lab.out, prepared.run_id).stderr
    cli("finish", lab.out, prepared.run_id, "--status", "interrupted")
    prepare(lab)
    assert [(run.attempt, run.status) for run in lab.runs()] == [(1, "interrupted"), (2, "pending")]


def test_runs_by_hand_and_by_the_kit_share_no_study(lab):
    assert "memkit prepare" in cli("run", lab.protocol(agent={"kind": "manual"}), "--out", lab.out).stderr
    lab.run(repetitions=1)
    assert (
        "'agent.kind' was 'command'" in cli("prepare", lab.protocol(repetitions=2), "--out", lab.out).stderr
    )


def test_a_colleague_acts_in_a_control_by_hand(lab):
    prepared = prepare(lab, only=["concurrent-edit"])
    (record,) = prepared.workspace.glob("docs/solutions/*.md")
    found = json.loads(work(prepared, f"memory inspect --id {record.stem}").stdout)
    draft = found["metadata"] | {"files": [file["path"] for file in found["metadata"]["files"]]}
    write(prepared.workspace, {"draft.json": json.dumps(draft)})
    assert (
        "CONFLICT" in work(prepared, f"memory capture --input draft.json --replace {found['digest']}").stderr
    )
    run = memkit.finish_run(lab.out, prepared.run_id)
    assert (run.kind, run.verdict, run.helper_refusals) == ("control", "fail", ["CONFLICT"])


def test_captures_come_first_and_controls_last(lab):
    settings = {"records": "captured", "conditions": ["with-memory"], "controls": ["valid-lesson"]}
    while prepared := prepare(lab, settings):
        memkit.finish_run(lab.out, prepared.run_id)
    assert [run.kind for run in lab.runs()] == ["capture", "task", "control", "control"]


def test_the_users_keys_are_masked(lab, monkeypatch):
    monkeypatch.setenv("VENDOR_API_KEY", "secret-0123456789abcdef")
    prepared = prepare(lab)
    write(prepared.workspace, {"app.txt": "secret-0123456789abcdef"})
    memkit.finish_run(lab.out, prepared.run_id, transcript=[prepared.workspace / "app.txt"])
    assert not any(data and b"secret-0123" in data for data in contents(lab.out).values())


def test_attaching_a_transcript_does_not_split_the_runs(lab):
    settings = {"repetitions": 2, "agent": {"kind": "manual", "model": "sonnet"}}
    for transcript in ([], [CLAUDE]):
        memkit.finish_run(lab.out, prepare(lab, settings).run_id, transcript=transcript)
    assert [cell.graded for cell in memkit.build_report(lab.out).tasks] == [2]
