"""A blank is never zero, and never changes in silence who is compared. The runs are made up."""

import json
import sqlite3
from pathlib import Path

import pytest

import memkit
from memkit.analysis.forecast import forecast
from memkit.models.plan import Slot
from memkit.report.scatter import scatter_of
from memkit.study.budget import Budget
from tests.lab import cli, imported, tasks

EVEN = tasks(10, "PPPFFF", "PPPFFF")


def failed_with_memory(row):
    return row["condition"] == "with-memory" and not row["passed"]


def blank_if(blank, value):
    return lambda row: None if blank(row) else value


def report(cells, **columns):
    return memkit.build_report(imported(cells, **columns))


def load(text):
    Path("runs.csv").write_text(text)
    return cli("import", "runs.csv", "--out", "study")


@pytest.mark.parametrize("blank", ["", "n/a", "None", "unknown"])
@pytest.mark.parametrize("column", ["agent", "model", "protocol_fingerprint"])
def test_a_run_without_a_name_stays_in_the_only_group_that_fits(column, blank):
    found = report(EVEN, **{column: lambda row: blank if failed_with_memory(row) else "one"})
    (one,) = found.comparisons
    assert one.difference == 0 and {(cell.passed, cell.graded) for cell in found.tasks} == {(3, 6)}
    assert f"The {column} is missing for 30 imported runs" in " ".join(found.warnings)


def test_a_blank_that_fits_two_models_is_refused_unless_the_agent_tells():
    sheet = "task,condition,passed,agent,model\nt,c,1,a,small\nt,c,1,b,large\n"
    assert "row 4, column 'model'" in load(sheet.replace(",b,", ",a,") + "t,c,0,a,\n").stderr
    assert load(sheet + "t,c,0,b,\n").exit_code == 0
    cells = memkit.build_report("study").tasks
    assert [(cell.group, cell.graded) for cell in cells] == [
        ("imported, a, small", 1),
        ("imported, b, large", 2),
    ]


def test_runs_that_may_belong_to_the_deciding_group_allow_no_claim_until_they_are_named():
    imported(tasks(8, "FFF", "PPP"), model="small")
    imported(tasks(1, "FFF", "PPP"), model="large")
    load("task,condition,passed,repetition\nt0,with-memory,fail,4\n")
    found = memkit.build_report("study")
    assert "may lack 1 graded run" in found.high_risks[0] and "No claim" in found.summary[-1]
    assert "1 updated" in load("task,condition,passed,repetition,model\nt0,with-memory,fail,4,small\n").stdout
    found = memkit.build_report("study")
    assert found.high_risks == [] and found.tasks[1].graded == 4


def test_rows_that_were_numbered_apart_are_pooled_and_recognised():
    """The release began again at repetition 1 for the rows without a model."""
    sheet = "task,condition,passed,model\nt,c,1,m\nt,c,0,\nt,c,1,m\nt,c,,\n"
    load(sheet)
    with sqlite3.connect("study/runs.db") as database:
        database.execute("update runs set repetition = (sequence + 1) / 2")
    found = memkit.build_report("study")
    assert [(cell.passed, cell.graded) for cell in found.tasks] == [(2, 3)]
    assert len(found.groups[0].lost("t", "c")) == 1
    assert "0 added, 4 already" in load(sheet).stdout


def test_a_blank_split_follows_its_task_or_is_pointed_out():
    found = report(
        tasks(2, "PPF", "PPF"), split=lambda row: "holdout" if row["task"] == "t0" and row["passed"] else None
    )
    assert {(cell.task, cell.split) for cell in found.tasks} == {("t0", "holdout"), ("t1", "dev")}
    assert "count as dev, not holdout: t1." in " ".join(found.warnings)


def test_a_blank_status_or_kind_is_not_taken_for_granted():
    assert (
        "row 4, column 'kind'"
        in load("task,condition,passed,kind\na,b,1,task\na,b,1,capture\na,b,1,\n").stderr
    )
    assert "'NA' stands for an unknown value" in load("task,condition,passed\nNA,b,1\n").stderr
    result = load("task,condition,passed,status,control\na,b,1,completed,\na,b,0,,\na,b,,,no-match\n")
    assert "a result but no status in 1 row (3)" in result.stderr
    assert [(cell.graded, cell.ungraded) for cell in memkit.build_report("study").tasks] == [(2, 0)]


def test_criteria_do_not_turn_a_blank_result_into_a_failure():
    criteria = [{"id": "a", "text": "", "holds": True, "evidence": ""}]
    with pytest.raises(memkit.MemkitError, match="column 'passed'"):
        imported({("t", "c"): "_"}, criteria=criteria)
    imported({("t", "c"): "PP"}, criteria=criteria)
    with sqlite3.connect("study/runs.db") as database:  # the release stored such a row
        database.execute("update runs set passed = null where sequence = 2")
    assert [(cell.passed, cell.graded) for cell in memkit.build_report("study").tasks] == [(1, 1)]


