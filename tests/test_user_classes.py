"""A mistake in a user's class gives a message that says where it is, in every command."""

import pytest

import memkit
from memkit.study import opening
from tests.lab import cli
from tests.user_modules import modules  # noqa: F401

# ruff: noqa: F811

MODULE = """import json, sys
import memkit

def fail():
    return json.loads("no licence")

class Agent(memkit.Agent):
    def version(self, protocol_folder):
        return "1"

    def launch(self, brief):
        return memkit.Launch(["true"], "")

class MemorySystem(memkit.MemorySystem):
    has_helper = HELPER

class Sandbox(memkit.Sandbox):
    def wrap(self, command):
        return command.arguments

class Mine(BASE):
    BODY
"""
KEYS = {
    "Agent": {"agent": {"kind": "my_class:Mine"}},
    "MemorySystem": {"memory": {"kind": "my_class:Mine"}},
    "Sandbox": {"sandbox": "my_class:Mine"},
}


@pytest.fixture
def said(lab, modules):
    def run(base, body, command="run", helper=False):
        text = MODULE.replace("BASE", base).replace("BODY", body).replace("HELPER", str(helper))
        modules.save({"my_class.py": text})
        protocol = lab.protocol(conditions=["with-memory"], **KEYS[base])
        out = [] if command in ("doctor", "plan") else ["--out", lab.out]
        result = cli(command, protocol, *out)
        assert result.exit_code == 1
        return result.output

    return run


def raising(method):
    return f"def {method}(self, *arguments): return fail()"


def assert_explains(message, method):
    assert f"`{method}` of my_class:Mine raised JSONDecodeError: Expecting value" in message
    assert "my_class.py, line 5)" in message


@pytest.mark.parametrize(
    ("base", "method", "command"),
    [
        ("Agent", "installed_files", "plan"),
        ("Agent", "programs", "run"),
        ("Agent", "shown_paths", "doctor"),
        ("Agent", "secret_variables", "doctor"),
        ("Agent", "version", "controls"),
        ("Agent", "dummy_variables", "doctor"),
        ("Agent", "launch", "doctor"),
        ("MemorySystem", "owned_paths", "plan"),
        ("MemorySystem", "default_skill", "prepare"),
        ("MemorySystem", "install_programs", "prepare"),
        ("MemorySystem", "system_version", "run"),
        ("MemorySystem", "convert_record", "run"),
        ("MemorySystem", "convert_record", "prepare"),
        ("MemorySystem", "convert_record", "doctor"),
        ("Sandbox", "wrap", "run"),
        ("Sandbox", "exit_code", "prepare"),
        ("Sandbox", "wrap", "doctor"),
    ],
)
def test_an_exception_is_explained(said, base, method, command):
    assert_explains(said(base, raising(method), command), method)


@pytest.mark.parametrize(
    ("base", "method", "body"),
    [
        ("Sandbox", "unavailable", "@staticmethod\n    def unavailable(): fail()"),
        ("Sandbox", "unavailable", "@classmethod\n    def unavailable(cls): fail()"),
        ("Sandbox", "name", "@property\n    def name(self): fail()"),
        ("Agent", "programs", "def programs(self, folder): yield fail()"),
    ],
)
def test_so_is_one_from_any_sort_of_method(said, base, method, body):
    assert_explains(said(base, body), method)


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("def version(self): return '1'", "`version` of my_class:Mine raised TypeError"),
        ("def version(self, folder): open('/absent')", "`version` of my_class:Mine raised FileNotFoundError"),
        ("def version(self, folder): sys.exit('no licence')", "raised SystemExit: no licence"),
        ("def version(self, folder): return 1.0", "`version` of my_class:Mine returned 1.0"),
        ("def programs(self, folder): pass", "`programs` of my_class:Mine returned None"),
    ],
)
def test_other_slips_are_explained(said, lab, body, words):
    assert words in said("Agent", body) and not lab.out.exists()


def test_a_step_of_the_store_says_where_it_failed(said):
    message = said("MemorySystem", raising("deliver"), "doctor")
    assert "my_class:Mine failed to deliver (JSONDecodeError" in message and "my_class.py, line 5)" in message
    assert "`default_skill` of my_class:Mine returned None" in said(
        "MemorySystem", "def default_skill(self): pass", "plan", helper=True
    )


@pytest.mark.parametrize("base", KEYS)
@pytest.mark.parametrize(
    ("body", "cause", "line"),
    [
        ("fail()", "JSONDecodeError", 5),
        ("def", "SyntaxError", 22),
        ("import my_absent", "ModuleNotFoundError: No module named 'my_absent'", 22),
        ("sys.exit(2)", "SystemExit: 2", 22),
    ],
)
def test_a_module_that_fails_to_import_is_not_said_to_be_missing(said, base, body, cause, line):
    message = said(base, body)
    assert f"my_class:Mine, whose import raised {cause}" in message
    assert f"my_class.py, line {line})" in message and "PYTHONPATH" not in message


def test_the_api_raises_memkits_error_with_the_original_as_its_cause(said, lab):
    said("Agent", raising("version"))
    with pytest.raises(memkit.MemkitError) as raised:
        memkit.run_study(lab.path, lab.out)
    assert isinstance(raised.value.__cause__, ValueError)


def test_a_study_is_assessed_without_importing_its_classes(lab, modules):
    modules.save({"my_class.py": "import memkit\nclass Mine(memkit.MemorySystem): pass\n"})
    lab.run(**KEYS["MemorySystem"])
    modules.save({"my_class.py": "raise RuntimeError"})
    assert "the module my_class differs" in " ".join(cli("assess", lab.out).stdout.split())


def test_a_fault_of_memkits_own_is_not_blamed_on_the_class(said, monkeypatch):
    monkeypatch.setattr(opening, "freeze", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        said("Agent", "pass")
