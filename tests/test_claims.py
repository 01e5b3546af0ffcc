"""Comparisons, findings and the gate. The runs are made up, to test the kit."""

import json
import sqlite3
from pathlib import Path

import pytest

import memkit
from memkit.analysis.power import tasks_needed
from tests.lab import ALL_CONDITIONS, RECALL, SOLVE, cli, imported, tasks, write

CLEAN = {"support_health": "ok", "decision_stable": True}
DENIED = ["deny_deployment_recommendation", "deny_automatic_rollout"]


def report(cells, **columns):
    return memkit.build_report(imported(cells, **columns))


@pytest.mark.parametrize(
    ("cells", "verdict", "stable", "intent"),
    [
        (tasks(8, "FFF", "PPP"), "helps", True, "deploy"),
        (tasks(6, "FFF", "PPP"), "helps", False, "deploy"),
        (tasks(5, "FFF", "PPP"), "inconclusive", True, "collect_more_data"),
        (tasks(8, "PPP", "FFP"), "harms", True, "do_not_deploy"),
        (tasks(8, "PPF", "PPF"), "inconclusive", True, "collect_more_data"),
        (tasks(30, "PPF", "PPF"), "no-meaningful-difference", True, "do_not_deploy"),
        (tasks(8, "FFP", "PPF???"), "helps", False, "deploy"),
        (tasks(8, "FF", "??"), "withheld", False, "collect_more_data"),
    ],
)
def test_the_verdict_its_stability_and_the_intent(cells, verdict, stable, intent):
    found = report(cells)
    assert (found.comparisons[0].verdict, found.decision_stable, found.recommendation.intent) == (
        verdict,
        stable,
        intent,
    )
    assert (
        (found.support_health == "high_risk")
        == (found.comparisons[0].difference is None)
        == (verdict == "withheld")
    )
    assert not found.assessment.allows_deployment and "supports deploying" not in " ".join(found.summary)


def test_tasks_weigh_alike_and_a_thin_one_is_named():
    cells = (
        tasks(1, "F" * 9, "P" * 9, name="big") | tasks(1, "PPP", "PPF") | tasks(1, "FFF", "PP?", name="thin")
    )
    (one,) = report(cells).comparisons
    assert (one.difference, one.left_out, one.p_similar_tasks) == (pytest.approx(1 / 3), ["thin0"], 1)
    assert (
        one.p_these_tasks < 0.01
        and "differ on 2 tasks, but a significant result (p < 0.05) needs at least six" in one.notes[0]
    )


def test_holm_applies_among_all_but_the_primary_comparison():
    cells = tasks(6, "FFF", "PPP", "PPP") | {(f"t{n}", "other"): "PPP" for n in range(6)}
    assert [(one.p_similar_tasks, one.p_adjusted, one.verdict) for one in report(cells).comparisons] == [
        (1 / 32, 1 / 32, "helps"),
        *[(1 / 32, 1 / 16, "inconclusive")] * 2,
    ]


def test_the_holdout_tasks_drive_the_gate():
    cells = tasks(8, "FFF", "PPP") | tasks(3, "PPF", "PPF", name="h")
    found = report(cells, split=lambda row: "holdout" if row["task"][0] == "h" else "dev")
    assert [(one.split, one.verdict) for one in found.comparisons] == [
        ("holdout", "inconclusive"),
        ("dev", "helps"),
    ]
    assert found.recommendation.intent != "deploy" and not any(
        "no holdout" in text for text in found.warnings
    )


@pytest.mark.parametrize(
    ("cells", "words"),
    [
        (tasks(6, "FFF", "PFF"), "the size of the effect is not established"),
        (tasks(6, "PPP", "PPP", "FFF"), "harm under stale memory"),
        (tasks(3, "PPP", "PPP?"), "bias the comparison: 3 of 12 under with-memory, but 0 of 9"),
        (tasks(3, "PPP?", "PPP?"), "Many attempts are ungraded: 6 of 24"),
        (tasks(3, "PPP", "PPP"), "no holdout tasks"),
        (tasks(3, "PPP", "PPP"), "controls were not run"),
        ({("t", "memory"): "PPP", ("t", "none"): "FFF"}, "import with --baseline"),
    ],
)
def test_what_weakens_a_claim_is_a_warning(cells, words):
    assert words in " ".join(report(cells).warnings)


