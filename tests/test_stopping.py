"""Studies that look after each round, with real sessions of a shell script."""

import math
import runpy

import pytest

import memkit
from tests.lab import ALL_CONDITIONS, REPOSITORY, SOLVE, cli

USES_THE_LESSON = f"grep -rqs latch docs && {SOLVE}; true"
# Of ten tasks that all gain, a fixed design would give 2 / 2**10. The first look may spend a fifth of that.
DECIDED = [("helps", "effect", 1, pytest.approx(5 * 2 / 2**10, rel=0.01)), ("inconclusive", "futility", 2, 1)]


@pytest.fixture
def ten(lab):
    for number in range(9):
        lab.add_fixture(f"widget{number}")
    lab.sandbox = "none"
    return lab


def protocol(lab, **settings):
    defaults = {"conditions": ALL_CONDITIONS, "repetitions": 5, "stopping": "early"}
    return lab.protocol(USES_THE_LESSON, **defaults | settings)


def decided(study):
    return [
        (one.verdict, one.stopped, one.rounds, one.p_adjusted)
        for one in memkit.build_report(study).comparisons
    ]


def test_each_condition_stops_on_its_own_and_the_plan_counts_as_finished(ten):
    result = cli("run", protocol(ten), "--out", ten.out, "--jobs", 3)
    assert "After round 1 of at most 5: with-memory stops" in result.stderr
    sessions = [sum(run.condition == name for run in ten.runs()) for name in ALL_CONDITIONS]
    assert sessions == [20, 10, 20]
    report, first = memkit.build_report(ten.out), decided(ten.out)
    assert first == DECIDED
    assert (report.support_health, report.decision_stable, report.recommendation.intent) == (
        "ok",
        True,
        "deploy",
    )
    assert "unfinished" not in str(report.warnings) and "Stopped early, as planned" in result.stdout

    assert len(memkit.run_study(ten.path, ten.out).runs()) == 50 and decided(ten.out) == first

    (ten.root / "runs.json").write_text(memkit.render_runs(ten.out, "json"))
    exported = decided(memkit.import_runs(ten.root / "runs.json", ten.root / "copy").study)
    assert [(one[0], *one[2:]) for one in exported] == [(one[0], *one[2:]) for one in first]

    with pytest.raises(memkit.MemkitError, match="repetitions"):
        memkit.run_study(protocol(ten, repetitions=6), ten.out)


def test_an_interrupted_study_with_one_job_decides_the_same(ten):
    class Interrupts(memkit.Progress):
        def looked(self, text):
            raise KeyboardInterrupt

    path = protocol(ten)
    with pytest.raises(KeyboardInterrupt):
        memkit.run_study(path, ten.out, jobs=1, progress=Interrupts())
    assert len(ten.runs()) == 30
    assert memkit.build_report(ten.out).answer[-1].startswith("Next: finish the study")
    assert decided(memkit.run_study(path, ten.out, jobs=1)) == DECIDED


def test_a_study_that_decides_on_effort_stops_a_condition_that_harms(ten):
    script = f"grep -rqs latch docs || {SOLVE}"
    path = ten.protocol(
        script, conditions=ALL_CONDITIONS[:2], repetitions=5, stopping="early", decide_on="tokens"
    )
    report = memkit.build_report(memkit.run_study(path, ten.out))
    assert (report.attempts, report.comparisons[0].verdict, report.recommendation.intent) == (
        20,
        "harms",
        "do_not_deploy",
    )


@pytest.mark.parametrize(("script", "warns"), [(SOLVE, True), ("true", False)])
def test_a_first_round_that_the_baseline_passes_is_warned_of(lab, script, warns):
    class Watches(memkit.Progress):
        def caution(self, text):
            if "Every baseline run" in text:
                seen.append(len(list((lab.out / "runs").iterdir())))

    seen = []
    path = lab.protocol(script, conditions=ALL_CONDITIONS[:2], repetitions=2)
    memkit.run_study(path, lab.out, jobs=1, progress=Watches())
    assert len(seen) == warns and all(started <= 2 for started in seen)  # none of the second round


def test_one_repetition_passes_the_gate_only_if_it_was_planned(ten):
    path = protocol(ten, conditions=ALL_CONDITIONS[:2], repetitions=1, stopping="fixed")
    report = memkit.build_report(memkit.run_study(path, ten.out))
    assert (report.comparisons[0].verdict, report.support_health) == ("helps", "ok")
    (ten.root / "runs.json").write_text(memkit.render_runs(ten.out, "json"))
    unplanned = memkit.build_report(memkit.import_runs(ten.root / "runs.json", ten.root / "copy").study)
    assert (unplanned.comparisons[0].verdict, unplanned.support_health) == ("helps", "high_risk")


def test_the_simulation_holds_its_false_claims_and_saves_sessions(monkeypatch):
    trials = 100  # `make simulate` runs more; here the simulation's own error is allowed for
    monkeypatch.syspath_prepend(REPOSITORY / "scripts")
    cells = list(runpy.run_path(str(REPOSITORY / "scripts/simulate_stopping.py"))["simulate"](trials))
    assert max(cell.claims for cell in cells if not cell.effect) <= 0.05 + 2 * math.sqrt(0.05 * 0.95 / trials)
    sessions = {cell.effect: cell.sessions for cell in cells}
    assert max(sessions[0], sessions[0.2]) < 0.7 and sessions[0.35] < 0.4
