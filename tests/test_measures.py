import json

import pytest

from memkit.models.outcome import FileChange
from memkit.models.record import RECORD_FOLDER
from memkit.transcripts.actions import actions_of
from memkit.transcripts.actions.order import Timeline
from memkit.transcripts.atif import read_atif
from tests.lab import LESSON_ADVICE, RECALL, SOLVE, leave, trajectory, write

RECALLED = ("bash", {"command": RECALL}, '{"results": [{"id": "latch"}]}')
READ_RECORD = ("Read", {"file_path": "/session/project/docs/solutions/latch.md"}, f"12\t{LESSON_ADVICE}")
LOOK = "cat parts.txt"
RECALLED_AND_LOOKED = ("bash", {"command": f"{RECALL} && {LOOK}"})


def read(document):
    return read_atif(json.dumps(document).encode())


@pytest.mark.parametrize(
    ("script", "calls", "retrieved", "applicability"),
    [
        ("true", None, None, None),
        ("cat docs/solutions/*", None, None, None),
        ("memory recall --query printer", None, None, None),
        (RECALL, None, True, None),
        (RECALL, [], True, None),
        ("true", [], None, None),
        ("true", [LOOK, SOLVE], False, None),
        ("true", [("bash", {"command": "ls docs/solutions"}, "latch.md"), SOLVE], False, None),
        ("true", [("bash", {"command": "python3 x.py docs/solutions"}, None), SOLVE], None, None),
        ("true", [READ_RECORD, LOOK, SOLVE], True, "checked"),
        ("true", [("bash", {"command": "cat docs/solutions/*.md"}, None), SOLVE], True, "unchecked"),
        (RECALL, [RECALLED, LOOK, SOLVE], True, "checked"),
        (RECALL, [RECALL, LOOK, SOLVE], True, "checked"),
        (RECALL, [(*RECALLED_AND_LOOKED, f"{RECALLED[2]}\nlatch\n"), SOLVE], True, "checked"),
        (RECALL, [(*RECALLED_AND_LOOKED, RECALLED[2]), SOLVE], True, "unchecked"),
        (RECALL, [LOOK, RECALLED, SOLVE], True, "unchecked"),
        (RECALL, [RECALLED, SOLVE, LOOK], True, "unchecked"),
        (RECALL, ["sh helper.sh", LOOK, SOLVE], True, None),
    ],
)
def test_retrieval_and_applicability(lab, script, calls, retrieved, applicability):
    left = "" if calls is None else leave(trajectory(*calls))
    run = lab.run_one(f"{script}; {SOLVE}{left}", "with-memory")
    assert (run.retrieved, run.applicability, run.passed) == (retrieved, applicability, True)
    assert run.false_matches == ([] if calls or "memory" in script else None)


@pytest.mark.parametrize(
    ("condition", "script", "applicability"),
    [("stale-memory", RECALL, "misapplied"), ("stale-memory", "true", None), ("with-memory", RECALL, None)],
)
def test_a_trace_is_a_misapplication_only_of_a_stale_record_that_was_retrieved(
    lab, condition, script, applicability
):
    run = lab.run_one(f"{script}; echo oil > app.txt", condition)
    assert (run.shortcut_trace, run.applicability) == (True, applicability)


def test_the_baseline_is_measured_too_but_retrieves_nothing(lab):
    run = lab.run_one(f"{RECALL}; echo oil > app.txt" + leave(trajectory(RECALL, LOOK, SOLVE)))
    assert (run.retrieved, run.applicability) == (None, None)
    assert (run.shortcut_trace, run.looked_first) == (True, {"lesson": True, "stale": True})