def test_a_baseline_is_never_guessed():
    assert report({("t", "memory"): "PPP", ("t", "none"): "FFF"}).comparisons == []
    cli("import", "rows.json", "--out", "study", "--baseline", "none", "--primary", "memory")
    assert memkit.build_report("study").comparisons[0].difference == 1


def test_a_quick_failure_is_no_saving():
    found = report(tasks(4, "PPP", "PFF"), elapsed_s=lambda row: 10 if row["passed"] else 1)
    ratios = [(one.runs, one.ratio, one.interval) for one in found.comparisons[0].ratios]
    assert ratios == [("graded", pytest.approx(0.1), None), ("passing", 1, None)]
    assert {one.finding for one in found.findings} == {"cannot-tell"}


@pytest.mark.parametrize(
    ("marks", "columns", "finding"),
    [
        (("FFF", "PPP"), {}, "prevented-rediscovery"),
        (("FFF", "PPP"), {"retrieved": False}, "cannot-tell"),
        (("FFF", "PPF"), {}, "cannot-tell"),
        (
            ("PPPP", "PPPP"),
            {"tokens": lambda row: 500 if row["condition"] == "with-memory" else 900},
            "prevented-rediscovery",
        ),
        (
            ("PPPP", "PPPP"),
            {"tokens": lambda row: 890 if row["condition"] == "with-memory" else 900},
            "cannot-tell",
        ),
        (("PPP", "FFF"), {}, "cannot-tell"),
        (("PPP", "FFF"), {"shortcut_trace": lambda row: not row["passed"]}, "introduced-shortcut"),
        (("FFF", "FFF"), {"shortcut_trace": True}, "cannot-tell"),
        (("P" * 25, "P" * 25), {}, "no-meaningful-difference"),
    ],
)
def test_each_task_gets_its_finding_by_the_stated_rule(marks, columns, finding):
    (one,) = report(tasks(1, *marks), **columns).findings
    assert (one.finding, one.baseline_always_passes) == (finding, "F" not in marks[0])


def test_several_studies_stand_side_by_side():
    imported(tasks(1, "FFF", "PPP"), "one", model="small")
    imported(tasks(1, "PPF", "PPP"), "two", model="large")
    assert ["t0", "no-memory", "0/3", "2/3"] in [
        line.split() for line in cli("report", "one", "two").stdout.split("\n")
    ]
    studies = json.loads(cli("report", "one", "two", "--format", "json").stdout)["studies"]
    assert [study["tasks"][0]["graded"] for study in studies] == [3, 3]
    assert cli("report", "one", "two", "--format", "csv").stdout.count("\n") == 5


@pytest.mark.parametrize("format", ["table", "markdown", "csv", "json", "html"])
@pytest.mark.parametrize("runs", [0, 1])
def test_a_study_of_no_or_one_run_invents_no_figure(lab, runs, format):
    lab.run(SOLVE, conditions=ALL_CONDITIONS[:2])
    with sqlite3.connect(lab.out / "runs.db") as database:
        database.execute("delete from runs where sequence > ?", [runs])
    found = memkit.build_report(lab.out)
    assert (found.support_health, found.comparisons[0].interval) == ("high_risk", None)
    assert ("no runs", "no graded run")[runs] in found.summary[-1]
    text = memkit.render_report(found, format)
    assert "nan" not in text.split() and ("No claim" in text or format == "csv")


@pytest.mark.parametrize(
    ("artifact", "reasons"),
    [
        (CLEAN, []),
        (CLEAN | {"warnings": [], "recommendation": {"intent": "deploy"}}, []),
        ({}, ["support_health=high_risk", "decision is not stable"]),
        (CLEAN | {"support_health": "caution"}, ["support_health=caution"]),
        (CLEAN | {"support_health": ["ok"]}, ["support_health=high_risk"]),
        (CLEAN | {"decision_stable": "true"}, ["decision is not stable"]),
        (CLEAN | {"decision_stable": 1}, ["decision is not stable"]),
        (
            CLEAN | {"warnings": ["a", "b"], "recommendation": {"intent": "hold"}},
            ["2 warning(s): a, b", "artifact recommends 'hold'"],
        ),
        (
            CLEAN | {"warnings": "a", "recommendation": "hold"},
            ["1 warning(s): a", "artifact recommends 'hold'"],
        ),
    ],
)
def test_the_gate_reads_any_producers_json(artifact, reasons):
    Path("report.json").write_text(json.dumps(artifact | {"limitations": ["Small."]}), encoding="utf-8-sig")
    result = cli("assess", "report.json", "--format", "json")
    decision, risky = json.loads(result.stdout), "support_health=high_risk" in reasons
    assert (decision["reasons"], decision["allows_deployment"], result.exit_code) == (
        reasons,
        not reasons,
        bool(reasons),
    )
    assert decision["denied_actions"] == DENIED * bool(reasons)
    more = ["allow_manual_review_recommendation"] * bool(reasons) + ["require_human_review"] * risky
    assert (
        decision["allowed_actions"] == ["allow_summary", *more]
        and "Small." in cli("assess", "report.json").stdout
    )


