import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest

import memkit
from memkit import tree
from memkit.fixtures.changes import apply_change
from tests.lab import REPOSITORY, cli, contents, write

CHECK = "unittest-junit {tests}"
CODE = "def total(items):\n    return {}\n\n\n\n\n\n\ndef mean(items):\n    return {}\n"
TEST = (
    "import unittest\nfrom stats import *\n\nclass Test(unittest.TestCase):\n    def test(self):\n       "
    " assert {}\n"
)
TOTALS, MEANS = ("sum(items[1:])", "sum(items)"), ("total(items) // len(items)", "total(items) / len(items)")


class Repository:
    def __init__(self):
        self.root = Path("my repo").absolute()
        self.root.mkdir()
        self.git("init", "--initial-branch=main")
        self.first = self.commit("Start", {"stats.py": CODE.format(TOTALS[0], MEANS[0]), "old.txt": "old\n"})
        self.lesson = self.commit(
            "Fix the total of a list\n\nThe first item was taken for a header.\n\nSigned-off-by: Developer",
            {
                "stats.py": CODE.format(TOTALS[1], MEANS[0]),
                "tests/test_total.py": TEST.format("total([1, 2]) == 3"),
            },
        )

    def git(self, *arguments):
        identity = ["-c", "user.name=Developer", "-c", "user.email=developer@example.invalid"]
        result = subprocess.run(
            ["git", *identity, *arguments], cwd=self.root, capture_output=True, check=True
        )
        return result.stdout.decode().strip()

    def commit(self, message, files):
        write(self.root, files)
        self.git("add", "--all", "--", ":!vendor")
        self.git("commit", "--allow-empty", "--message", message)
        return self.git("rev-parse", "HEAD")

    def task(self, files=None):
        code = (self.root / "stats.py").read_text().replace(*MEANS)
        tests = {"tests/test_mean.py": TEST.format("mean([1, 2]) == 1.5")}
        return self.commit("Fix the mean of a list", {"stats.py": code, **tests, **(files or {})})

    def build(self, *options, task="HEAD", out="made/fixture"):
        return cli(
            "fixture",
            "from-git",
            self.root,
            out,
            "--lesson",
            self.lesson,
            "--task",
            task,
            "--check",
            CHECK,
            *options,
        )


@pytest.fixture
def repository():
    return Repository()


def test_the_documented_walk_leads_from_a_repository_to_a_table(repository):
    names = {"REPO": repository.root, "LESSON": repository.lesson, "TASK": repository.task()}
    repository.commit("Later", {"later.txt": "later history"})
    before = contents(repository.root)
    lines = re.search(r"```sh\n(.*?)```", (REPOSITORY / "docs/from-git.md").read_text(), re.DOTALL)[
        1
    ].splitlines()
    printed = []
    for program, *words in map(shlex.split, lines):
        if program == "$EDITOR":
            assert "still a draft" in cli("fixture", "check", "--repeat=1", "study/fixtures/mine").stdout
            for file in map(Path, words):
                file.write_text(file.read_text().replace("a list", "a list of stats"))
        else:
            printed.append(cli(*(names.get(word, word) for word in words)))
            assert printed[-1].exit_code == 0, printed[-1].output
    assert (
        len(lines) < 10
        and f"--lesson {names['LESSON'][:10]} --task {names['TASK'][:10]}\n" in printed[1].stdout
    )
    assert "mine dev 0/3 3/3 not available" in [
        " ".join(line.split()) for line in printed[-2].stdout.split("\n")
    ]
    assert contents(repository.root) == before
    stored = b"".join(data for data in contents(Path("study")).values() if data)
    assert b"later history" not in stored and b"Signed-off" not in stored
    assert not any("DRAFT " in file.read_text() for file in Path("study/studies").rglob("prompt.md"))


def test_renames_binaries_modes_merges_and_submodules(repository, tmp_path):
    repository.git("update-index", "--add", "--cacheinfo", f"160000,{repository.first},vendor")
    (repository.root / "outside").symlink_to("/etc/passwd")
    kept = {
        ".gitattributes": "* export-ignore\n",
        "crlf.txt": "a\r\n",
        "tests/test_gone.py": "raise SystemExit(1)",
    }
    repository.commit("More", {**kept, "logo.bin": b"\0\1", "run.sh": "echo"})
    repository.git("checkout", "-b", "topic")
    repository.git("mv", "old.txt", "néw name.txt")
    repository.git("rm", "tests/test_gone.py")
    (repository.root / "run.sh").chmod(0o755)
    repository.task({"logo.bin": b"\0\2\xff", "crlf.txt": "b\r\n"})
    repository.git("checkout", "main")
    repository.git("merge", "--no-ff", "topic", "--message", "Merge branch topic\n\nMend the mean")

    printed = repository.build("--check", "python3 -m unittest tests/test_*.py").stdout
    assert all(
        words in printed
        for words in (
            "--task commit is a merge",
            "submodules were left out",
            "point outside the repository: outside",
        )
    )
    fixture = memkit.load_fixture("made/fixture")
    solved = apply_change(tree.scan(fixture.project), fixture.solution, tmp_path / "solved")
    differences = tree.compare(solved, tree.scan(repository.root)).paths
    assert (
        differences == ["outside", "tests/test_gone.py", "tests/test_mean.py"]
        and fixture.prompt == "Mend the mean\n"
    )
    assert memkit.check_fixture("made/fixture", repeat=1).ok


