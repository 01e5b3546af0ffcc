"""Proves the fixtures for mid-sized models. `make test` only checks that their bytes are as released."""

import pytest

import memkit
from tests.lab import REPOSITORY


@pytest.mark.parametrize(
    "folder", sorted(REPOSITORY.glob("fixtures/recall/*/")), ids=lambda folder: folder.name
)
def test_it_passes_its_proof_with_no_warning(folder):
    proof = memkit.check_fixture(folder, repeat=1)
    assert proof.ok and proof.warnings == [] and "memory" not in memkit.load_fixture(folder).prompt.lower()
