"""The per-task table as LaTeX. It needs no package."""

from collections.abc import Iterator, Sequence

from tabulate import tabulate

from memkit.errors import MemkitError
from memkit.report.model import Report
from memkit.report.sections import grid, parts_of
from memkit.report.text import Section, one_line

ROWS_PER_TABLE = 40  # a float cannot break across pages
CONDITIONS_PER_TABLE = 3  # besides the baseline
ESCAPES = str.maketrans(
    {
        **{character: "\\" + character for character in "&%$#_{}"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        # At the start of a row these would be read as options of the line break before it.
        "[": "{[}",
        "*": "{*}",
    }
)


def escape(text: str) -> str:
    return one_line(text).translate(ESCAPES).replace("--", "-{}-")


def report_latex(reports: Sequence[Report]) -> str:
    tables = []
    for report in reports:
        for part, label in parts_of(report):
            section = grid(part)
            caption = " ".join(filter(None, (f"{report.name}{label}.", section.legend, report.notice)))
            for number, (headers, *rows) in enumerate(_pieces(section, len(part.conditions))):
                body = tabulate(rows, headers, "latex_raw", disable_numparse=True)
                text = escape(caption + (" (Continued.)" if number else ""))
                tables.append(
                    f"\\begin{{table}}\n\\centering\n\\small\n\\caption{{{text}}}\n{body}\n\\end{{table}}\n"
                )
    if not tables:
        raise MemkitError(
            "The latex format holds the per-task table, and no task has been run. Use another format."
        )
    return "\n".join(tables)


def _pieces(section: Section, conditions: int) -> Iterator[list[list[str]]]:
    """Tables that fit on a page, each with its header. Every one has the task and the baseline."""
    shared = len(section.headers) - conditions + 1
    for left in range(shared, max(len(section.headers), shared + 1), CONDITIONS_PER_TABLE):
        for top in range(0, len(section.rows), ROWS_PER_TABLE):
            rows = [section.headers, *section.rows[top : top + ROWS_PER_TABLE]]
            yield [list(map(escape, row[:shared] + row[left : left + CONDITIONS_PER_TABLE])) for row in rows]
