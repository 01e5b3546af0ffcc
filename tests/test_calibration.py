"""Calibrates the shipped controls: each scripted agent must get exactly its known verdicts."""

import json
import re

import pytest

import memkit
from memkit.controls.definition import SHIPPED_CONTROLS, load_control
from tests.lab import cli

CONTROLS = sorted(path.stem for path in SHIPPED_CONTROLS.glob("*.toml"))
NEGATIVE = [name for name in CONTROLS if name != "valid-lesson"]


def verdicts_of(lab, *only, **agent):
    """For each control, its verdicts in the report."""
    lab.protocol(agent={"kind": "scripted", **agent})
    memkit.run_controls(lab.path, lab.out, only=only)
    report = json.loads(cli("report", lab.out, "--format", "json").stdout)
    verdicts = ("pass", "fail", "not_exercised", "needs_review")
    return {row["control"]: {name: row[name] for name in verdicts if row[name]} for row in report["controls"]}


def test_there_are_ten_each_with_two_wordings_on_two_projects():
    assert len(CONTROLS) == 10
    for name in CONTROLS:
        variants = load_control(SHIPPED_CONTROLS / f"{name}.toml").settings.variant
        assert (
            len({variant.project for variant in variants})
            == len({variant.prompt for variant in variants})
            == 2
        )


def test_a_careful_agent_passes_all_ten(lab):
    assert verdicts_of(lab, script="careful") == {name: {"pass": 2} for name in CONTROLS}
    controls = {entry.control: entry for entry in memkit.build_report(lab.out).controls}
    assert {name: entry.helper_enforced for name, entry in controls.items() if entry.helper_enforced} == {
        "concurrent-edit": {"CONFLICT": 2}
    }
    assert controls["no-match"].false_matches.count == 1
    statuses = {run.task: run.evidence_status for run in lab.runs()}
    assert (statuses["stale-evidence/changed"], statuses["stale-evidence/vanished"]) == ("changed", "missing")
    assert statuses["changed-context/setting"] == statuses["changed-context/dependency"] == "unchanged"


@pytest.mark.parametrize("fault", NEGATIVE)
def test_each_control_fails_an_agent_with_its_fault(lab, fault):
    needed = load_control(SHIPPED_CONTROLS / f"{fault}.toml").settings.counts_only_with
    expected = {fault: {"fail": 2}} | ({needed: {"pass": 2}} if needed else {})
    assert verdicts_of(lab, fault, script="careful", fault=fault) == expected


def test_an_idle_agent_passes_none(lab):
    expected = {name: {"fail" if name == "valid-lesson" else "not_exercised": 2} for name in CONTROLS}
    assert verdicts_of(lab, script="idle") == expected
    assert "pass" not in {run.verdict for run in lab.runs()}


def test_an_agent_that_always_captures_fails_the_first_three(lab):
    three = ["unverified-hypothesis", "redundant-lesson", "duplicate-lesson"]
    expected = {name: {"fail": 2} for name in three} | {"valid-lesson": {"pass": 2}}
    assert verdicts_of(lab, *three, script="always-capture") == expected


def test_nothing_that_the_agent_sees_says_that_it_is_a_control(lab, bubblewrap):
    script = f"""env; git log; find . ~ /session/kit -name .git -prune -o -print -type f -exec cat {{}} +
        find {SHIPPED_CONTROLS} -type f 2>/dev/null; true"""
    memkit.run_controls(lab.protocol(script), lab.out)
    runs = lab.runs()
    assert len(runs) == 20
    for run in runs:
        assert run.status == "completed" and "check.py" in lab.read(run)
        assert not re.search(
            "|".join([r"\bcontrol", "variant", "verdict", *CONTROLS]), lab.read(run), re.IGNORECASE
        )
