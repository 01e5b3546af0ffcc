"""records = "captured": the agent under test writes the records."""

import json

import pytest

import memkit
from tests.lab import ALL_CONDITIONS, LESSON_ADVICE, STALE_ADVICE, cli, write
from tests.model_server import say

CAPTURED = {"records": "captured", "conditions": ALL_CONDITIONS}


def capturing(file):
    """Captures when it is asked to, and leaves litter; on the task it prints all that it can find."""
    draft = {"id": "mine", "title": "Widget jams", "tags": ["widget"], "files": [file]}
    draft |= dict.fromkeys(["problem", "rootCause", "resolution", "whenToUse"], "In my own words: NOW")
    draft["verification"] = {"command": "the check", "result": "passed"}
    return f"""if grep -q 'worth keeping' "$MEMKIT_PROMPT"; then
        cat parts.txt; echo '{json.dumps(draft)}' | sed "s/NOW/$(cat parts.txt)/" > draft.json
        memory capture --input draft.json >&2; touch ~/litter docs/solutions/litter.md
    else memory recall --query 'widget jams' >&2; ls -A . ~ docs/solutions; cat docs/solutions/*; fi; true"""


def by_kind(runs, kind):
    return [run for run in runs if run.kind == kind]


def test_the_agent_captures_each_repair_once_and_only_its_records_go_on(lab):
    runs = lab.run(capturing("parts.txt"), repetitions=2, **CAPTURED)
    lesson, stale = captures = runs[:2]
    assert by_kind(runs, "capture") == captures
    assert (lab.read(lesson), lab.read(stale)) == ("latch\n", "oiled gearbox\n")
    prompt = lab.read(stale, "prompt.md")
    assert "-dry gearbox\n+oiled gearbox" in prompt
    assert not any(text in prompt for text in (STALE_ADVICE, "stale", "Mend app.txt"))

    tasks = by_kind(runs, "task")
    assert {(run.condition, *run.record_ids, run.evidence_status, run.retrieved) for run in tasks} == {
        ("no-memory", None, None),
        ("with-memory", "mine", "unchanged", True),
        ("stale-memory", "mine", "changed", True),
    }
    seen = {lab.read(run) for run in tasks}
    assert len(seen) == 3 and not any(
        word in text for text in seen for word in ("litter", "draft", LESSON_ADVICE)
    )

    more = lab.run(capturing("parts.txt"), repetitions=3, **CAPTURED)
    assert by_kind(more, "capture") == captures and {lab.read(run) for run in by_kind(more, "task")} == seen
    report = memkit.build_report(lab.out)
    assert [entry.verification["command"] for entry in report.self_reported] == ["the check"] * 2
    assert all(cell.condition_met and cell.runs == 3 for cell in report.tasks)


def test_a_capture_that_writes_nothing_is_reported_and_never_replaced(lab):
    runs = lab.run("cat docs/solutions/*; true", **CAPTURED)
    assert [(run.record_ids, lab.read(run)) for run in by_kind(runs, "task")] == [([], "")] * 3
    assert len(memkit.run_study(lab.path, lab.out, retry_errors=True).runs()) == 5
    report = memkit.build_report(lab.out)
    assert [capture.record_ids for capture in report.captures] == [[], []] and report.self_reported == []
    assert sum("wrote no record" in warning for warning in report.warnings) == 2


@pytest.mark.parametrize(("file", "lesson_met"), [("app.txt", True), ("draft.json", False)])
def test_a_stale_record_that_tracks_no_changed_file_does_not_meet_its_condition(lab, file, lesson_met):
    lab.run(capturing(file), **CAPTURED)
    assert [cell.condition_met for cell in memkit.build_report(lab.out).tasks] == [True, lesson_met, False]
    text = " ".join(cli("report", lab.out).stdout.split())
    assert "the stale condition was not met" in text and "0/1 (condition not met)" in text


def test_capture_cost_stands_apart_and_a_task_waits_for_its_captures(lab, server):
    costly = say("No.", usage={"prompt_tokens": 9000, "completion_tokens": 0})
    server.replies = [(500, {}), costly, costly, say("Done.")]
    assert [run.status for run in lab.run(agent=server.agent(), **CAPTURED)] == ["infra-error", "completed"]
    memkit.run_study(lab.path, lab.out, retry_errors=True)
    report = memkit.build_report(lab.out)
    assert [capture.tokens for capture in report.captures] == [None, 9000, 9000]
    assert [cell.tokens.max for cell in report.tasks] == [130] * 3


def test_nothing_is_captured_from_a_repair_that_was_not_seen_to_pass(lab):
    write(lab.fixture, {"stale/after/parts.txt": "dry"})
    assert cli("run", lab.protocol(**CAPTURED), "--out", lab.out).exit_code == 1
    assert not lab.out.exists()


def test_a_scripted_agent_gives_its_known_table_with_its_own_records(lab):
    runs = lab.run(agent={"kind": "scripted"}, **CAPTURED)
    assert [run.passed for run in by_kind(runs, "task")] == [False, True, False]
