import math
import runpy
from fractions import Fraction
from itertools import combinations, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from memkit.analysis import exact, power
from memkit.analysis.exact import Counts, SignFlip, holm, stratified
from memkit.analysis.intervals import newcombe, over_tasks, t_interval, wilson
from tests.lab import REPOSITORY

CELL = st.integers(1, 4).flatmap(lambda n: st.tuples(st.integers(0, n), st.just(n)))
TASKS = st.builds(lambda own, baseline: Counts(*own, *baseline), CELL, CELL)
DIFFERENCES = st.lists(st.fractions(-1, 1, max_denominator=12), max_size=9)


@pytest.mark.parametrize(
    ("interval", "published"),
    [
        (wilson(81, 263), (0.2553, 0.3662)),
        (wilson(15, 148), (0.0624, 0.1605)),
        (wilson(0, 20), (0, 0.1611)),
        (wilson(1, 29), (0.0061, 0.1718)),
        (newcombe(56, 70, 48, 80), (0.0524, 0.3339)),
        (newcombe(9, 10, 3, 10), (0.1705, 0.8090)),
        (newcombe(5, 56, 0, 29), (-0.0381, 0.1926)),
        (newcombe(10, 10, 0, 20), (0.6791, 1)),
    ],
)
def test_intervals_match_newcombes_published_values(interval, published):
    assert interval == pytest.approx(published, abs=5e-5)


def test_exact_tests_match_published_values():
    rabbits = [(0, 6, 0, 5), (3, 6, 0, 6), (6, 6, 2, 6), (5, 6, 6, 6), (2, 2, 5, 5)]
    assert stratified(map(Counts._make, rabbits)) == pytest.approx(0.039945, abs=1e-6)
    assert stratified([Counts(4, 5, 0, 4)]) == pytest.approx(0.04762, abs=1e-5)
    maize = [49, -67, 8, 16, 6, 23, 28, 41, 14, 29, 56, 24, 75, 60, -48]
    assert SignFlip(map(Fraction, maize)).p == 1726 / 32768


@given(st.lists(TASKS, min_size=1, max_size=4))
def test_the_stratified_test_equals_a_count_of_every_relabelling(tasks):
    totals = {0: Fraction(1)}
    for passed, n, baseline_passed, baseline_n in tasks:
        runs = [place < passed + baseline_passed for place in range(n + baseline_n)]
        draws, earlier, totals = [sum(drawn) for drawn in combinations(runs, n)], totals, {}
        for (total, chance), drawn in product(earlier.items(), draws):
            totals[total + drawn] = totals.get(total + drawn, 0) + chance / len(draws)
    observed = totals[sum(task.passed for task in tasks)]
    assert stratified(tasks) == pytest.approx(float(sum(p for p in totals.values() if p <= observed)))


def by_every_sign(differences):
    sums = [abs(sum(signed)) for signed in product(*((d, -d) for d in differences))]
    return sum(total >= abs(sum(differences)) for total in sums) / len(sums)


@given(DIFFERENCES)
def test_sign_flip_equals_a_count_of_every_sign_on_each_of_its_paths(differences):
    truth = by_every_sign(differences)
    assert SignFlip(differences).p == pytest.approx(truth)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(exact, "GRID_POINTS", 20)
        assert SignFlip(differences).exact and SignFlip(differences).p == pytest.approx(truth)
        patch.setattr(exact, "ENUMERATED_TASKS", 0)
        assert SignFlip(differences).p >= truth - 1e-12


@given(st.lists(st.fractions(Fraction(-1, 3), 1, max_denominator=5), min_size=6, max_size=14))
def test_leaving_a_task_out_by_bounds_equals_testing_again(differences):
    test = SignFlip(differences)
    for place, difference in enumerate(differences):
        assert test.significant_without(difference) == (SignFlip(np.delete(differences, place)).p < 0.05)


def test_more_sign_patterns_than_a_float_can_count_give_the_sign_test():
    differences = [Fraction(1, 3)] * 700 + [Fraction(-1, 3)] * 600
    assert SignFlip(differences).p == pytest.approx(stats.binomtest(700, 1300).pvalue)


def test_five_hundred_tasks_with_unequal_cells_stay_exact():
    random = np.random.default_rng(0)
    sizes = random.integers(3, 11, (500, 2)).tolist()
    differences = [
        Counts(int(random.binomial(n, 0.53)), n, int(random.binomial(m, 0.5)), m).difference for n, m in sizes
    ]
    test, z = SignFlip(differences), sum(differences) / math.sqrt(sum(d * d for d in differences))
    assert test.exact and test.p == pytest.approx(2 * stats.norm.sf(abs(z)), abs=0.002)


@given(DIFFERENCES.filter(bool))
def test_the_interval_over_tasks_holds_the_mean_and_has_a_width(differences):
    low, high = over_tasks(values := list(map(float, differences)))
    assert -1 <= low <= np.mean(values) <= high <= 1 and low < high
    scipys = stats.ttest_1samp([*values, -1, 1], 0).confidence_interval()
    assert (low, high) == pytest.approx(tuple(np.clip(scipys, -1, 1)))


def test_values_that_do_not_vary_have_no_interval():
    assert t_interval([0.1] * 5) is t_interval([0.3]) is None


def test_holm_is_stepwise_and_keeps_the_order():
    assert holm([0.04, 0.01, 0.03]) == pytest.approx([0.06, 0.03, 0.06])


def test_the_simulation_holds_its_coverage_and_its_false_claims():
    trials = 500  # `make simulate` runs more; here the simulation's own error is allowed for
    cells = list(runpy.run_path(str(REPOSITORY / "scripts/simulate.py"))["simulate"](trials))
    assert len(cells) == 20 and min(cell.coverage for cell in cells) >= 0.93
    assert max(cell.claims for cell in cells if not cell.effect) <= 0.05 + 2 * math.sqrt(0.05 * 0.95 / trials)


@pytest.mark.parametrize(("tasks", "repetitions", "effect"), [(10, 5, 0.2), (8, 3, 0.5), (70, 10, 0.06)])
def test_power_is_that_of_the_test_that_decides(tasks, repetitions, effect):
    random, rates = np.random.default_rng(1), [0.5 + effect / 2, 0.5 - effect / 2]
    gains = random.binomial(repetitions, rates, (800, tasks, 2)) @ [1, -1]
    found = np.mean([trial.sum() > 0 and SignFlip(map(Fraction, trial.tolist())).p < 0.05 for trial in gains])
    assert power.power(tasks, repetitions, effect) == pytest.approx(found, abs=0.05)


def test_the_smallest_effect_and_the_tasks_needed_agree():
    assert power.smallest_effect(5, 10) is None and power.smallest_effect(200, 1) <= 0.15
    assert power.tasks_needed(power.smallest_effect(20, 5), 5) in (19, 20) and power.tasks_needed(1, 3) == 6