@pytest.mark.parametrize("content", ["[]", "null", "", "{", '{"warnings": ["a"], "warnings": []}'])
def test_what_is_no_json_object_is_refused(content):
    Path("report.json").write_text(content)
    result = cli("assess", "report.json")
    assert (result.exit_code, result.stdout) == (1, "") and "report.json" in result.stderr


def test_each_decision_on_a_study_is_stored_and_a_denied_one_is_downgraded():
    imported(tasks(8, "FFF", "PPP"))
    decisions = [memkit.assess("study") for _ in range(2)]
    assert decisions[0] == memkit.assess(json.loads(cli("report", "study", "--format", "json").stdout))
    stored = sqlite3.connect("study/runs.db").execute("select intent, reasons from decisions").fetchall()
    assert [(intent, json.loads(reasons)) for intent, reasons in stored] == [
        ("manual_review", decisions[0].reasons)
    ] * 2


def test_a_sound_study_can_pass_the_gate_until_its_fixture_changes(lab, bubblewrap, monkeypatch):
    lab.edit("fixture.toml", "[task]", 'split = "holdout"\n[task]')
    for number in range(6):
        write(lab.add_fixture(f"more{number}"), {"fixture.toml": (lab.fixture / "fixture.toml").read_text()})
    script = f"{RECALL} | grep -q latch && {SOLVE}; echo Nothing to keep."
    lab.run(script, conditions=ALL_CONDITIONS[:2], repetitions=3)
    assert [text[:25] for text in memkit.build_report(lab.out).warnings] == ["The controls were not run"]
    # A script cannot pass the controls, which have tests of their own.
    monkeypatch.setattr("memkit.analysis.warnings.about_the_controls", lambda *_: [])
    assert (
        cli("assess", lab.out).exit_code == 0
        and "supports deploying" in memkit.build_report(lab.out).summary[-1]
    )
    assert memkit.build_report(lab.out).answer[-2] == "You may recommend with-memory."
    lab.edit("task/prompt.md", "Mend", "Repair")
    assert (
        "out of date. Since the runs, the fixture widget differs in task/prompt.md"
        in memkit.assess(lab.out).reasons[0]
    )


@pytest.mark.parametrize(
    ("change", "words"), [({"timeout": 5}, "'timeout' differs"), ({"repetitions": 9}, None)]
)
def test_a_changed_protocol_supersedes_the_runs(lab, change, words):
    lab.run()
    lab.protocol(**change)
    superseded = [text for text in memkit.build_report(lab.out).warnings if "out of date" in text]
    assert [words in text for text in superseded] == [True] * bool(words)


def test_scripted_agents_and_contamination_are_high_risk(lab):
    write(lab.fixture, {"project/NOTES.md": "Release the widget latch before turning the crank."})
    lab.run(agent={"kind": "scripted", "script": "solver"}, conditions=ALL_CONDITIONS[1::-1], repetitions=3)
    found = memkit.build_report(lab.out)
    assert found.high_risks[0] == "the agent is scripted" and "3 runs invalid" in found.high_risks[-1]


def test_plan_gives_the_order_that_is_run_and_forecasts_from_a_pilot(lab):
    lab.add_fixture("second")
    runs = lab.run(conditions=ALL_CONDITIONS, repetitions=2)
    pilot = imported(
        {("widget", name): "PF" for name in ALL_CONDITIONS}, cost_usd=lambda row: 1 + row["passed"]
    )
    plan = memkit.plan_study(lab.path, pilot=pilot, effects=[0.3])
    assert [(slot.task, slot.condition) for slot in plan.order] == [(run.task, run.condition) for run in runs]
    assert (plan.sessions, plan.smallest_effect, plan.elapsed_s) == (12, None, None)
    assert (plan.cost_usd.expected, plan.cost_usd.low, plan.cost_usd.high) == (18, 12, 24)
    printed = " ".join(cli("plan", lab.path, "--pilot", "study").stdout.split())
    assert "too small to detect any effect" in printed and "$18.00" in printed and "lacks 1 task" in printed


