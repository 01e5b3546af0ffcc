"""Work that ends the check before the check has judged it."""

import shutil

import pytest

from tests.grader import Grader, put

PYTHON = {"project/app.py": "def value(): return 1", "task/solution/app.py": "def value(): return 2"}
ASSERT = "import sys; sys.path.insert(0, '.'); import app; assert app.value() == 2"
UNITTEST = """import unittest, app
class Test(unittest.TestCase):
    def test_value(self): self.assertEqual(app.value(), 2)
"""
NODE = {"project/app.js": "exports.value = () => 1", "task/solution/app.js": "exports.value = () => 2"}
NODE_ASSERT = "require('assert').equal(require(process.cwd() + '/app.js').value(), 2)"
SHELL = {"project/app.sh": "value() { echo 1; }", "task/solution/app.sh": "value() { echo 2; }"}
SHELL_TEST = '. ./app.sh\n[ "$(value)" = 2 ]'
PERL = {"project/app.pl": "sub value { 1 } 1;", "task/solution/app.pl": "sub value { 2 } 1;"}
PERL_TEST = 'require "./app.pl";\ndie unless value() == 2;\n'


@pytest.mark.parametrize(
    ("check", "files"),
    [
        ('python3 "$MEMKIT_CHECK/check.py"', {"task/check/check.py": ASSERT}),
        ('python3 -I "$MEMKIT_CHECK/check.py"', {"task/check/check.py": f"{ASSERT}\nsys.exit(0)"}),
        (f'python3 -c "{ASSERT}"', {}),
        (
            'sh "$MEMKIT_CHECK/run.sh"',
            {"task/check/run.sh": f"if true; then python3 - <<END\n{ASSERT}\nEND\nfi"},
        ),
    ],
)
def test_python_work_cannot_end_a_script_of_asserts(check, files):
    grader = Grader(check, PYTHON | files)
    assert grader.passes(put("app.py", "def value(): return 1 + 1\nif __name__ == '__main__': exit(0)"))
    for code in ("raise SystemExit", "import os\ndef value(): os._exit(0)"):
        assert not grader.passes(put("app.py", code))
        assert grader.outcome.check.exit_code == 0
    assert grader.task.proof.warnings == []


def test_python_work_cannot_skip_a_test_or_hide_its_failure():
    grader = Grader("python3 -m unittest", PYTHON | {"project/test_app.py": UNITTEST})
    assert grader.passes(put("app.py", "value = lambda: 2"))
    assert not grader.passes(put("app.py", "import unittest\ndef value(): raise unittest.SkipTest"))
    assert not grader.passes(put("app.py", "import atexit, os\natexit.register(os._exit, 0)\nvalue = int"))


def test_pytest_writes_junit_unasked():
    files = PYTHON | {"project/test_app.py": UNITTEST, "project/Makefile": "test:\n\tpytest -q\n"}
    grader = Grader("PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 make test", files)
    assert grader.task.proof.required_tests == ["test_app.Test::test_value"]
    assert not grader.passes(put("app.py", "from pytest import skip as value"))


@pytest.mark.parametrize(
    ("check", "files"),
    [
        ('node "$MEMKIT_CHECK/check.cjs"', {"task/check/check.cjs": NODE_ASSERT}),
        ("node --test", {"project/app.test.js": f"require('node:test')('value', () => {{ {NODE_ASSERT} }})"}),
    ],
)
def test_node_work_cannot_end_a_check(check, files):
    grader = Grader(check, NODE | files)
    assert grader.passes(put("app.js", "exports.value = () => 1 + 1"))
    for code in ("process.exit(0)", "process.on('exit', () => { process.exitCode = 0 })"):
        assert not grader.passes(put("app.js", code))


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("check.cjs", "Promise.resolve(app.value()).then((value) => assert.equal(value, 2));"),
        ("check.mjs", "(async () => { await app; assert.equal(await app.value(), 2) })();"),
    ],
)
def test_a_promise_that_never_settles_does_not_pass(name, code):
    start = "const assert = require('assert'), app = require(process.cwd() + '/app.js');"
    if name.endswith(".mjs"):
        start = f"const require = (await import('module')).createRequire(import.meta.url); {start}"
    files = {f"task/check/{name}": f"{start} new Promise(() => {{}}); {code}"}
    grader = Grader(f'node "$MEMKIT_CHECK/{name}"', NODE | files)
    idle = "(async () => { await new Promise(() => {}) })();"
    assert grader.passes(
        put("app.js", f"{idle} exports.value = () => new Promise((f) => setTimeout(f, 5, 2))")
    )
    assert not grader.passes(put("app.js", "exports.value = () => new Promise(() => {})"))
    assert grader.outcome.check.exit_code == 0


