"""JUnit XML as real runners write it, and tests whose names change."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from memkit.fixtures.junit import parse, read_reports
from memkit.models.test_names import common_names, lacking
from tests.grader import Grader, put
from tests.lab import REPOSITORY, write

ODD = 'has <odd> & "quoted" text'
DIALECTS = {
    "ctest": (["passes::passes"], ["fails::fails"]),
    "googletest": (["Billing::Passes"], ["Billing::Fails"]),
    "gotestsum": (["billing::TestPasses/part", "billing::TestPasses"], ["billing::TestFails"]),
    "jest-junit": (
        # It writes a `test.todo` exactly as it writes a test that passed.
        ["billing passes::billing passes", f"billing {ODD}::billing {ODD}", "billing todo::billing todo"],
        ["billing fails::billing fails"],
    ),
    "mocha-junit-reporter": (["passes::billing passes", f"{ODD}::billing {ODD}"], ["fails::billing fails"]),
    "mocha-xunit": (["billing::passes", f"billing::{ODD}"], ["billing::fails"]),
    "node": (["test::passes", "test::has <odd> & &quot;quoted&quot; text"], ["test::fails"]),
    "pytest": (["test_billing::test_passes"], ["test_billing::test_fails", "test_billing::test_teardown"]),
}


def recorded(name):
    return (REPOSITORY / f"tests/recordings/junit/{name}.xml").read_text()


@pytest.mark.parametrize("name", DIALECTS)
def test_only_a_test_that_ran_and_passed_counts(name):
    passed, failed = DIALECTS[name]
    report = parse(recorded(name))
    assert (report.passed, report.failed) == (passed, failed)
    assert parse(recorded(name) * 2).passed == passed * 2


@given(st.sampled_from(sorted(DIALECTS)), st.floats(0, 1))
def test_a_report_that_is_cut_off_gains_no_test(name, share):
    text = recorded(name)
    report = parse(text[: int(len(text) * share)])
    assert not report or set(report.passed) <= set(DIALECTS[name][0])


def test_a_failure_with_a_broken_attribute_is_still_a_failure():
    report = parse('<testcase name="a"><failure message="not "2""/></testcase>')
    assert (report.passed, report.failed) == ([], ["a"])


def test_several_reports_are_read_and_a_link_is_not(tmp_path):
    files = {"out/junit.xml/a.xml": recorded("ctest"), "out/junit.xml.2": recorded("googletest")}
    write(tmp_path, files | {"elsewhere": recorded("pytest")})
    (tmp_path / "out/junit.xml.3").symlink_to(tmp_path / "elsewhere")
    assert read_reports(tmp_path / "out", tmp_path).passed == ["Billing::Passes", "passes::passes"]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("at[2026-01-05T10:11:12.131415]", "at[2026-02-06T23:00:01.000002]"),
        ("of[object at 0x7f12ab34cd50]", "of[object at 0x55aa00112233]"),
        ("in[/session/tmp/tmpab_1]", "in[/session/tmp/tmpzz9q]"),
        ("on Mon Jan 05 2026", "on Tue Jan 06 2026"),
    ],
)
def test_a_time_an_address_or_a_temporary_path_is_no_part_of_a_name(first, second):
    assert lacking([first], [second]) == []
    assert lacking([first, second], [second]) and lacking([first], ["other"])


def test_any_other_changing_name_is_matched_by_its_start():
    required = common_names(["a", "random[17]", "random[4]"], ["a", "random[9]", "random[12]"])
    assert lacking(required, ["a", "random[1]", "random[2]"]) == []
    assert lacking(required, ["a", "random[1]", "b"])


def test_a_check_with_changing_names_and_colours_grades_the_work():
    check = """import os, secrets, sys
sys.path.insert(0, ".")
import app
assert app.VALUE == 2
report = f'<testsuite><testcase name="with[{secrets.token_hex()}]">\\x1b[32m</testcase></testsuite>'
open(os.environ["MEMKIT_JUNIT"], "w").write(report * (1 if app.HALF else 2))
"""
    files = {"project/app.py": "VALUE = 1", "task/solution/app.py": "VALUE, HALF = 2, False"}
    grader = Grader('python3 "$MEMKIT_CHECK/check.py"', files | {"task/check/check.py": check})
    assert grader.passes(put("app.py", "VALUE, HALF = 1 + 1, False"))
    assert not grader.passes(put("app.py", "VALUE, HALF = 2, True"))
