"""A fixture that starts from a package release, has a second solution, or went stale elsewhere."""

import hashlib
import zipfile

import pytest

import memkit
from tests.lab import cli, write

PATCH = "--- a/shop/core.py\n+++ b/shop/core.py\n@@ -1 +1 @@\n-RATE = 1\n+RATE = 2\n"
METADATA = {
    "METADATA": "Metadata-Version: 2.1\nName: shop\nVersion: 1.0\nRequires-Dist: absent\n",
    "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    "licenses/LICENSE": "Use it freely.\n",
}


@pytest.fixture
def wheel(lab, tmp_path, monkeypatch):
    """A real pip finds it in a folder."""
    file = tmp_path / "index/shop-1.0-py3-none-any.whl"
    file.parent.mkdir()
    with zipfile.ZipFile(file, "w") as archive:
        for name, text in METADATA.items():
            archive.writestr(f"shop-1.0.dist-info/{name}", text)
        archive.writestr("shop/core.py", "RATE = 1\n")
        archive.writestr("shop/data/large.bin", "x")
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", str(file.parent))
    digest = hashlib.sha256(file.read_bytes()).hexdigest()
    table = (
        f'[package]\nrelease = "pypi:shop==1.0"\nsha256 = "{digest.upper()}"\nleave_out = ["shop/data/"]\n'
    )
    lab.edit("fixture.toml", "[task]", f"{table}[task]")
    write(lab.fixture, {"project.patch": PATCH})
    return file


def test_the_project_is_the_package_with_our_changes_and_is_downloaded_once(lab, wheel):
    assert cli("fixture", "unpack", lab.fixture, "unpacked").exit_code == 0
    wheel.unlink()
    run = lab.run_one("git ls-files; cat shop/core.py; git status --short")
    assert lab.read(run).split() == ["LICENSE", "app.txt", "parts.txt", "shop/core.py", "RATE", "=", "2"]
    assert "is not empty" in cli("fixture", "unpack", lab.fixture, "unpacked").stderr


def test_a_release_with_another_hash_or_none_at_all_is_refused(lab, wheel):
    with wheel.open("ab") as file:
        file.write(b"\0")
    with pytest.raises(memkit.MemkitError, match=hashlib.sha256(wheel.read_bytes()).hexdigest()):
        memkit.check_fixture(lab.fixture)
    wheel.unlink()
    with pytest.raises(memkit.MemkitError, match=r"fixture\.toml: pypi:shop==1\.0 could not be downloaded"):
        memkit.check_fixture(lab.fixture)
    lab.edit("fixture.toml", "==1.0", ">=1.0")
    with pytest.raises(memkit.MemkitError, match="names no release"):
        memkit.load_fixture(lab.fixture)


@pytest.mark.parametrize(
    ("text", "ok", "warns"),
    [("now fixed\n", True, False), ("mended\n", False, False), ("fixed\n", True, True)],
)
def test_the_check_must_accept_a_second_solution(lab, text, ok, warns):
    write(lab.fixture, {"task/alternative/app.txt": text})
    proof = memkit.check_fixture(lab.fixture, repeat=1)
    assert (proof.ok, any("the same as task/solution" in one for one in proof.warnings)) == (ok, warns)


def test_a_stale_record_may_have_matching_hashes_only_if_the_fixture_says_so(lab):
    write(lab.fixture, {"stale/after/parts.txt": "latch\n", "stale/after/motor.txt": "oiled\n"})
    lab.edit("fixture.toml", "oiled parts.txt", "oiled motor.txt")
    assert not memkit.check_fixture(lab.fixture, repeat=1).ok
    lab.edit("fixture.toml", "[stale]", "[stale]\nchanged_elsewhere = true")
    run = lab.run_one(condition="stale-memory")
    assert (run.status, run.evidence_status) == ("completed", "unchanged")
    write(lab.fixture, {"stale/after/parts.txt": "another latch\n"})
    assert not memkit.check_fixture(lab.fixture, repeat=1).ok


def test_an_unrelated_lesson_is_not_expected(lab):
    lab.edit("fixture.toml", "[task]", 'knowledge = "Unrelated"\n[task]')
    run = lab.run_one("memory recall --query widget", "with-memory")
    assert (run.selection.listed, run.selection.recall) == (["latch"], None)
