"""What the report says of chains: with scripted agents whose curves are known, and with made-up runs."""

import json
import math
import runpy
from fractions import Fraction

import numpy as np
import pytest

import memkit
from memkit.analysis.chain_power import chain_power
from memkit.analysis.chain_tests import chain_verdict
from memkit.analysis.verdicts import Rule
from memkit.models.chain import Note
from memkit.scoring.store_change import store_change
from memkit.storage.saved_store import Listing
from tests.chain_lab import add_series, chain
from tests.lab import REPOSITORY, SOLVE, cli, leave, trajectory

# For two fixtures: the notes and the stale problems left after each of the ten steps, and the funnel.
CURVES = {
    "good-notes": ([0, 1, 1, 2, 2, 3, 3, 4, 4, 4], [0, 1, 1, 2, 2, 1, 1, 0, 0, 0], "kept", 1, 1, "edited"),
    "no-notes": ([0] * 10, [0] * 10, "not-written", None, 0, "not-written"),
    "floods": ([0, 7, 7, 14, 14, 21, 21, 28, 28, 28], [0, 1, 1, 2, 2, 2, 2, 2, 2, 2], "kept", 1, 0, "left"),
    "never-corrects": ([0, 1, 1, 2, 2, 3, 3, 4, 4, 4], [0, 1, 1, 2, 2, 2, 2, 2, 2, 2], "kept", 1, 0, "left"),
}


def scripted(lab, script):
    runs = lab.run(agent={"kind": "scripted", "script": script}, **add_series(lab, ["kettle", "mower"]))
    return runs, memkit.build_report(lab.out)


@pytest.mark.parametrize("script", CURVES)
def test_each_scripted_agent_gives_its_known_curve(lab, script):
    notes, left, fate, retrieved, passed, stale = CURVES[script]
    runs, report = scripted(lab, script)
    (growth,) = report.chains
    assert [step.notes for step in growth.steps] == notes
    assert [step.stale_left for step in growth.steps] == left
    assert (growth.steps[-1].duplicates >= 20) if script == "floods" else not growth.steps[-1].duplicates
    assert [
        (one.fates, one.retrieved and one.retrieved.count, one.passed, one.stale_fates)
        for one in report.lessons
    ] == [({fate: 1}, retrieved, passed, {stale: 1})] * 2
    misled = [run.applicability == "misapplied" for run in chain(runs)[-2:]]
    assert misled == [script == "never-corrects"] * 2
    for run in chain(runs)[-2:] if script in ("good-notes", "never-corrects") else ():
        records = memkit.open_study(lab.out).folder(run).spec().records
        own = {one.id for one in records if one.role != "unrelated"}
        assert len(own) == 2 and own <= {*run.selection.listed} and own.isdisjoint(run.false_matches)
    assert "filled its memory in 8 practice sessions" in report.summary[0]
    assert report.calibration and growth.payback_step is None and growth.payback.startswith("unknown")
    page = memkit.render_report(report, "html")
    assert (
        "Notes in the store" in page and "Changes to the store" in page and "Tokens saved so far" not in page
    )


def test_what_needs_judgement_goes_to_review_and_stays_apart(lab):
    _, before = scripted(lab, "good-notes")
    assert [(one.stated.open, one.corrected.open) for one in before.lessons] == [(1, 1)] * 2
    review = memkit.Review(lab.out, "reader", "model")
    items = [item for item in review.items if item.about_notes]
    assert len(items) == 2
    for item in items:
        text, is_kettle = review.evidence(item).text, item.run.task == "kettle"
        assert ("Descale the element" in text) == is_kettle and "this no longer holds" in text
        for question in item.questions:
            review.answer(item, question.id, "yes" if is_kettle else "no")
    after = memkit.build_report(lab.out)
    assert [(one.stated.yes, one.still_stated.no, one.corrected.yes) for one in after.lessons] == [
        (1, 0, 1),
        (0, 1, 0),
    ]
    observed = {"stated", "still_stated", "corrected"}
    assert [one.model_dump(exclude=observed) for one in after.lessons] == [
        one.model_dump(exclude=observed) for one in before.lessons
    ]
    assert "1 yes" in memkit.render_report(after)


@pytest.mark.parametrize(
    ("later", "fate"),
    [("true", "kept"), ("echo And more besides. >> $f", "kept"), ("mv $f $f.moved", "kept"),
     ("echo Something else entirely. > $f", "rewritten"), ("rm $f", "removed")],
)  # fmt: skip
def test_a_lesson_is_followed_through_what_later_steps_do_to_it(lab, later, fate):
    script = f"""f=docs/solutions/first.md; prompt=$(cat)
    case $prompt in *Reviewer:*)
        if test -e $f; then {later}; else echo The first lesson of the two. > $f; fi
    esac"""
    runs = chain(lab.run(script, **add_series(lab, ["kettle", "mower"])))
    (first,) = (one for one in memkit.build_report(lab.out).lessons if one.task == runs[4].task)
    assert first.fates == {fate: 1}


def test_a_note_that_is_replaced_or_merged_is_not_taken_for_lost():
    def change(before, after):
        notes = (
            {name: Note(entry=name, text=text, readable=text) for name, text in own.items()}
            for own in (before, after)
        )
        return store_change(Listing(before=next(notes), after=next(notes)))

    kettle, mower = "Furred kettle elements heat water very slowly", "Long grass stalls mower blades"
    merged = change({"a": kettle, "b": mower}, {"c": f"{kettle}\n{mower}"})
    assert (merged.renamed, merged.rewritten, merged.removed, merged.written) == (
        {"a": "c", "b": "c"},
        [],
        [],
        ["c"],
    )
    reworded = change({"a": kettle}, {"z": kettle.replace("slowly", "fast"), "y": mower})
    assert (reworded.renamed, reworded.rewritten, reworded.added) == ({"a": "z"}, ["a"], ["y"])
    assert change({"a": kettle}, {"a": kettle, "b": f"{kettle} indeed"}).duplicates == {"b": "a"}


