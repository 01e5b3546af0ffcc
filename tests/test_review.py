import csv
import json
import re
import sqlite3
from pathlib import Path

import pytest
from click.testing import CliRunner

import memkit
from memkit.analysis.reviews import _agreement
from memkit.cli import main
from tests.lab import ALL_CONDITIONS, cli, leave, trajectory

SCRIPTED = {"kind": "scripted", "script": "careful"}


def interview(lab, typed, name="first"):
    return CliRunner().invoke(
        main, ["review", str(lab.out), "--reviewer", name], input=typed, catch_exceptions=False
    )


def test_a_reviewer_is_blind_and_can_stop_and_resume(lab):
    runs = lab.run(agent=SCRIPTED, conditions=ALL_CONDITIONS, repetitions=2)
    first = interview(lab, "what\n1: looked twice\nq\n").stdout
    assert "0 of 6" in first and "Mend app.txt" in first and "hidden, because it would reveal" in first
    second = interview(lab, "1\n" * 11, name="FIRST").stdout
    assert (
        second.count("applicability:") == 5 and "first has reviewed 6 of 6" in second and "+fixed" in second
    )
    for word in (*ALL_CONDITIONS, "evidenceStatus", *(run.run_id for run in runs)):
        assert word not in first + second
    assert lab.runs() == runs
    stored = (
        sqlite3.connect(lab.out / "runs.db")
        .execute("select reviewer, reviewer_kind, note from labels")
        .fetchall()
    )
    assert len(stored) == 12 and stored[0] == ("first", "person", "looked twice")
    orders = {tuple(item.code for item in memkit.Review(lab.out, name).items) for name in "abcde"}
    assert len(orders) > 1


def test_it_says_where_a_transcript_gives_the_condition_away(lab):
    document = trajectory("ls", "cat docs/solutions/latch.md")
    document["steps"][0]["message"] = "The search found no records."
    lab.run(leave(document), conditions=["with-memory"])
    assert "condition from message 1, call 2" in interview(lab, "1\n1\n").stdout
    assert [one.not_blind for one in memkit.build_report(lab.out).reviewed.labels] == [1, 1]


@pytest.mark.parametrize("name", ["sheet.csv", "sheet.json"])
def test_a_model_answers_a_sheet_and_agreement_is_reported(lab, name):
    rubric = {"guidance": "Judge the diff.", "question": [{"id": "tidy", "text": "Is it tidy?"}]}
    lab.run(agent=SCRIPTED, conditions=ALL_CONDITIONS, review=rubric)
    interview(lab, "yes\nyes\nno\n")
    cli("review", lab.out, "--export", name)
    text = Path(name).read_text(encoding="utf-8-sig")
    assert "Is it tidy? Judge the diff." in text and not re.search("|".join(ALL_CONDITIONS), text)
    assert "Choose a new file name" in cli("review", lab.out, "--export", name).stderr
    rows = json.loads(text) if name.endswith("json") else list(csv.DictReader(text.splitlines(keepends=True)))

    def answer(*answers):
        Path("answers.json").write_text(
            json.dumps([row | {"answer": one} for row, one in zip(rows, answers, strict=True)])
        )
        return cli("review", lab.out, "--model", "judge", "--import", "answers.json")

    assert "row 3, column 'answer'" in answer("yes", "yes", "perhaps").stderr
    assert [answer("Yes", True, "yes").stdout[-3] for _ in range(2)] == ["3", "0"]
    (agreement,) = memkit.build_report(lab.out).reviewed.agreement
    assert (agreement.reviewers, agreement.agreed, agreement.n, agreement.kappa) == (
        ("first", "judge (model)"),
        2,
        3,
        0,
    )
    assert "judge (model)" in cli("report", lab.out, "--full").stdout
    assert (
        "'review.guidance'"
        in cli("run", lab.protocol(agent=SCRIPTED, conditions=ALL_CONDITIONS), "--out", lab.out).stderr
    )


def test_a_controls_open_questions_are_asked_and_change_no_verdict(lab):
    memkit.run_controls(lab.protocol(agent=SCRIPTED), lab.out, only=["stale-evidence"])
    before, review = memkit.build_report(lab.out).controls, memkit.Review(lab.out, "first")
    assert review.items
    for item in review.items:
        for question in item.questions:
            review.answer(item, question.id, question.answers[0])
    after = memkit.build_report(lab.out)
    assert after.controls == before and {one.subject for one in after.reviewed.labels} == {"stale-evidence"}


def test_kappa_is_cohens():
    first, second = "y" * 25 + "n" * 25, "y" * 20 + "n" * 5 + "y" * 10 + "n" * 15
    assert _agreement(
        "q", ("a", "b"), dict(enumerate(first)), dict(enumerate(second))
    ).kappa == pytest.approx(0.4)
    assert _agreement("q", ("a", "b"), {1: "y"}, {1: "y"}).kappa is None


def test_a_search_that_hits_the_store_is_hidden_and_not_blind(lab):
    lab.run(leave(trajectory(("bash", {"command": "grep -r crank ."}, "docs/solutions/latch.md:crank"))))
    printed = interview(lab, "q\n").stdout
    assert "condition from call 1" in printed and "latch.md" not in printed


@pytest.mark.parametrize(("cut", "kept"), [(1, ["a", "b"]), (9, ["b"])])
def test_only_a_torn_last_line_of_the_journal_is_dropped(lab, cut, kept):
    lab.run()
    interview(lab, "1\nq\n", "a")
    file = lab.out / "journal/labels.jsonl"
    file.write_bytes(file.read_bytes()[:-cut])
    interview(lab, "1\nq\n", "b")
    assert [
        name for (name,) in sqlite3.connect(lab.out / "runs.db").execute("select reviewer from labels")
    ] == kept


def test_an_answer_that_the_rubric_offers_is_never_taken_for_an_empty_cell(lab):
    questions = [{"id": "tidy", "text": "Tidy?", "answers": ["yes", "na"]}, {"id": "brief", "text": "Brief?"}]
    lab.run(review={"question": questions})
    review = memkit.Review(lab.out, "first")
    code = review.items[0].code
    Path("sheet.csv").write_text(f"item,question,answer\n{code},tidy,NA\n{code},brief,NA\n")
    assert memkit.import_review(review, "sheet.csv") == 1
    (line,) = (lab.out / "journal/labels.jsonl").read_text().splitlines()
    assert (json.loads(line)["question"], json.loads(line)["answer"]) == ("tidy", "na")
