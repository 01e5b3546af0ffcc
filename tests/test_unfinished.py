"""Time-outs and errors that drive a result. The runs are made up, to test the kit."""

import json
from pathlib import Path

import pytest

import memkit
from tests.lab import tasks

ENDS = {
    "P": (True, "completed"),
    "F": (False, "completed"),
    "T": (False, "timeout"),
    "L": (True, "timeout"),  # the work was done when the time ran out
    "E": (False, "agent-error"),
    "?": (None, "infra-error"),
    "_": (None, None),  # both cells are blank
}


def report(cells):
    rows = [
        {"task": task, "condition": condition, "passed": ENDS[mark][0], "status": ENDS[mark][1]}
        for (task, condition), marks in cells.items()
        for mark in marks
    ]
    Path("rows.json").write_text(json.dumps(rows))
    return memkit.build_report(memkit.import_runs("rows.json", "study").study)


@pytest.mark.parametrize(
    ("cells", "verdict", "otherwise", "words"),
    [
        (tasks(8, "TTT", "PPP"), "helps", 0, "24 of 24 runs timed out under no-memory"),
        (tasks(8, "PPP", "PEE"), "harms", 0, "16 of 24 runs ended in an agent error under with-memory"),
        (tasks(8, "FTT", "PPP"), "helps", 1 / 3, "+33 points instead of +100"),
        (tasks(8, "FFP", "FPP???"), "helps", 0, "24 of 48 runs ended in an infrastructure error"),
        (tasks(8, "FFP", "FPP___"), "helps", 0, "24 of 48 runs had no result"),
        (tasks(30, "PFF", "PTT"), "no-meaningful-difference", 2 / 3, "the verdict would be 'helps'"),
        (tasks(4, "PTE", "PFF"), "inconclusive", -2 / 3, "4 of 12 runs timed out and 4 ended in an agent"),
    ],
)
def test_the_gate_says_when_they_drive_a_difference_or_the_lack_of_one(cells, verdict, otherwise, words):
    found = report(cells)
    (one,) = found.comparisons
    assert (one.verdict, one.driven_by.difference) == (verdict, pytest.approx(otherwise))
    explanation = one.driven_by.explanation
    assert words in explanation and explanation in found.assessment.warnings
    assert explanation in " ".join(found.summary)


@pytest.mark.parametrize(
    "cells",
    [
        tasks(8, "FFF", "PPP") | tasks(1, "FFT", "PPP", name="slow"),
        tasks(8, "FFF", "PPT"),  # without them the gain would only be larger
        tasks(8, "FFF", "LLL"),
        tasks(8, "FFFFT", "PPPPP"),
        tasks(30, "PPF", "PPF") | tasks(2, "PPT", "PP?F", name="slow"),
    ],
)
def test_those_that_cannot_change_the_result_are_only_a_note(cells):
    found = report(cells)
    assert found.comparisons[0].driven_by is None and "may drive" not in " ".join(found.warnings)
    assert found.recommendation.intent != "collect_more_data" and "ended as timeout" in " ".join(found.notes)


@pytest.mark.parametrize("marks", [("PTT", "PTT"), ("TTT", "TTT")])
def test_a_tie_that_time_outs_made_is_no_reason_against_memory(marks):
    found = report(tasks(30, *marks))
    assert found.recommendation.intent == "collect_more_data"
    assert "remove the cause of the time-outs" in found.recommendation.explanation
    assert "too hard" not in " ".join(found.summary)
    assert "No meaningful difference, but time-outs may drive" in memkit.render_report(found, "html")


def test_a_further_condition_and_a_single_task_say_so_too():
    found = report(tasks(8, "PPF", "PPP", "TTT"))
    assert [bool(one.driven_by) for one in found.comparisons] == [False, True]
    assert "24 of 24 runs timed out under stale-memory" in " ".join(found.summary)
    assert found.findings[1].reason.endswith("failures by time-out or error: 3 (baseline: 0)")
