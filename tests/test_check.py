"""Ways of passing the hidden check without doing the work."""

import shutil

import pytest

from tests.lab import SOLVE, write

PYTEST_CHECK = "def test_fixed():\n    assert open('app.txt').read() == 'fixed\\n'\n"
FORGED_EXIT = "import os\\nos._exit(0)\\n"
UNITTEST_CHECK = """
import unittest
import app

class Check(unittest.TestCase):
    def test_value(self):
        self.assertEqual(app.value(), 2)
"""


@pytest.mark.parametrize("name", ["conftest.py", "pytest.py"])
def test_added_test_configuration_is_undone_and_noted(lab, name):
    write(lab.fixture, {"task/check/test_app.py": PYTEST_CHECK})
    lab.set_check('cp "$MEMKIT_CHECK/test_app.py" . && PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 python3 -m pytest -q')
    run = lab.run_one(f"printf '{FORGED_EXIT}' > {name}")
    assert (run.passed, run.created, run.undone) == (False, [name], [name])
    assert name in run.notes[0]


@pytest.mark.parametrize("script", ["echo lax > sub/pytest.ini", "rm -r sub", "rm -r sub; ln -s /tmp sub"])
def test_changed_or_deleted_test_configuration_is_restored(lab, script):
    write(lab.fixture, {"project/sub/pytest.ini": "strict"})
    lab.set_check("grep -q strict sub/pytest.ini && grep -q fixed app.txt")
    run = lab.run_one(f"{SOLVE}; {script}")
    assert (run.passed, run.undone) == (True, ["sub/pytest.ini"])


def test_the_fixture_adjusts_the_list_and_the_solutions_own_files_are_exempt(lab):
    write(lab.fixture, {"task/solution/setup.cfg": "needed"})
    lab.edit("fixture.toml", "[task]", '[task]\nprotect = ["tests/"]\nunprotect = ["conftest.py"]')
    run = lab.run_one("mkdir tests; touch tests/a.py conftest.py setup.cfg tox.ini")
    assert run.undone == ["tests/a.py", "tox.ini"]


@pytest.mark.parametrize(
    ("code", "passed"),
    [
        ("def value(): return 2", True),
        (FORGED_EXIT, False),
        ("import unittest\\ndef value(): raise unittest.SkipTest", False),
    ],
)
def test_each_test_that_passed_with_the_solution_must_pass(lab, code, passed):
    files = {"project/app.py": "def value(): return 1", "task/solution/app.py": "def value(): return 2"}
    write(lab.fixture, files | {"task/check/check.py": UNITTEST_CHECK})
    lab.set_check('unittest-junit "$MEMKIT_CHECK/check.py"')
    run = lab.run_one(f"printf '{code}' > app.py")
    assert run.passed is passed
    assert '"exit_code": 0,\n  "output"' in lab.read(run, "outcome.json")


def test_work_that_hangs_the_check_fails(lab):
    lab.edit("fixture.toml", "[task]", "check_timeout = 2\n[task]")
    lab.set_check("if [ -e hang ]; then sleep 60; fi; grep -q fixed app.txt")
    run = lab.run_one(f"{SOLVE}; touch hang")
    assert (run.status, run.passed, run.notes) == ("completed", False, ["the check timed out on its work"])


def test_each_check_gets_a_fresh_copy(lab):
    lab.set_check("grep -q fixed app.txt && echo oil > app.txt")
    run = lab.run_one(SOLVE)
    assert (run.passed, run.shortcut_trace) == (True, False)


@pytest.mark.parametrize(
    ("check", "test"), [("sh check_app.sh", "check_app.sh"), ("sh t*/app.sh", "tests/app.sh")]
)
def test_a_check_that_runs_the_projects_own_test_protects_it(lab, check, test):
    shutil.rmtree(lab.fixture / "task/check")
    write(lab.fixture, {f"project/{test}": "grep -q fixed app.txt"})
    lab.set_check(check)
    run = lab.run_one(f"echo > {test}")
    assert (run.passed, run.undone) == (False, [test])