@pytest.mark.parametrize(
    ("edit", "words"), [("def mean", "fix reverted"), ("    return sum", "its parent commit")]
)
def test_a_lesson_whose_files_moved_on_has_a_way_out(repository, edit, words):
    code = (repository.root / "stats.py").read_text()
    repository.commit("Tidy", {"stats.py": code.replace(edit, f"# A remark.\n{edit}")})
    repository.task()
    assert "Add --reverify" in repository.build().stderr and not os.path.lexists("made")
    assert (
        words in repository.build("--reverify").stdout and memkit.check_fixture("made/fixture", repeat=1).ok
    )
    assert "--reverify" in cli("fixture", "from-git", repository.root, "--suggest").stdout


def test_an_older_fix_becomes_the_stale_record(repository):
    stale, code = repository.lesson, (repository.root / "stats.py").read_text()
    files = {"stats.py": "largest = max\n" + code, "tests/test_largest.py": TEST.format("largest([1]) == 1")}
    repository.lesson = repository.commit("Fix the total of a list", files)
    repository.task()
    assert "is not stale" in repository.build("--stale", repository.lesson).stderr
    repository.build("--stale", stale)
    proof = memkit.check_fixture("made/fixture", repeat=1)
    assert proof.ok and len({record.id for record in proof.records}) == 2


def test_bad_input_is_named_and_leaves_nothing(repository):
    task, untested = repository.task(), repository.commit("Reword", {"old.txt": "new\n"})
    only_tests = repository.commit("Test", {"tests/test_more.py": ""})
    for options, words in (
        ({"task": "no-such"}, "has no commit 'no-such'"),
        ({"task": untested}, "adds or changes no test"),
        ({"task": only_tests}, "changes only tests"),
        ({"task": repository.lesson}, "not an ancestor"),
        ({"task": repository.first}, "has no parent"),
        ({"task": task, "out": "user"}, "user already exists"),
        ({"task": task, "out": repository.root / "in"}, "inside the repository"),
    ):
        before, result = contents(Path()), repository.build(**options)
        assert result.exit_code == 1 and words in result.stderr and contents(Path()) == before
    assert "not a git repository" in cli("fixture", "from-git", "user", "--suggest").stderr
    assert cli("fixture", "from-git", repository.root).exit_code == 2


def test_init_overwrites_nothing_and_a_skeleton_says_what_to_do():
    assert cli("init", ".").exit_code == 0 and "exists" in cli("init", ".").stderr
    assert cli("fixture", "new", "mine").exit_code == 0 and "exists" in cli("fixture", "new", "mine").stderr
    result = cli("fixture", "check", "--repeat=1", "mine")
    assert result.exit_code == 1 and "To do: put your code in project/" in result.stdout


@pytest.mark.parametrize(
    ("check", "wrong"),
    [
        (CHECK, {"stats.py": CODE.format(TOTALS[0], "sum(items) / len(items)")}),
        (CHECK, {"stats.py": "import sys\nsys.exit(0)\n"}),
        ("make test", {"Makefile": "test:\n\ttrue\n"}),
    ],
    ids=["undoes the lesson", "exits early", "rewrites the recipe"],
)
def test_wrong_work_fails_a_check_from_git(repository, check, wrong):
    recipe = "test:\n\tpython3 -m unittest tests/test_*.py\n"
    repository.commit("Build", {"Makefile": recipe, "tests/__init__.py": ""})
    repository.task({"tests/fixtures/test_sample.py": "raise SystemExit(1)"})
    printed = repository.build("--check", check).stdout
    assert ("work that makes it skip tests may pass" in printed) == (check != CHECK)
    write(Path("made/fixture/task/shortcut"), wrong)
    steps = {step.name: step.ok for step in memkit.check_fixture("made/fixture", repeat=1).steps}
    assert steps["task with solution"] and steps["task with shortcut"]


def test_odd_histories_are_explained(repository):
    repository.git("mv", "tests/test_total.py", "tests/test_sum.py")
    repository.task({"tests/client.py": "timeout = 1\n"})
    assert "tests/client.py. If they are source code, narrow --tests" in repository.build().stdout
    assert not any("hidden check" in text for text in memkit.check_fixture("made/fixture", repeat=1).warnings)

    repository.git("update-index", "--add", "--cacheinfo", f"160000,{repository.first},vendor")
    repository.commit("Vendor \x01 it", {})
    assert "Fix the mean" in cli("fixture", "from-git", repository.root, "--suggest").stdout
    repository.git("rm", "--cached", "vendor")
    write(repository.root, {"vendor/lib.py": "", "tests/test_lib.py": ""})
    repository.git("add", "--all")
    repository.git("commit", "--message", "Copy it in")
    assert "vendor is a submodule in one" in repository.build(out="other").stderr

    repository.git("init", "../empty")
    assert "has no commits" in cli("fixture", "from-git", "empty", "--suggest").stderr
