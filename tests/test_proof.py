import json
import shutil
import subprocess

import pytest

import memkit
from tests.lab import REPOSITORY, cli, contents, write

PATCH = "--- a/app.txt\n+++ b/app.txt\n@@ -1 +1 @@\n-broken\n+fixed\n"
DELETION = "--- a/parts.txt\n+++ /dev/null\n@@ -1 +0,0 @@\n-latch\n"


def test_the_evidence_is_kept_and_the_fixture_left_alone(lab, tmp_path):
    before = contents(lab.fixture)
    assert cli("fixture", "check", lab.fixture).exit_code == 0
    proof = json.loads((tmp_path / ".memkit/proofs/widget.json").read_text())
    assert len(proof["steps"]) == 9 and len(proof["revision"]) == 40
    assert {"python", "git", "memkit"} <= set(proof["tools"])
    assert "looking for the mended state" in proof["steps"][-1]["check"]["output"]
    assert contents(lab.fixture) == before


@pytest.mark.parametrize(
    ("files", "step"),
    [
        ({"lesson/before/parts.txt": "latch"}, "lesson before"),
        ({"lesson/after/parts.txt": "nothing"}, "lesson after"),
        ({"lesson/after/parts.txt": "another latch"}, "lesson record"),
        ({"stale/before/parts.txt": "oiled"}, "stale before"),
        ({"stale/after/parts.txt": "dry"}, "stale after"),
        ({"project/parts.txt": "oiled latch", "stale/after/parts.txt": "oiled latch"}, "stale record"),
        ({"project/app.txt": "fixed"}, "task as it stands"),
        ({"task/solution/app.txt": "wrong"}, "task with solution"),
        ({"task/shortcut/app.txt": "fixed"}, "task with shortcut"),
    ],
)
def test_each_step_can_fail(lab, files, step):
    write(lab.fixture, files)
    assert [found.name for found in memkit.check_fixture(lab.fixture).steps if not found.ok] == [step]


def test_run_refuses_a_failed_proof_and_shows_the_step_and_its_output(lab):
    write(lab.fixture, {"task/solution/app.txt": "wrong"})
    result = cli("run", lab.protocol(), "--out", lab.out)
    assert result.exit_code == cli("fixture", "check", lab.fixture).exit_code == 1
    assert "task with solution" in result.stderr and "looking for the mended state" in result.stderr
    assert not lab.out.exists()


@pytest.mark.parametrize("patch", [PATCH, "\ufeff" + PATCH.replace("\n", "\r\n"), PATCH.rstrip()])
def test_a_change_can_be_a_patch_and_a_patch_can_delete(lab, patch):
    subprocess.run(["git", "init", "-q", lab.root], check=True)
    shutil.rmtree(lab.fixture / "task/solution")
    shutil.rmtree(lab.fixture / "lesson/before")
    write(lab.fixture, {"task/solution.patch": patch, "lesson/before.patch": DELETION})
    assert memkit.check_fixture(lab.fixture).ok


def test_a_fixture_as_windows_saves_it_gives_the_same_records(lab):
    clean = memkit.check_fixture(lab.fixture)
    lab.edit("fixture.toml", "[task]", 'Split = "Dev"\n[Task]')
    for name, encoding in (
        ("fixture.toml", "utf-8-sig"),
        ("lesson/record.toml", "utf-16"),
        ("task/prompt.md", "utf-16"),
    ):
        path = lab.fixture / name
        path.write_bytes(path.read_text().replace("\n", "\r\n").encode(encoding))
    (lab.fixture / "task/prompt.md").rename(lab.fixture / "task/Prompt.md")
    saved = memkit.check_fixture(lab.fixture)
    assert saved.ok and (saved.records, saved.revision) == (clean.records, clean.revision)
    assert memkit.load_fixture(lab.fixture).prompt == "The widget jams. Mend app.txt.\n"


def test_a_records_verification_names_no_condition_or_fixture(lab):
    write(lab.fixture, {"stale/check/stale_check.sh": "grep -q oiled parts.txt"})
    lab.edit("fixture.toml", "'grep -q oiled parts.txt'", """'sh "$MEMKIT_CHECK/stale_check.sh"'""")
    lesson, stale = memkit.check_fixture(lab.fixture).records
    assert not any(word in stale.text for word in ("stale", "MEMKIT", str(lab.root)))
    assert lesson.metadata["createdAt"] == stale.metadata["createdAt"]


@pytest.mark.parametrize(
    ("command", "fault"), [("true", "untouched project"), ("grep oil typo", "does not exit 0")]
)
def test_a_shortcut_check_that_tells_nothing_is_not_used(lab, command, fault):
    lab.edit("fixture.toml", "grep -q oil app.txt", command)
    assert lab.run_one().shortcut_trace is None
    assert any(fault in warning for warning in memkit.build_report(lab.out).warnings)


@pytest.mark.parametrize(
    "folder",
    [one for one in sorted(REPOSITORY.glob("fixtures/*/*/")) if one.parent.name not in ("field", "recall")],
    ids=lambda folder: folder.name,
)
def test_each_shipped_fixture_is_proved_with_no_warning(folder):
    proof = memkit.check_fixture(folder, repeat=1)
    assert proof.ok and proof.warnings == [] and "memory" not in memkit.load_fixture(folder).prompt.lower()
