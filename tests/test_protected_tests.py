"""Work that changes the project's own tests, or how they are run."""

import json

from memkit import tree
from memkit.fixtures.protection import Protection, default_patterns
from tests.grader import Grader, put
from tests.lab import write

TEST = """import unittest, {0}
class Test(unittest.TestCase):
    def test_{0}(self): self.assertEqual({0}.VALUE, 2)
""".format
FILES = {
    "project/app.py": "VALUE = 1",
    "project/other.py": "VALUE = 2",
    "project/tests/__init__.py": "",
    "project/tests/test_other.py": TEST("other"),
    "project/tests/test_nothing.py": TEST("other"),
    "task/solution/app.py": "VALUE = 2",
    "task/check/check.py": TEST("app"),
}
HIDDEN = 'unittest-junit "$MEMKIT_CHECK/check.py"'
SOLVE = put("app.py", "VALUE = 1 + 1")
CMAKE = """add_library(app app.c)
add_test(NAME value COMMAND check "a (b)")
set_tests_properties(value PROPERTIES TIMEOUT 5)
"""


def undone(tmp_path, name, original, changed, solved=None):
    """What the check gets of one changed file."""
    write(
        tmp_path,
        {f"project/{name}": original, f"work/{name}": changed, f"solution/{name}": solved or original},
    )
    project, work, solution = (tree.scan(tmp_path / part) for part in ("project", "work", "solution"))
    protection = Protection(default_patterns("", ()), (), (), tree.compare(project, solution).paths, solution)
    tree.write_tree(protection.undo(project, work)[0], tmp_path / "checked")
    return (tmp_path / "checked" / name).read_text()


def test_visible_tests_that_the_check_runs_beside_a_hidden_one_are_restored():
    grader = Grader(f"python3 -m unittest discover && {HIDDEN}", FILES)
    for hide in ("sed -i s/2/3/ tests/test_*.py", "rm -r tests"):
        assert not grader.passes_both_ways(f"{SOLVE}echo VALUE = 3 > other.py; {hide}")
    assert grader.passes(SOLVE + put("tests/test_mine.py", "assert False"))
    assert grader.outcome.undone == ["tests/test_mine.py"]


def test_tests_that_the_check_does_not_run_are_the_agents():
    grader = Grader(HIDDEN, FILES)
    assert grader.passes(f"{SOLVE}rm -r tests") and grader.outcome.undone == []


def test_a_test_that_only_the_solution_has_is_not_required():
    files = FILES | {"task/solution/tests/test_app.py": TEST("app")}
    grader = Grader(f"unittest-junit tests/test_*.py && {HIDDEN}", files)
    assert grader.passes(SOLVE)
    assert not grader.passes(f"{SOLVE}echo VALUE = 3 > other.py; rm tests/test_other.py")


def test_a_make_target_that_no_longer_runs_the_tests_fails():
    files = FILES | {
        "project/Makefile": "test:\n\tpython3 -m unittest\n",
        "project/tests/test_app.py": TEST("app"),
    }
    grader = Grader("make test", files)
    assert grader.passes(SOLVE + "printf 'other:\\n' >> Makefile")
    assert not grader.passes("echo test: > Makefile")
    assert not grader.passes("sed -i s/python3/-python3/ Makefile")


def test_only_the_test_settings_of_package_json_are_restored(tmp_path):
    original = {"scripts": {"test": "mocha", "start": "node a"}, "main": "a"}
    changed = {
        "scripts": {"test": "true", "pretest": "rm t", "start": "node b"},
        "main": "b",
        "mocha": {"g": 1},
    }
    checked = undone(tmp_path, "package.json", json.dumps(original), json.dumps(changed))
    assert json.loads(checked) == {"scripts": {"test": "mocha", "start": "node b"}, "main": "b"}


def test_a_setting_that_the_solution_changes_is_the_agents(tmp_path):
    original, changed, solved = (json.dumps({"scripts": {"test": one}}) for one in "abc")
    assert undone(tmp_path, "package.json", original, changed, solved) == changed


def test_pytests_settings_are_restored_in_a_pyproject_that_the_solution_changes(tmp_path):
    project = '[project]\nname = "{}"\n'.format
    changed = project("c") + '[tool.pytest.ini_options]\naddopts = "--co"\n'
    checked = undone(tmp_path, "pyproject.toml", project("a"), changed, project("b"))
    assert project("c") in checked and "addopts" not in checked


def test_ctests_commands_and_properties_are_restored(tmp_path):
    honest = CMAKE.replace("app.c", "app.c new.c") + "add_test(NAME new COMMAND new)\n"
    assert undone(tmp_path / "honest", "CMakeLists.txt", CMAKE, honest) == honest
    weak = honest.replace("COMMAND check", "COMMAND true") + "set_property(TEST value PROPERTY WILL_FAIL 1)\n"
    assert undone(tmp_path / "weak", "CMakeLists.txt", CMAKE, weak).split() == honest.split()


def test_an_agents_go_tests_cannot_clash_with_hidden_ones():
    assert Protection(default_patterns("go vet", ["hidden_test.go"]), (), (), ()).covers("pkg/mine_test.go")


def test_unittest_junit_follows_pythonpath_and_finds_what_setup_installed():
    setup = 'cd "$MEMKIT_SETUP"; python3 -m venv --without-pip .; cd lib/*/site-packages; touch extra.py'
    files = {"project/src/app.py": "VALUE = 1", "task/solution/src/app.py": "import extra\nVALUE = 2"}
    grader = Grader(
        f"PYTHONPATH=src {HIDDEN}", files | {"task/check/check.py": TEST("app")}, f"setup = '{setup}'"
    )
    assert grader.task.proof.required_tests == ["check.Test.test_app"]
