"""Several memory systems in one study: the ranking, head to head, and a decision for each."""

import json
import sqlite3
from pathlib import Path

import pytest

import memkit
from memkit.analysis.exact import holm
from tests.lab import cli, imported, tasks
from tests.systems_study import systems_study


@pytest.fixture
def report():
    return memkit.build_report(systems_study(stale=["gamma"]))


def test_every_system_is_ranked_and_named_although_the_primary_does_nothing(report):
    ranked = [one for one in report.ranking if one.candidate]
    assert [(one.condition, one.verdict, one.effort_verdict) for one in ranked[:3]] == [
        ("beta", "helps", "costs"),
        ("gamma", "helps", "saves"),
        ("delta", "helps", "no-meaningful-difference"),
    ]
    assert ranked[0].cost_ratio == pytest.approx(2, abs=0.05) and len(report.ranking) == 11
    assert ranked[0].pass_rate == pytest.approx(ranked[0].passed / 200)
    assert report.headline == (
        "beta, gamma and delta help; gamma-stale harms; alpha and epsilon are inconclusive; "
        "beta costs more; gamma saves tokens"
    )
    assert "beta raised the pass rate by 40 points (+27 to +49), at 1.98 times the cost." in report.answer
    assert report.recommendation.intent == "collect_more_data"


def test_head_to_head_is_corrected_for_its_pairs(report):
    pairs = {(one.first, one.second): one for one in report.pairwise}
    assert len(pairs) == 10
    assert [one.p_adjusted for one in pairs.values()] == holm([one.p for one in pairs.values()])
    assert (pairs["beta", "alpha"].verdict, pairs["beta", "gamma"].verdict) == ("helps", "inconclusive")
    assert pairs["beta", "gamma"].effort_verdict == "costs"
    assert "told apart: beta and gamma; gamma and delta; alpha and epsilon." in " ".join(
        memkit.render_report(report, full=False).split()
    )


def test_a_pair_that_differs_alone_may_not_after_the_correction():
    marks = {"no-memory": "FFF", "a": "PPP", "b": "PPF", "c": "PPF"}
    cells = {(f"t{n}", name): own for n in range(6) for name, own in marks.items()}
    first = memkit.build_report(imported(cells)).pairwise[0]
    assert (first.first, first.p, first.p_adjusted, first.verdict) == ("a", 1 / 32, 3 / 32, "inconclusive")


def test_a_system_that_gives_up_at_once_wins_nothing_on_effort():
    marks = {"no-memory": "PPP", "a": "PPP", "quitter": "FFF"}
    cells = {(f"t{n}", name): own for n in range(12) for name, own in marks.items()}
    tokens = {"no-memory": 1000, "a": 900, "quitter": 10}
    study = imported(cells, tokens=lambda row: tokens[row["condition"]], settings={"decide_on": "tokens"})
    (pair,) = memkit.build_report(study).pairwise
    assert (pair.first, pair.winner, pair.effort_verdict) == ("a", "a", "inconclusive")


def test_a_system_without_graded_runs_is_not_said_to_be_like_another():
    imported(tasks(8, "FFF", "???") | {(f"t{n}", "b"): "PPP" for n in range(8)})
    printed = cli("report", "study").stdout
    assert "with-memory has no graded dev runs" in printed and "told apart" not in printed


def test_the_headline_says_whose_result_errors_may_drive():
    report = memkit.build_report(
        imported(tasks(8, "FFF", "PPP") | {(f"t{n}", "b"): "PPP???????" for n in range(8)})
    )
    assert report.headline.endswith("may drive the pass rate of b")


def test_stale_harm_counts_against_its_own_system_alone(report):
    harmed = [one.condition for one in report.decisions if one.candidate and "stale" in str(one.warnings)]
    assert harmed == ["gamma"] and "stale" not in str(report.warnings)
    assert sum(text.startswith("For gamma: There are signs of harm") for text in report.all_warnings) == 1


def test_assess_speaks_of_every_system_and_exits_by_one(report):
    data = json.loads(memkit.render_report(report, "json"))
    for one in (data, *data["decisions"]):  # as if the runs had been observed, with their controls
        one["warnings"] = [text for text in one["warnings"] if "stale" in text]
    Path("report.json").write_text(json.dumps(data))
    codes = {
        name: cli("assess", "report.json", "--condition", name).exit_code
        for name in ("alpha", "beta", "gamma")
    }
    assert codes == {"alpha": 1, "beta": 0, "gamma": 1}
    default = cli("assess", "report.json")
    assert default.exit_code == 1 and "exit code are about alpha" in default.stdout
    assert "beta: allowed" in default.stdout and "gamma: denied" in default.stdout


def test_the_stored_decision_names_its_condition():
    imported(tasks(8, "FFF", "PPP", "FFF"))
    assert memkit.assess("study").intent == "manual_review"
    assert memkit.assess("study", condition="stale-memory").intent == "collect_more_data"
    stored = sqlite3.connect("study/runs.db").execute("select condition from decisions").fetchall()
    assert stored == [("with-memory",), ("stale-memory",)]


@pytest.mark.parametrize("name", ["no-memory", "nonsense"])
def test_a_condition_without_a_comparison_is_refused(name):
    imported(tasks(8, "FFF", "PPP"))
    result = cli("assess", "study", "--condition", name)
    assert (result.exit_code, result.stdout) == (1, "") and "Name one of with-memory" in result.stderr


def test_an_edited_warning_counts_also_if_the_primary_is_named():
    data = memkit.build_report(imported(tasks(8, "FFF", "PPP"))).model_dump(mode="json")
    data["decisions"][0]["warnings"] = []
    assert not memkit.assess(data, condition="with-memory").allows_deployment


def test_the_plan_says_what_can_be_told_apart(lab):
    for number in range(11):
        lab.add_fixture(f"widget{number}")
    own = {name: {"records": ["lesson"], "up_front": name == "b"} for name in ("b", "c")}
    conditions = ["no-memory", "with-memory", "stale-memory", *own]
    plan = memkit.plan_study(
        lab.protocol(conditions=conditions, condition=own, repetitions=5, decide_on="tokens")
    )
    assert (plan.head_to_head.conditions, plan.head_to_head.pairs) == (["with-memory", "b", "c"], 3)
    assert plan.head_to_head.smallest_effect > plan.smallest_effect
    assert 0.15 <= plan.effort.smallest_saving < 0.4 and 0 < plan.effort.no_worse < 1
    assert "corrects for 3 pairs" in memkit.render_plan(plan)
