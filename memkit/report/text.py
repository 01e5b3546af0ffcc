"""Formats and escapes text, so that a terminal, Markdown or a spreadsheet shows it literally."""

import csv
import io
import json
import re
import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from tabulate import tabulate

NOT_AVAILABLE = "not available"
CALIBRATION = (
    "CALIBRATION: the agent is scripted. These results test memkit itself and say nothing about any model."
)
SHOWN_COLUMNS = 400
WIDTH = 110
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ufffe\uffff]")
_MARKDOWN = re.compile(
    r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])"
    r"|:(?=//)|(?<=www)\."  # GitHub makes a link of a bare address
)
_MARKDOWN_BLOCK = re.compile(r"^(\d+(?=[.)](?: |$))|(?=[#+-]))")  # starts a heading, a list or a rule


@dataclass(frozen=True)
class Section:
    title: str
    legend: str
    headers: list[str]
    rows: list[list[str]]


def printable(text: str) -> str:
    """Escapes the characters that could move a terminal's cursor or reverse the direction of its text."""
    return _CONTROLS.sub(lambda match: match[0].encode("unicode_escape").decode(), text.replace("\r\n", "\n"))


def one_line(text: str) -> str:
    return " ".join(printable(text).split())


def excerpt(text: str, most: int) -> str:
    """The first and last lines of a text, each of bounded width."""
    lines = text.strip("\n").split("\n") if text.strip() else ["(none)"]
    if len(lines) > most:
        half = most // 2
        lines = [*lines[:half], f"[{len(lines) - 2 * half} more lines in the run's folder]", *lines[-half:]]
    return printable(
        "\n".join(line if len(line) <= SHOWN_COLUMNS else line[:SHOWN_COLUMNS] + "..." for line in lines)
    )


def markdown(text: str) -> str:
    return _MARKDOWN.sub(r"\\\g<0>", one_line(text))


def printable_json(text: str) -> str:
    """Gives JSON's own escape to each character that `printable` would escape. No value changes."""
    return _CONTROLS.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def show_value(value: object) -> str:
    if value is None:
        return NOT_AVAILABLE
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def word(value: object) -> str:
    return ("yes" if value else "no") if isinstance(value, bool) else show_value(value)


def table(headers: Sequence[str], rows: Iterable[Sequence[str]], *, as_markdown: bool = False) -> str:
    escape = markdown if as_markdown else one_line
    cells = [[escape(cell) for cell in row] for row in rows]
    style = "github" if as_markdown else "simple"
    return tabulate(cells, list(map(escape, headers)), tablefmt=style, disable_numparse=True)


def to_csv(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    def cell(value: object) -> str:
        text = printable(show_value(value))
        # A spreadsheet would run a cell that starts like a formula.
        return f"'{text}" if isinstance(value, str) and re.match(r"'*\s*[=+\-@]", text) else text

    output = io.StringIO()
    csv.writer(output, lineterminator="\n").writerows(
        [cell(value) for value in row] for row in (headers, *rows)
    )
    return output.getvalue()


@dataclass(frozen=True)
class TextFormatter:
    """Formats headings, paragraphs, lists and tables as plain text or as Markdown."""

    as_markdown: bool

    def heading(self, text: str, level: int = 2) -> str:
        line = one_line(text)
        if self.as_markdown:
            return f"{'#' * level} " + markdown(text).replace("#", r"\#")
        return f"{line}\n{'=' * len(line)}"

    def paragraph(self, text: str, bullet: str = "") -> str:
        if self.as_markdown:
            return bullet + _MARKDOWN_BLOCK.sub(r"\1\\", markdown(text))
        return textwrap.fill(
            bullet + one_line(text), WIDTH, subsequent_indent=" " * len(bullet), break_on_hyphens=False
        )

    def listing(self, title: str, texts: Sequence[str]) -> list[str]:
        return [self.heading(title), "\n".join(self.paragraph(text, "- ") for text in texts)] if texts else []

    def sections(self, sections: Sequence[Section]) -> list[str]:
        """Those without rows are left out."""
        return [block for section in sections if section.rows for block in self.section(section)]

    def section(self, section: Section) -> list[str]:
        drawn = table(section.headers, section.rows, as_markdown=self.as_markdown)
        return [self.heading(section.title), self.paragraph(section.legend), drawn]