@pytest.mark.parametrize("measure", ["tokens", "cost_usd", "elapsed_s"])
def test_time_outs_without_a_figure_are_no_saving(measure):
    found = report(
        tasks(3, "PPPPFFF", "PPPPFFF"),
        status=lambda row: "timeout" if failed_with_memory(row) else "completed",
        **{measure: lambda row: None if failed_with_memory(row) else 10 if row["passed"] else 90},
    )
    (one,) = found.comparisons
    assert [(ratio.runs, ratio.ratio) for ratio in one.ratios] == [("passing", 1)]
    assert [(gap.measure, gap.missing, gap.baseline_missing, len(gap.left_out)) for gap in one.gaps] == [
        (measure, 9, 0, 3)
    ]
    assert "unknown or incomplete in 9 of 21 runs under with-memory" in " ".join(found.uncertainty)
    assert [measure in cell.incomparable for cell in found.tasks[:2]] == [False, True]


@pytest.mark.parametrize(("marks", "ratios"), [("PPPPF", [(0.5, 3)]), ("PPPFFF", [])])
def test_a_ratio_bears_a_few_blanks_of_completed_runs_and_counts_them(marks, ratios):
    def tokens(row):
        return None if failed_with_memory(row) else 50 if row["condition"] == "with-memory" else 100

    found = report(tasks(3, marks, marks), tokens=tokens)
    graded = [one for one in found.comparisons[0].ratios if one.runs == "graded"]
    assert [(one.ratio, one.missing) for one in graded] == ratios
    chart = scatter_of(found.tasks, found.conditions)
    assert (chart.unknown, chart.left_out) == ((3, 0) if ratios else (9, 3))
    assert f"(n={marks.count('P')}), {marks.count('F')} unknown" in memkit.render_report(found)


def test_a_blank_part_of_the_tokens_makes_the_total_unknown_unless_it_is_given():
    header = "task,condition,passed,input_tokens,cache_read_tokens,output_tokens,reasoning_tokens,tokens\n"
    load(header + "a,c,1,10,900,5,,\nb,c,1,10,,5,,\nc,c,1,10,,5,,815\nd,c,1,10,0,5,,\n")
    cells = memkit.build_report("study").tasks
    assert [cell.tokens and cell.tokens.median for cell in cells] == [915, None, 815, 15]
    blank = memkit.open_study("study").runs()[1]
    assert blank.input_tokens == 10 and "lacks the cache_read_tokens" in memkit.render_run(
        "study", blank.run_id
    )


def test_applicability_counts_without_retrieval_under_any_name():
    found = report(
        {("t", "no-memory"): "F", ("t", "wiki"): "PP"}, applicability=blank_if(failed_with_memory, "checked")
    )
    assert found.tasks[1].applicability.checked == 2
    assert "t wiki not available 2 checked" in " ".join(memkit.render_report(found).split())


def test_a_forecast_says_how_many_figures_the_pilot_lacks():
    pilot = imported(tasks(1, "PF", "PF"), cost_usd=blank_if(failed_with_memory, 2)).runs()
    slots = [Slot(task="t0", condition="with-memory", repetition=1, position=1)]
    found = forecast(slots, pilot, "cost_usd")
    assert (found.expected, found.pilot_runs, found.missing) == (2, 3, 1)


@pytest.mark.parametrize(
    ("second", "spent"),
    [
        ({"cost_usd": 1}, False),
        ({"cost_usd": 1, "usage_partial": True, "status": "timeout"}, True),
        ({"status": "interrupted", "modified": ["app.txt"]}, True),
        ({"status": "infra-error", "modified": []}, False),
    ],
)
def test_the_budget_counts_work_of_unknown_cost_as_the_most_expensive(second, spent):
    run = imported({("t", "c"): "P"}).runs()[0].model_copy(update={"source": "run"})
    budget = Budget(10)
    for keys in ({"cost_usd": 5}, second):
        budget.add(run.model_copy(update=keys))
    assert bool(budget.exhausted) == spent


@pytest.mark.parametrize("models", [("real", "alias"), ("alias", "real"), ("real", None)])
def test_an_exported_run_that_reported_no_model_stays_with_the_others(models):
    rows = [
        {"task": "t", "condition": "c", "passed": model == "real", "model": model, "memkit_version": "1"}
        | {"settings": {"model": "alias"}, "input_tokens": 5 if model == "real" else None}
        for model in models
    ]
    Path("rows.json").write_text(json.dumps(rows))
    found = memkit.build_report(memkit.import_runs("rows.json", "study").study)
    assert [(cell.passed, cell.graded) for cell in found.tasks] == [(1, 2)] and found.models == ["real"]


@pytest.mark.parametrize(("entered", "known", "noted"), [(["input_tokens"], 3, False), ([], 6, True)])
def test_an_export_does_not_hide_a_blank_count_of_tokens(entered, known, noted):
    found = report(
        tasks(1, "PPPFFF", "PPPFFF"),
        memkit_version="0.1.0",
        entered=entered,
        input_tokens=100,
        output_tokens=10,
        cache_read_tokens=blank_if(failed_with_memory, 1000),
    )
    assert [cell.tokens.n for cell in found.tasks] == [6, known]
    assert any("blank for 3 imported runs" in note for note in found.notes) == noted
