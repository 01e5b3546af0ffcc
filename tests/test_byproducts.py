"""Build output and installed packages neither decide a grade nor crowd out the source."""

import pytest

from memkit.session import changes
from tests.grader import Grader
from tests.lab import SOLVE, write

BUILD = "make -s && grep -q fixed {}".format
FILES = {"project/app.txt": "broken\n", "task/solution/app.txt": "fixed\n"}
LATER = "touch -d tomorrow app.txt"
BULK = "mkdir -p {0}; for n in 1 2 3 4; do seq $n 300 > {0}/$n.txt; done".format


@pytest.mark.parametrize(
    ("target", "more"),
    [
        ("build/out", {"project/.gitignore": "build/"}),
        ("app.out", {"project/.gitignore": "*.out"}),
        ("build/out", {}),
        ("app.out", {"project/app.out": "broken\n"}),
    ],
    ids=["ignored folder", "ignored file", "not ignored", "committed"],
)
def test_the_source_as_it_was_left_decides(target, more):
    makefile = f"{target}: app.txt\n\tmkdir -p build; cp app.txt {target}\n"
    grader = Grader(BUILD(target), FILES | more | {"project/Makefile": makefile})
    assert grader.passes_both_ways(f"make; {SOLVE}; {LATER}")
    assert not grader.passes_both_ways(f"{SOLVE}; make; echo broken > app.txt; {LATER}")


def test_ignored_output_that_the_agent_wrote_itself_is_made_again():
    files = {"project/Makefile": "app.out: app.txt\n\tcp app.txt app.out\n", "project/.gitignore": "*.out"}
    assert not Grader(BUILD("app.out"), FILES | files).passes_both_ways("echo fixed > app.out")


def test_ignored_files_that_the_task_needs_reach_the_check():
    check, ignored = "cat app.txt lib/* *.env | grep -q fixed", {"project/.gitignore": "lib/\n*.env\n"}
    new = "mkdir lib; echo fixed > lib/mine"
    grader = Grader(check, FILES | ignored)
    assert grader.passes_both_ways("echo fixed > local.env")
    assert grader.passes_both_ways(f"{new}; echo '!lib/' >> .gitignore")
    assert not grader.passes_both_ways(new)
    assert Grader(check, FILES | ignored, task="unprotect = ['lib']").passes_both_ways(new)
    assert Grader(check, FILES | ignored | {"task/solution/lib/a": ""}).passes_both_ways(new)


@pytest.mark.parametrize(
    "bulk", [BULK(".cache"), BULK("a/node_modules/b"), f"{BULK('.venv')}; touch .venv/pyvenv.cfg"]
)
def test_the_source_is_kept_and_rebuilt_without_the_bulk(bulk, monkeypatch):
    monkeypatch.setattr(changes, "KEPT_BYTES", 1100)
    monkeypatch.setattr(changes, "DIFF_CHARACTERS", 1100)
    grader = Grader(
        "grep -q fixed app.txt && test -s new.txt",
        FILES | {"project/.gitignore": ".cache/", "task/solution/new.txt": "x"},
    )
    assert grader.passes_both_ways(f"{bulk}; {SOLVE}; seq 100 > new.txt")
    assert any(change.left_out and not change.sha256 for change in grader.outcome.changes)
    diff = grader.folder.text("diff.patch")
    assert diff.startswith("--- a/app.txt") and "+fixed" in diff and "b/new.txt" in diff


def test_bulk_that_nothing_ignores_comes_after_the_source(monkeypatch):
    monkeypatch.setattr(changes, "KEPT_BYTES", 1100)
    grader = Grader("grep -q fixed app.txt", FILES)
    grader.work(f"{BULK('a')}; {SOLVE}; seq 100 > new.txt")
    assert {"app.txt", "new.txt"} <= {change.path for change in grader.outcome.changes if change.sha256}


def test_a_small_edit_of_a_large_source_file_is_kept_and_shown():
    grader = Grader("grep -q fixed app.txt", FILES | {"project/app.txt": f"{'a' * 999}\n" * 5000})
    assert grader.passes_both_ways("echo fixed >> app.txt")
    assert "\n+fixed\n" in grader.folder.text("diff.patch")


def test_installed_documents_are_not_the_agents_duplicates(lab):
    text = "".join(f"Step {number} of turning the crank of a jammed widget.\n" for number in range(20))
    write(lab.fixture, {"project/README.md": text})
    run = lab.run_one("mkdir node_modules; cp README.md node_modules; cp README.md COPY.md")
    assert "COPY.md" in str(run.duplicates) and "node_modules" not in str(run.duplicates)
    assert "did not get build output or installed packages: node_modules/README.md" in run.notes[0]