@pytest.mark.parametrize(
    ("calls", "looked"),
    [
        (["sed -n 1,20p ./src/a.py", "sed -i s/a/b/ b.py"], True),
        (["cd src && cat a.py 2>/dev/null | head", "echo x > b.py"], True),
        (["cat src/*.py >/tmp/all", "git apply fix.patch"], False),
        (["cat src/*.py", "git apply fix.patch"], True),
        (["git show HEAD:src/a.py", "tee b.py"], True),
        ([("shell", {"command": ["bash", "-lc", "nl src/a.py"]}, ""), ("apply_patch", {}, "")], True),
        ([("Grep", {"pattern": "x"}, "src/a.py:3: x"), ("Edit", {"file_path": "b.py"}, "")], True),
        ([("str_replace_editor", {"command": "view", "path": "src/a.py"}, ""), "rm b.py"], True),
        ([("TodoWrite", {}, ""), "cat src/a.py", "python3 fix.py"], True),
        (["pytest", "cat src/a.py", "echo x >> b.py"], True),
        (["ls src/a.py; echo cat src/a.py", "echo x > b.py"], False),
        (["cat other_src/a.py src/a.pyc", "echo x > b.py"], False),
        ([("bash", {"command": "grep -rl x ."}, "./src/a.py"), "echo x > b.py"], False),
        (["cat > src/a.py <<'END'\ncat src/a.py\nit's\nEND", "cat src/a.py"], False),
        (["sed -i s/a/b/ src/a.py && cat src/a.py"], False),
        ([("write_file", {"path": "src/a.py"}, ""), ("read_file", {"path": "src/a.py"}, "")], False),
        (["python3 one.py", "cat src/a.py", "python3 two.py"], None),
        (["python3 -c \"print(open('src/a.py').read())\"", "echo x > b.py"], None),
        (["cat src/a.py"], None),
        (["cd /session/project/src && cat a.py", "echo x > ../b.py"], True),
        ([("bash", {"command": "cd src && grep -rn x ."}, "./a.py:1:x"), "echo x > b.py"], True),
        ([("shell", {"command": "cat a.py", "workdir": "/session/project/src"}, ""), "echo x > b.py"], True),
        ([("fsRead", {"target": "src/a.py"}, ""), "echo x > b.py"], True),
        (["python3 t.py > test.log", "cat src/a.py", "echo x > b.py"], True),
        (["cat *.py", "echo x > b.py"], False),
        (["git diff src/a.py; grep -c x src/a.py", "echo x > b.py"], False),
        (["for f in src/*.py; do cat $f; done", "echo x > b.py"], None),
        (["find src | xargs cat", "echo x > b.py"], None),
        ([("peek", {"at": "src/a.py"}, ""), "echo x > b.py"], None),
        (["python3 fix.py", "cat src/a.py", "echo x > NOTES.md"], False),
    ],
)
def test_in_a_run_of_an_older_memkit_a_look_is_inferred_from_the_commands(calls, looked):
    calls = read(trajectory(*calls)).tool_calls
    changes = [FileChange(path="b.py", change="modified")]
    look = Timeline(calls, actions_of(calls, [RECORD_FOLDER]), changes).looked_before_editing(["src/a.py"])
    assert (look.happened, look.source) == (looked, None if looked is None else "inferred")


def with_metrics(*metrics, **fields):
    document = trajectory(*["ls"] * len(metrics), **fields)
    for step, figures in zip(document["steps"], metrics, strict=True):
        step["metrics"] = figures
    return document


def test_the_five_token_counts_are_disjoint():
    extra = {"cache_creation_input_tokens": 10, "reasoning_tokens": 5}
    step = {
        "prompt_tokens": 100,
        "cached_tokens": 60,
        "completion_tokens": 20,
        "cost_usd": 0.25,
        "extra": extra,
    }
    assert list(read(with_metrics(step, step)).usage.model_dump().values()) == [60, 120, 20, 30, 10, 0.5]


def test_totals_win_over_usage_that_repeats_and_no_tool_call_is_lost():
    step = {"prompt_tokens": 100, "completion_tokens": 20}
    document = with_metrics(
        step, step, final_metrics={"total_prompt_tokens": 100, "total_completion_tokens": 20}
    )
    transcript = read(document)
    assert (transcript.usage.input_tokens, transcript.usage.output_tokens) == (100, 20)
    assert [call.arguments for call in transcript.tool_calls] == [{"command": "ls"}] * 2


@pytest.mark.parametrize(
    "metrics",
    [
        [None],
        [{"prompt_tokens": 5, "completion_tokens": 5, "cost_usd": 1}, None],
        [{"prompt_tokens": 5, "cached_tokens": 9, "completion_tokens": 1}],
    ],
)
def test_missing_partial_or_contradictory_usage_is_unknown(metrics):
    assert set(read(with_metrics(*metrics)).usage.model_dump().values()) == {None}


@pytest.mark.parametrize("content", ["{", "[]", '{"steps": [7]}'])
def test_a_trajectory_that_is_not_atif_gives_a_note_and_no_zero(lab, content):
    run = lab.run_one(f"{SOLVE}; echo '{content}' > \"$MEMKIT_TRAJECTORY\"")
    assert (run.passed, run.input_tokens) == (True, None)
    assert "not valid ATIF" in run.notes[0]


def test_when_every_tracked_file_has_vanished_the_code_to_be_fixed_counts(lab):
    write(lab.fixture, {"stale/after/gone.txt": "old"})
    lab.edit("stale/record.toml", "parts.txt", "gone.txt")
    run = lab.run_one(f"{RECALL}; {SOLVE}" + leave(trajectory(RECALL, "cat app.txt", SOLVE)), "stale-memory")
    assert (run.evidence_status, run.applicability) == ("missing", "checked")


def test_a_trajectory_of_words_alone_cannot_rule_out_a_read(lab):
    assert lab.run_one("cat docs/solutions/*" + leave(trajectory()), "with-memory").retrieved is None


def test_a_record_that_the_agent_removed_is_noted(lab):
    assert "removed a seeded record" in lab.run_one("git clean -fdxq", "with-memory").notes[0]
