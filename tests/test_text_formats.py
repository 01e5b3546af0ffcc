"""Users' text stays text in every format."""

import csv
import io
import itertools
import json
import re
from html import escape

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

import memkit
from memkit.report.text import TextFormatter, one_line, table
from tests.lab import cli, imported

MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])
NAMES = ["rag|top5", "<b>wiki</b>", "=1+1", "# big", "1. *first*", "a\\|`b`", "\x1b[2j\x9b\u202e", "[x](y)"]
CONTROLS = re.compile("[\x1b\x9b\u202e]")


@pytest.fixture
def study():
    cells = {(task, name): "PPF" for task in NAMES[:4] for name in ("no-memory", "with-memory", *NAMES)}
    odd = " ".join(NAMES)
    ids = (f"\x1b[{number}J" for number in itertools.count())
    return imported(
        cells, agent=odd, model=odd, reason=odd, notes=[odd], run_id=lambda _: next(ids), tokens=5
    )


def shown(markdown):
    """The text of each block. There must be no markup within one."""
    blocks = [token.children for token in MARKDOWN.parse(markdown) if token.type in ("inline", "html_block")]
    assert {part.type for block in blocks for part in block} <= {"text"}
    return ["".join(part.content for part in block) for block in blocks]


@given(st.text("\\|`*_[]()<>&#!~+-=.:1 a\n", min_size=1).filter(str.strip))
def test_markdown_shows_any_text_as_it_is(text):
    formatter = TextFormatter(as_markdown=True)
    blocks = [formatter.heading(text), formatter.paragraph(text), formatter.paragraph(text, "- ")]
    assert shown("\n\n".join([*blocks, table([text], [[text]], as_markdown=True)])) == [one_line(text)] * 5


def test_the_markdown_report_has_each_name_in_its_own_column(study):
    texts = shown(cli("report", "study", "--format", "markdown").stdout)
    start = texts.index("split") + 1
    assert texts[start : start + 10] == ["no-memory", "with-memory", *map(one_line, sorted(NAMES))]


def test_no_output_can_steer_a_terminal_or_a_browser(study):
    report = memkit.build_report(study)
    texts = {
        name: memkit.render_report(report, name) for name in ("table", "markdown", "csv", "json", "html")
    }
    others = [memkit.render_runs(study, name) for name in ("table", "csv", "json")]
    others += [memkit.render_assessment(report.assessment, name) for name in ("table", "json")]
    others += [memkit.render_run(study, "\x1b[2J"), memkit.render_report([report, report])]
    assert not any(map(CONTROLS.search, [*texts.values(), *others]))
    assert "<b>wiki" not in texts["html"] and escape("<b>wiki</b>") in texts["html"]
    assert set(NAMES) < {cell["condition"] for cell in json.loads(texts["json"])["tasks"]}
    assert not any(cell.startswith("=") for row in csv.reader(io.StringIO(texts["csv"])) for cell in row)


def test_a_review_workbook_holds_no_formula_and_reads_back(lab):
    question = {"id": "tidy", "text": "=1+1\x1b"}
    lab.run("echo fixed > app.txt", review={"question": [question]})
    cli("review", lab.out, "--export", "sheet.xlsx")
    book = openpyxl.load_workbook("sheet.xlsx")
    assert (book.active["C2"].value, book.active["C2"].data_type) == ("=1+1\\x1b", "s")
    book.active["E2"], book.active["F2"] = True, "- a note"
    book.save("sheet.xlsx")
    assert cli("review", lab.out, "--reviewer", "ana", "--import", "sheet.xlsx").exit_code == 0
    assert lab.sql("select answer, note from labels") == [("yes", "- a note")]
