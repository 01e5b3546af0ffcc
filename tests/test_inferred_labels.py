"""Applicability that memkit inferred is never shown as if it had been observed. The runs are made up."""

import csv
from pathlib import Path

import pytest

import memkit
from memkit.analysis.reviews import summarise_labels
from memkit.storage.journal import Label
from tests.lab import cli

SHEET = """\
task,condition,passed,retrieved,applicability,applicability_source,looked_first,looked_first_source
t,with-memory,pass,yes,checked,{source},{{"lesson": true}},{source}
t,with-memory,pass,yes,unchecked,observed,{{"lesson": false}},observed
t,with-memory,pass,yes,,{source},{{"lesson": null}},{source}
t,no-memory,fail,,,{source},{{"lesson": false}},{source}
"""


def load(text):
    Path("runs.csv").write_text(text)
    return memkit.import_runs("runs.csv", "study").study


@pytest.mark.parametrize("format", ["table", "markdown", "html"])
def test_the_report_counts_the_inferred_runs_behind_each_figure(format):
    report = memkit.build_report(load(SHEET.format(source="Inferred")))
    text = memkit.render_report(report, format).replace("\\", "")
    assert "1 checked, 1 unchecked, 1 unknown [1 inferred]" in text
    assert "1/2, 1 unknown [1 inferred] (0/1 [1 inferred])" in text
    assert "can mislead" in " ".join(text.split())


def test_the_csv_report_the_list_and_a_single_run_say_so_too():
    study = load(SHEET.format(source="inferred"))
    _, row = csv.DictReader(memkit.render_report(memkit.build_report(study), "csv").splitlines())
    assert [value for key, value in row.items() if key.endswith("_inferred")] == ["1", "1", "1"]
    assert cli("runs", "study").stdout.count("(inferred)") == 1
    shown = ["checked (inferred)" in cli("show", "study", run.run_id).stdout for run in study.runs()]
    assert shown == [True, False, False, False]


@pytest.mark.parametrize("source", ["observed", ""])
def test_nothing_else_is_called_inferred(source):
    study = load(SHEET.format(source=source))
    text = memkit.render_report(memkit.build_report(study), "table") + memkit.render_runs(study)
    assert "1 checked" in text and "inferred" not in text.lower()


@pytest.mark.parametrize("format", ["csv", "json"])
def test_the_source_survives_export_and_import(format):
    runs = load(SHEET.format(source="inferred")).runs()
    Path("exported").write_text(memkit.render_runs("study", format))
    assert memkit.import_runs("exported", "copy").study.runs() == runs
    assert [run.applicability_source for run in runs] == ["inferred", "observed", "inferred", "inferred"]


def test_an_export_from_before_memkit_observed_counts_as_inferred():
    study = load(
        "task,condition,passed,applicability,memkit_version\nt,c,1,checked,0.1.0\nt,c,0,misapplied,0.1.0\n"
    )
    (cell,) = memkit.build_report(study).tasks
    assert cell.applicability_inferred == 1 and "misapplied (" not in memkit.render_runs(study)


def test_agreement_with_memkit_counts_what_it_inferred():
    study = load(SHEET.format(source="inferred"))
    answer = {"reviewer_kind": "person", "question": "applicability", "answer": "unchecked", "blind": True}
    labels = [Label(run_id=run.run_id, reviewer=name, **answer) for run in study.runs() for name in "ab"]
    reviewed = summarise_labels(labels, study.runs())
    assert [(one.agreed, one.n, one.inferred) for one in reviewed.agreement] == [
        (4, 4, 0),
        (1, 2, 1),
        (1, 2, 1),
    ]
    report = memkit.build_report(study).model_copy(update={"reviewed": reviewed})
    assert "a and memkit's observation [1 inferred]" in memkit.render_report(report, "table")
