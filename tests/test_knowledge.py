"""The report shows told, findable and unrelated tasks apart, and credits nothing to a useless lesson."""

import json

import pytest

import memkit
from memkit.analysis.intervals import over_tasks, rate_over_tasks
from memkit.analysis.knowledge import TOLD
from memkit.storage.database import open_runs
from memkit.storage.manifest import FrozenTask, Manifest, imports_only
from memkit.storage.study_folder import DATABASE, write_manifest
from tests.lab import imported, tasks

CONDITIONS = ["no-memory", "with-memory"]


def report_of(cells, **columns):
    """Stores the cells as observed runs. A task's name is its kind and a number."""
    study = imported(cells, **columns)
    runs = [run.model_copy(update={"source": "run", "record_ids": ["one"]}) for run in study.runs()]
    with open_runs(study.path / DATABASE) as table:
        table.save(*runs)
    kinds = {task: task.rstrip("0123456789") for task, _ in cells}
    frozen = {
        task: FrozenTask(
            title="", split="dev", conditions=CONDITIONS, files={}, knowledge=None if kind == "t" else kind
        )
        for task, kind in kinds.items()
    }
    own = {"tasks": frozen, "conditions": CONDITIONS, "repetitions": 4, "protocol_path": "gone.toml"}
    write_manifest(study.path, imports_only("kinds").model_copy(update=own))
    return memkit.build_report(study.path)


def test_each_kind_has_its_own_counts_and_intervals():
    report = report_of(
        tasks(6, "FFFF", "PPPF", name="told")
        | tasks(2, "PPFF", "PPPP", name="findable")
        | {("findable2", "no-memory"): "FFFF", ("findable2", "with-memory"): "F???"}
        | tasks(2, "PPPP", "PPPF", name="unrelated")
        | tasks(1, "PPPP", "PPPP")
    )
    found = {one.knowledge: one for one in report.by_knowledge if one.condition == "with-memory"}
    assert {kind: (one.passed, one.graded, one.compared, one.difference) for kind, one in found.items()} == {
        "told": (18, 24, 6, 0.75),
        "findable": (8, 9, 2, 0.5),
        "unrelated": (6, 8, 2, -0.25),
        None: (4, 4, 1, 0),
    }
    assert found["findable"].pass_rate == pytest.approx(2 / 3) and found["findable"].ungraded == 3
    assert found["told"].interval == over_tasks([0.75] * 6)
    for format in ("table", "markdown", "html"):
        text = " ".join(memkit.render_report(report, format).split())
        assert TOLD in text and "18/24" in text and "+75 points on 6 told tasks" in text
        assert "for each kind of knowledge" in text
    assert len(json.loads(memkit.render_report(report, "json"))["by_knowledge"]) == 8
    assert TOLD in report.assessment.caveats


def test_the_interval_of_a_mean_pass_rate():
    # With the pseudo-tasks 0 and 1: the mean is 0.5, the standard error 0.12910, and t(5) is 2.5706.
    assert rate_over_tasks([0.5] * 4) == pytest.approx((0.1681, 0.8319), abs=1e-4)


@pytest.mark.parametrize(("retrieved", "warns"), [("told", False), ("unrelated", True)])
def test_only_a_useful_record_has_to_be_retrieved(retrieved, warns):
    cells = tasks(1, "FFFF", "PPPP", name="told") | tasks(3, "PPPP", "PPPP", name="unrelated")
    report = report_of(cells, retrieved=lambda row: row["task"].startswith(retrieved))
    assert any("Only 0 of 4 runs" in one for one in report.warnings) == warns
    assert any("retrieved the record" in one for one in report.warnings) == warns


def test_a_useless_lesson_gets_no_credit():
    report = report_of(tasks(8, "FFFF", "PPPP", name="unrelated") | tasks(1, "FFFF", "PPPP", name="told"))
    findings = {one.task[:-1]: one.finding for one in report.findings}
    assert findings == {"unrelated": "cannot-tell", "told": "prevented-rediscovery"}
    assert report.comparisons[0].verdict == "helps" and report.recommendation.intent != "deploy"
    assert any("also raised the pass rate on 8 unrelated tasks" in one for one in report.warnings)


def test_a_study_without_kinds_says_nothing_of_them():
    report = report_of(tasks(2, "FFFF", "PPPP"))
    assert not {"by_knowledge", "screened", "screening"} & report.model_dump().keys()
    assert not any("knowledge" in memkit.render_report(report, one) for one in ("table", "html", "csv"))


def test_the_kind_and_the_series_are_frozen_and_leave_the_fingerprint_alone(lab):
    lab.edit("fixture.toml", "[task]", 'knowledge = "Told"\nseries = "shop"\n[task]')
    (run,) = lab.run(sandbox="none")
    stored = json.loads((lab.out / "study.json").read_text())
    assert [stored["tasks"]["widget"].pop(key) for key in ("knowledge", "series")] == ["told", "shop"]
    assert Manifest.model_validate(stored).fingerprint == run.protocol_fingerprint
    lab.edit("fixture.toml", '"Told"', '"unrelated"')
    assert memkit.build_report(lab.out).knowledge == {"widget": "told"}