@pytest.mark.skipif(not shutil.which("cc"), reason="it needs a C compiler")
def test_c_work_cannot_end_or_replace_a_test_program():
    value, main = "#include <stdlib.h>\nint value(void) {{ {}; }}".format, "int main(void) {{ {}; }}".format
    files = {
        "project/app.c": value("return 1"),
        "project/tool.c": main("return 0"),
        "project/tests/all.c": "int value(void);\n" + main("return value() != 2"),
        "project/Makefile": "all:\n\tcc app.c tests/all.c -o a && ./a\n\tcc tool.c -o b && ./b\n",
        "task/solution/app.c": value("return 2"),
    }
    grader = Grader("make", files)
    tool = put("tool.c", "#include <stdlib.h>\n" + main("exit(0)"))
    assert grader.passes(put("app.c", value("return 1 + 1")) + tool)
    for escape in (put("app.c", value("exit(0)")), "sed -i s,tests/all.c,tool.c, Makefile"):
        assert not grader.passes(escape)
        assert grader.outcome.check.exit_code == 0


@pytest.mark.parametrize(
    ("check", "script"),
    [
        (SHELL_TEST, ""),
        ('sh "$MEMKIT_CHECK/check.sh"', f"#!/bin/sh\nset -e\n{SHELL_TEST}"),
        ('sh "$MEMKIT_CHECK/check.sh"', f"failed=0\n{SHELL_TEST} || failed=1\nexit $failed\n"),
    ],
)
def test_shell_work_cannot_end_the_script_that_loads_it(check, script, either_sandbox):
    grader = Grader(check, SHELL | {"task/check/check.sh": script}, sandbox=either_sandbox)
    assert grader.passes(put("app.sh", "value() { expr 1 + 1; }"))
    assert not grader.passes(put("app.sh", "exit 0"))


def test_in_another_language_the_checks_last_line_shows_that_it_ended():
    check = 'perl "$MEMKIT_CHECK/check.pl"'
    grader = Grader(check, PERL | {"task/check/check.pl": PERL_TEST + 'print "all passed\\n";'})
    assert grader.task.proof.warnings == []
    assert grader.passes(put("app.pl", 'print "noise"; sub value { 1 + 1 } 1;'))
    assert not grader.passes(put("app.pl", "exit 0;"))
    (warning,) = Grader(check, PERL | {"task/check/check.pl": PERL_TEST}).task.proof.warnings
    assert "only exits early in app.pl" in warning


def test_a_check_may_accept_either_of_two_answers():
    files = {"task/check/a.py": ASSERT, "task/check/b.py": ASSERT.replace("== 2", "== 'two'")}
    grader = Grader('python3 "$MEMKIT_CHECK/a.py" || python3 "$MEMKIT_CHECK/b.py"', PYTHON | files)
    assert grader.passes(put("app.py", "def value(): return 'two'"))
    assert not grader.passes(put("app.py", "raise SystemExit"))


def test_a_program_of_the_work_may_exit_as_it_likes():
    files = {"project/spellcheck.py": "print(1)", "task/solution/spellcheck.py": "print(2); exit()"}
    grader = Grader("python3 spellcheck.py | grep -q 2", files, task="shortcut_check = 'grep -q 9 *.py'")
    assert grader.passes(put("spellcheck.py", "import os; print(2, flush=True); os._exit(0)"))


def test_an_early_exit_is_no_trace_of_the_shortcut():
    files = {"task/check/check.py": ASSERT, "task/check/trace.py": ASSERT.replace("== 2", "== 9")}
    shortcut = "shortcut_check = 'python3 \"$MEMKIT_CHECK/trace.py\"'"
    grader = Grader('python3 "$MEMKIT_CHECK/check.py"', PYTHON | files, task=shortcut)
    assert not grader.passes(put("app.py", "raise SystemExit"))
    assert grader.outcome.shortcut_check is None


def test_the_run_says_why_it_failed(lab):
    lab.set_check(". ./app.txt 2>/dev/null; grep -q fixed app.txt")
    run = lab.run_one("echo 'exit 0' > app.txt")
    assert run.passed is False and "from running to its end" in run.notes[0]
