"""Proves the field library, whose projects come from the package registries."""

import pytest

import memkit
from tests.lab import REPOSITORY

FOLDERS = sorted(REPOSITORY.glob("fixtures/field/*/"))
SAMPLE = {folder.name.partition("-")[0]: folder for folder in FOLDERS}.values()


@pytest.mark.parametrize(
    "folder",
    [pytest.param(one, id=one.name, marks=[pytest.mark.sample] if one in SAMPLE else []) for one in FOLDERS],
)
def test_it_passes_its_proof_with_two_solutions_and_no_warning(folder):
    fixture, proof = memkit.load_fixture(folder), memkit.check_fixture(folder, repeat=1)
    assert proof.ok, proof.explain_failure()
    assert proof.warnings == [] and "task with alternative" in [step.name for step in proof.steps]
    assert fixture.settings.package and fixture.settings.knowledge and fixture.settings.series
    assert all(problem.prompt for problem in fixture.problems.values())
