"""Importing Excel workbooks."""

import datetime
import re
import zipfile
from pathlib import Path

import openpyxl
import pytest

import memkit
from tests.lab import cli

HEADER = ["task", "condition", "passed", "elapsed_s", "tokens"]
ROWS = [["café", "no-memory", "fail", 212.5, 9000], ["café", "with-memory", "pass", None, 4000]]
RUNS = [("café", "no-memory", False, 212.5, 9000), ("café", "with-memory", True, None, 4000)]


def save(sheets=None, merge=None, **cells):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in (sheets or {"Runs": [HEADER, *ROWS]}).items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    for place, value in cells.items():
        sheet[place] = value
    if merge:
        sheet.merge_cells(merge)
    book.save("runs.xlsx")


def rewrite(pattern, replacement):
    """Changes the XML, for what other programs write and openpyxl does not."""
    with zipfile.ZipFile("runs.xlsx") as archive:
        parts = {name: archive.read(name).decode() for name in archive.namelist()}
    assert any(re.search(pattern, text) for text in parts.values())
    with zipfile.ZipFile("runs.xlsx", "w") as archive:
        for name, text in parts.items():
            archive.writestr(name, re.sub(pattern, replacement, text))


def load(*options):
    return cli("import", "runs.xlsx", "--out", "study", *options)


def runs():
    stored = memkit.open_study("study").runs()
    return [(run.task, run.condition, run.passed, run.elapsed_s, run.total_tokens) for run in stored]


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"sheets": {"Runs": [["Our study"], [], *([None, *row] for row in (HEADER, ROWS[0], [], ROWS[1]))]}},
        {"C2": False, "C3": 1, "D3": "#N/A", "E2": "9,000", "E3": 4000.0},
        {"D2": datetime.timedelta(seconds=212.5)},
        {"D2": datetime.time(0, 3, 32, 500_000)},
        {"merge": "A2:A3"},
    ],
)
def test_a_workbook_gives_the_runs_that_its_csv_would(changes):
    save(**changes)
    assert load().exit_code == 0 and runs() == RUNS
    assert Path("study/imports/00001.original.xlsx").read_bytes() == Path("runs.xlsx").read_bytes()
    Path("runs.csv").write_text(
        "\n".join(",".join(str(cell or "") for cell in row) for row in [HEADER, *ROWS])
    )
    assert "0 added, 2 already" in cli("import", "runs.csv", "--out", "study").stdout


def test_a_number_is_never_ambiguous_and_a_wrong_size_cuts_off_no_row():
    save(D2=1.234, A2=7, A3=7.0)
    rewrite('<dimension ref="A1:E3"', '<dimension ref="A1:C2"')
    assert load().exit_code == 0
    assert runs() == [("7", "no-memory", False, 1.234, 9000), ("7", "with-memory", True, None, 4000)]


def test_a_formula_gives_its_result_but_not_a_placeholder():
    save(E2="=4500*2")
    assert "sheet 'Runs', row 2, column 'tokens': the cell has a formula" in load().stderr
    rewrite(r"</f><v ?(/>|></v>)", "</f><v>0</v>")
    assert "the cell has a formula" in load().stderr
    rewrite("</f><v>0</v>", "</f><v>9000</v>")
    rewrite(' fullCalcOnLoad="1"', "")
    assert load().exit_code == 0 and runs() == RUNS


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"E3": "#DIV/0!"}, "row 3, column 'tokens': the cell shows the error #DIV/0!"),
        ({"merge": "E2:E3"}, "row 3, column 'tokens': the cell is merged"),
        ({"D2": "3:32"}, "could be minutes and seconds, or hours and minutes"),
        ({"D2": datetime.date(2026, 5, 12)}, "'2026-05-12' is not a number"),
        ({"C1": "ok"}, "has no column 'passed'"),
    ],
)
def test_what_is_unclear_in_a_workbook_is_refused(changes, words):
    save(**changes)
    result = load()
    assert result.exit_code == 1 and "runs.xlsx" in result.stderr and words in result.stderr
    assert not Path("study").exists()


def test_no_sheet_is_passed_over_in_silence():
    save({"About": [["Made by us"]], "May": [HEADER, ROWS[0]], "June": [HEADER, ROWS[1]]})
    assert "May, June; choose one with --sheet" in load().stderr
    assert "no sheet 'Jume'" in load("--sheet", "Jume").stderr
    assert [load("--sheet", name).exit_code for name in ("may", "June")] == [0, 0] and runs() == RUNS
    save({"About": [["Made by us"]], "Runs": [HEADER, *ROWS]})
    assert re.search("were not imported.*: About", load().stderr)


@pytest.mark.parametrize(
    ("content", "words"),
    [(b"\xd0\xcf\x11\xe0", "old Excel file"), (b"PK\x03\x04", "is damaged"), (b"task", "leave out --sheet")],
)
def test_what_is_no_workbook_is_refused(content, words):
    Path("runs.xlsx").write_bytes(content)
    assert words in load("--sheet", "Runs").stderr
