"""Keeps users' and agents' text as text: in a terminal, in Markdown and in a spreadsheet."""

import csv
import io
import json
import re
from collections.abc import Iterable, Sequence

from tabulate import tabulate

NOT_AVAILABLE = "not available"
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def printable(text: str) -> str:
    """Spells out the characters that could move a terminal's cursor or turn its text around."""
    return _CONTROLS.sub(lambda match: match[0].encode("unicode_escape").decode(), text.replace("\r\n", "\n"))


def one_line(text: str) -> str:
    return " ".join(printable(text).split())


def markdown(text: str) -> str:
    return re.sub(r"[\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", one_line(text))


def show_value(value: object) -> str:
    if value is None:
        return NOT_AVAILABLE
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def word(value: object) -> str:
    return ("yes" if value else "no") if isinstance(value, bool) else show_value(value)


def table(headers: Sequence[str], rows: Iterable[Sequence[str]], *, as_markdown: bool = False) -> str:
    escape = markdown if as_markdown else one_line
    cells = [[escape(cell) for cell in row] for row in rows]
    return tabulate(cells, headers, tablefmt="github" if as_markdown else "simple", disable_numparse=True)


def to_csv(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    def cell(value: object) -> str:
        text = printable(show_value(value))
        # A spreadsheet would run a cell that starts like a formula.
        return f"'{text}" if isinstance(value, str) and re.match(r"'*\s*[=+\-@]", text) else text

    output = io.StringIO()
    csv.writer(output, lineterminator="\n").writerows(
        [headers, *([cell(value) for value in row] for row in rows)]
    )
    return output.getvalue()