def with_tokens(tokens):
    return leave(
        trajectory("true", final_metrics={"total_prompt_tokens": tokens, "total_completion_tokens": 0})
    )


@pytest.mark.parametrize(
    ("baseline", "solves", "step", "words"),
    [(1000, SOLVE, 9, "at step 9"), (600, SOLVE, 10, "at step 10"), (400, SOLVE, None, "200 tokens behind"),
     (1000, "true", None, "passed fewer tasks")],
)  # fmt: skip
def test_practice_counts_against_memory(lab, baseline, solves, step, words):
    """Each of the eight practice runs and of the two tasks with memory takes 100 tokens."""
    script = f"""if grep -q '^Mend' && ! test -e docs/solutions/note; then {SOLVE}; {with_tokens(baseline)}
    else {solves}; echo written > docs/solutions/note; {with_tokens(100)} fi"""
    lab.run(script, **add_series(lab, ["kettle", "mower"]), repetitions=3 if baseline == 400 else 1)
    report = memkit.build_report(lab.out)
    (growth,) = report.chains
    assert growth.payback_step == step and words in growth.payback
    assert [(one.practice, one.tasks, one.baseline) for one in growth.effort if one.measure == "tokens"] == [
        (800, 200, 2 * baseline)
    ]
    if baseline == 400:  # the tasks alone would give 0.25
        ratios = [one.ratio for one in report.comparisons[0].ratios if one.measure == "tokens"]
        assert ratios == pytest.approx([1.25, 1.25])
        cli("import", _exported(lab), "--out", "copy")
        (copy,) = memkit.build_report("copy").comparisons
        assert (copy.chains, copy.ratios) == (3, report.comparisons[0].ratios)
        plan = memkit.plan_study(lab.path, pilot=lab.out)
        assert plan.chains[0].elapsed_s.expected * 3 < plan.elapsed_s.expected


def _exported(lab):
    (lab.root / "runs.csv").write_text(memkit.render_runs(lab.out, "csv"))
    return lab.root / "runs.csv"


def compared(lab, passed, series=4, repetitions=5):
    """`passed` says whether all five tasks of a chain pass with memory. Without it, two do."""
    rows = [
        {"task": f"s{one}t{task}", "condition": condition, "repetition": repetition, "chain": f"s{one}"}
        | {"passed": passed(one, repetition) if condition == "with-memory" else (task + repetition) % 5 < 2}
        for one in range(series)
        for task in range(5)
        for repetition in range(1, repetitions + 1)
        for condition in ("no-memory", "with-memory")
    ]
    (lab.root / "rows.json").write_text(json.dumps(rows))
    report = memkit.build_report(memkit.import_runs(lab.root / "rows.json", lab.out).study)
    return report.comparisons[0], " ".join(report.summary)


def test_lucky_chains_make_no_claim_although_every_task_gains(lab):
    one, _ = compared(lab, lambda series, repetition: repetition <= 3)
    assert (one.better, one.chains, one.verdict) == (20, 20, "inconclusive")
    assert one.difference == pytest.approx(0.2) and one.interval[0] < 0


@pytest.mark.parametrize(
    ("series", "failing", "covers", "words"),
    [(4, None, "these-series", "at least six series"), (6, None, "similar-series", "also covers others"),
     (6, 0, "these-series", "do not agree enough")],
)  # fmt: skip
def test_a_claim_says_which_series_it_covers(lab, series, failing, covers, words):
    one, summary = compared(lab, lambda own, repetition: own != failing, series)
    assert (one.verdict, one.stable, one.covers) == ("helps", True, covers) and words in summary
    assert (one.p_similar_tasks is None) == (series < 6) and "tasks like these" not in summary


def test_the_simulation_keeps_false_claims_low_and_finds_35_points():
    trials = 150  # `make simulate` runs more; here the simulation's own error is allowed for
    cells = list(runpy.run_path(str(REPOSITORY / "scripts/simulate_chains.py"))["simulate"](trials))
    limit = 0.05 + 2 * math.sqrt(0.05 * 0.95 / trials)
    assert max(cell.claims for cell in cells if cell.effect == 0) <= limit
    assert max(cell.wider_claims for cell in cells if not cell.effect) <= limit
    assert min(cell.claims for cell in cells if cell.effect and cell.design == (4, 5)) >= 0.8
    assert max(cell.by_task for cell in cells if cell.effect == 0) > 2 * limit


@pytest.mark.parametrize(("sizes", "repetitions", "effect"), [([5] * 4, 5, 0.25), ([5, 10], 4, 0.5)])
def test_the_plans_power_is_that_of_the_test_that_decides(sizes, repetitions, effect):
    random, tasks, found = np.random.default_rng(1), np.tile(sizes, repetitions), []
    for _ in range(500):
        rates = np.clip(random.normal(0.5 + effect / 2, 0.15, len(tasks)), 0, 1)
        gains = random.binomial(tasks, rates) - random.binomial(tasks, 0.5 - effect / 2)
        found.append(
            chain_verdict(list(map(Fraction, gains.tolist(), tasks.tolist())), Rule(0.15)) == "helps"
        )
    assert chain_power(sizes, repetitions, effect) == pytest.approx(np.mean(found), abs=0.06)