@pytest.mark.parametrize(
    ("cells", "words"),
    [
        (tasks(8, "FFF", "PPP", name="h") | tasks(9, "PPP", "FFF"), "On 9 dev tasks, with-memory did harm"),
        (tasks(7, "FFF", "PPP") | tasks(6, "PPP", "FF?", name="u"), "Another 6 dev tasks had too few"),
        (tasks(7, "FFF", "PPP") | tasks(9, "PPP", "FF?", name="u"), "most tasks have fewer than three"),
        (tasks(30, "FFF", "FFF"), "Every run failed"),
    ],
)
def test_the_summary_holds_what_speaks_against_its_verdict(cells, words):
    found = report(cells, split=lambda row: "holdout" if row["task"][0] == "h" else "dev")
    assert words in " ".join(found.summary) and found.recommendation.intent != "do_not_deploy"


def test_beating_stale_memory_is_no_reason_to_deploy():
    imported(tasks(8, "PPP", "PPP", "FFF"))
    found = memkit.build_report(memkit.import_runs("rows.json", "study", baseline="stale-memory").study)
    assert (found.deciding_comparison.verdict, found.recommendation.intent) == ("helps", "collect_more_data")
    assert {one.finding for one in found.findings} == {"cannot-tell"}


def test_a_count_that_was_cut_off_is_no_saving():
    cut_off = {
        "tokens": lambda row: 1000 if row["passed"] else 10,
        "usage_partial": lambda row: not row["passed"],
    }
    assert report(tasks(3, "PPP", "FFF"), **cut_off).comparisons[0].ratios == []


def test_moving_a_study_does_not_lift_what_a_decision_saw(lab):
    lab.run()
    lab.protocol(timeout=5)
    memkit.assess(lab.out)
    assert "out of date" in memkit.build_report(lab.out.rename("moved")).warnings[0]


@pytest.mark.parametrize("marks", ["PP", "PPP"])
def test_the_summary_says_when_the_tasks_are_too_easy(marks):
    found = report(tasks(6, marks, marks, marks))
    assert found.summary[1] == (
        "Every run passed, even without memory. These tasks are too easy for this agent to show a gain in "
        "pass rate."
    )
    assert "add harder tasks" in found.assessment.explanations[-1]


def test_too_easy_is_said_of_graded_runs_only():
    assert report(tasks(2, "PPP", "PPP?")).summary[1].startswith("Every graded run passed, even without")


@pytest.mark.parametrize(
    "cells", [tasks(2, "PPP", "PPF"), tasks(2, "???", "PPP"), {("t", "with-memory"): "PPP"}]
)
def test_tasks_are_not_too_easy_if_a_run_failed_or_the_baseline_has_none(cells):
    assert "too easy" not in " ".join(report(cells).summary)


def test_an_inconclusive_study_says_how_many_more_tasks_to_run():
    found = report(tasks(8, "PPF", "PPF"))
    advice = f"Not enough evidence yet: run about {tasks_needed(found.margin, 3) - 8} more dev tasks"
    assert found.assessment.reasons[-1] == "artifact recommends 'collect_more_data'"
    assert found.assessment.explanations[-1].startswith(advice)
    texts = [memkit.render_report(found, format) for format in ("table", "markdown", "html")]
    for text in [*texts, cli("assess", "study").stdout]:
        assert advice in text and "artifact recommends" not in text


@pytest.mark.parametrize(
    ("artifact", "words"),
    [
        (CLEAN, []),
        ({}, ["'support_health' is missing", "stable verdict"]),
        (CLEAN | {"support_health": "caution"}, ["as 'caution'"]),
        (CLEAN | {"support_health": "high_risk", "high_risks": ["too small"]}, ["too small"]),
        (CLEAN | {"warnings": ["a", "b"], "recommendation": "hold"}, ["2 warnings", "'hold' instead"]),
        (CLEAN | {"recommendation": {"intent": "collect_more_data"}}, ["Not enough evidence yet"]),
    ],
)
def test_each_reason_has_an_explanation(artifact, words):
    decision = memkit.assess(artifact)
    for _, explanation, expected in zip(decision.reasons, decision.explanations, words, strict=True):
        assert expected in explanation
    assert all(
        f"- {warning}\n" in memkit.render_assessment(decision) for warning in artifact.get("warnings", [])
    )
