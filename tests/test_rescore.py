import json
import sqlite3

import pytest

import memkit
from tests.lab import FIXTURE, SOLVE, cli, contents, write


def test_rescoring_says_what_changed_and_keeps_the_earlier_score(lab):
    (run,) = lab.run(SOLVE)
    assert "none changed" in cli("rescore", lab.out).stdout
    with sqlite3.connect(lab.out / "runs.db") as database:
        database.execute("update runs set passed = 0")
    assert [run.run_id, "passed", "no", "yes"] in map(str.split, cli("rescore", lab.out).stdout.split("\n"))
    ((earlier,),) = database.execute("select earlier from earlier_scores")
    assert lab.runs() == [run] and json.loads(earlier)["passed"] is False


def test_a_corrected_check_is_run_on_the_work_as_it_was_left(lab):
    script = "echo mended > app.txt; chmod +x app.txt; rm parts.txt; mkdir empty; ln -s app.txt link"
    (run,) = lab.run(script)
    write(
        lab.fixture,
        {"task/check/check.sh": "grep -q fixed app.txt || test -x link -a -d empty -a ! -e parts.txt"},
    )
    assert memkit.rescore(lab.out).changes == {} and "out of date" in memkit.build_report(lab.out).warnings[0]
    assert memkit.rescore(lab.out, recheck=True).changes == {run.run_id: {"passed": (False, True)}}
    assert memkit.rescore(lab.out, recheck=True).changes == {}
    warnings = " ".join(memkit.build_report(lab.out).warnings)
    assert "out of date" not in warnings and "corrected after its runs, which changed 1 result" in warnings
    runs = lab.run(script, repetitions=2)
    assert [(one.passed, one.protocol_fingerprint) for one in runs] == [(True, run.protocol_fingerprint)] * 2


def test_work_that_was_not_kept_whole_keeps_its_result_and_says_so(lab):
    lab.run(f"{SOLVE}; head -c 5000000 /dev/zero > big")
    write(lab.fixture, {"task/check/check.sh": "grep -q fixed app.txt && test ! -e big"})
    assert "not kept whole" in cli("rescore", lab.out, "--recheck").stdout
    assert lab.runs()[0].passed and "not kept whole" in lab.runs()[0].notes[0]


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"task/prompt.md": "Easier."}, "more than a correction of its check"),
        ({"task/check/check.sh": "true"}, "failed its proof"),
        ({"fixture.toml": 'knowledge = "unrelated"' + FIXTURE["fixture.toml"]}, "differs in its knowledge"),
        ({"fixture.toml": 'series = "other"' + FIXTURE["fixture.toml"]}, "differs in its series"),
    ],
)
def test_what_is_no_sound_correction_is_refused(lab, files, words):
    lab.run()
    write(lab.fixture, files)
    before = contents(lab.out)
    assert words in cli("rescore", lab.out, "--recheck").stderr and contents(lab.out) == before


@pytest.mark.parametrize("damage", [None, b"not a database" * 100])
def test_a_lost_or_damaged_database_is_rebuilt_with_its_labels(lab, damage):
    runs = lab.run(SOLVE)
    review = memkit.Review(lab.out, "first")
    review.answer(review.items[0], "effect", "unsure")
    (lab.out / "runs.db").write_bytes(damage) if damage else (lab.out / "runs.db").unlink()
    assert "`memkit rescore` rebuilds it" in cli("report", lab.out).stderr
    assert cli("rescore", lab.out).exit_code == 0 and lab.runs() == runs
    assert sqlite3.connect(lab.out / "runs.db").execute("select answer from labels").fetchall() == [
        ("unsure",)
    ]


@pytest.mark.parametrize("content", [None, "{"])
def test_lost_evidence_is_named_and_changes_no_score(lab, content):
    (run,) = lab.run(SOLVE)
    file = lab.out / run.folder / "outcome.json"
    file.write_text(content) if content else file.unlink()
    assert "outcome.json is" in cli("rescore", lab.out).stderr and lab.runs() == [run]
