"""A condition's part in the analysis follows from what it holds, whatever it is called."""

import dataclasses

import pytest

import memkit
from memkit.analysis.claim_warnings import about_the_claim
from memkit.analysis.comparisons import compare
from memkit.analysis.findings import findings_of
from memkit.analysis.holdings import Holding, holding_of
from memkit.analysis.support import recommend
from tests.lab import SOLVE, imported, tasks, write

RECORDS = {"widget": {"latch": "lesson", "gearbox": "stale"}, "other": {"hinge": "lesson"}}
NOTHING, LESSON, STALE, PLACEBO = (
    Holding(),
    Holding(lesson=True),
    Holding(stale=True),
    Holding(unrelated=True),
)


@pytest.mark.parametrize(
    ("records", "holding", "useful"),
    [
        ([], NOTHING, False),
        (["placebo"], PLACEBO, False),
        (["other-lessons"], PLACEBO, False),
        (["hinge"], PLACEBO, False),
        (["gearbox"], STALE, False),
        (["stale", "corpora"], Holding(stale=True, notes=True), False),
        (["latch"], LESSON, True),
        (["lesson", "placebo"], Holding(lesson=True, unrelated=True), True),
        (["notes/"], Holding(notes=True), True),
    ],
)
def test_what_a_condition_holds(records, holding, useful):
    found = holding_of(records, "widget", RECORDS)
    assert (found, found.useful) == (holding, useful)


def group_holding(cells, *held):
    (group,) = memkit.build_report(imported(cells)).groups
    by_name = dict(zip(group.conditions, held, strict=True))
    return dataclasses.replace(group, holdings={cell: by_name[cell[1]] for cell in group.holdings})


@pytest.mark.parametrize(
    ("baseline", "primary", "credited"),
    [
        (NOTHING, LESSON, True),
        (PLACEBO, LESSON, True),
        (NOTHING, PLACEBO, False),
        (NOTHING, NOTHING, False),
        (NOTHING, STALE, False),
        (STALE, LESSON, False),
    ],
)
def test_only_a_useful_record_is_credited_with_a_gain(baseline, primary, credited):
    group = group_holding(tasks(6, "FFF", "PPP"), baseline, primary)
    (one,) = compare(group, 0.15)
    assert (one.verdict, recommend(one, [group], 0.15, []).intent == "deploy") == ("helps", credited)
    assert (findings_of(group, 0.15)[0].finding == "prevented-rediscovery") == credited


@pytest.mark.parametrize(
    ("third", "marks", "words"),
    [
        (STALE, "FFF", "harm under stale memory: third"),
        (PLACEBO, "PPP", "An unrelated record did about as well"),
        (PLACEBO, "FFF", None),
        (LESSON, "PPP", None),
    ],
)
def test_a_further_condition_gives_a_warning_by_what_it_holds(third, marks, words):
    cells = tasks(8, "PFF", "PPP") | {(f"t{n}", "third"): marks for n in range(8)}
    group = group_holding(cells, NOTHING, LESSON, third)
    comparisons = compare(group, 0.15)
    warnings = [
        text for text in about_the_claim(comparisons[0], comparisons, [], [group], 0.15) if "third" in text
    ]
    assert [words in text for text in warnings] == ([True] if words else [])


def test_a_study_knows_what_its_own_conditions_hold(lab):
    write(lab.root, {"hints.md": "Mind the latch."})
    tables = {
        "bare": {},
        "filler": {"records": ["placebo"]},
        "old": {"records": ["gearbox"]},
        "new": {"records": ["latch"]},
        "hints": {"preamble": "hints.md"},
    }
    lab.run(SOLVE, conditions=list(tables), condition=tables)
    found = memkit.build_report(lab.out)
    assert list(found.groups[0].holdings.values()) == [NOTHING, PLACEBO, STALE, LESSON, Holding(notes=True)]
    assert "Every run passed, even without memory" in found.summary[1]
    assert "compare a condition that has a useful record" in found.recommendation.explanation
