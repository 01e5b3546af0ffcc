"""Finds the header and the rows of a table, in CSV text or in a workbook."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from memkit.errors import MemkitError
from memkit.importers.workbook import Grid, read_grids
from memkit.userfiles import suggest

DELIMITERS = ",;\t|"
TITLE_LINES = 50
CELL_CHARACTERS = 16 * 1024 * 1024
Records = list[tuple[int, list[tuple[str, Any]]]]  # each row's number, and its headers with their values


@dataclass(frozen=True)
class Merged:
    """A value that a row shares with the row above it, because their cells are merged."""

    value: Any


def header_key(header: str) -> str:
    return re.sub(r"[\W_]", "", header.lower())


def workbook_records(
    file: Path, data: bytes, required: Sequence[str], title: str | None
) -> tuple[str, Records, list[str]]:
    """The origin and records of the one sheet to read, and the titles of those that were passed over."""
    grids = [grid for grid in read_grids(file, data) if grid.rows]
    titles = [grid.title for grid in grids]
    if title is not None and not (grids := [one for one in grids if one.title.lower() == title.lower()]):
        raise MemkitError(f"{file} has no sheet '{title}' with data; {suggest(title, titles)}")
    lines = [(grid, n) for grid in grids for n in list(grid.rows)[:TITLE_LINES]]
    lacking = [_lacking(grid.rows[n], required) for grid, n in lines]
    starts: dict[str, tuple[Grid, int]] = {}
    for (grid, number), missing in zip(lines, lacking, strict=True):
        if not missing:
            starts.setdefault(grid.title, (grid, number))
    if not starts:
        raise _no_header(file, lacking, required)
    if len(starts) > 1:
        raise MemkitError(
            f"{file} has several sheets with the columns {', '.join(required)}: {', '.join(starts)}; choose "
            "one with --sheet."
        )
    ((grid, start),) = starts.values()
    origin, headers = f"{file}, sheet '{grid.title}'", list(map(str, grid.rows[start]))
    rows = _data_rows(origin, headers, ((n, row) for n, row in grid.rows.items() if n > start), required)
    rows = {number: cells + [""] * len(headers) for number, cells in rows.items()}
    for numbers, column in grid.merges:
        if numbers[0] in rows and column < len(headers):
            for number in rows.keys() & numbers[1:]:
                rows[number][column] = Merged(rows[numbers[0]][column])
    records = [(number, list(zip(headers, cells, strict=False))) for number, cells in rows.items()]
    return origin, records, [one.title for one in grids if one is not grid]


def _data_rows(
    origin: str, headers: Sequence[str], rows: Iterable[tuple[int, list[Any]]], required: Sequence[str]
) -> dict[int, list[Any]]:
    """Leaves out empty rows and repeats of the header."""
    found, names = {}, list(map(header_key, headers))
    for number, cells in rows:
        texts = list(map(str, cells))
        if list(map(header_key, texts)) == names or not any(text.strip() for text in texts):
            continue
        if not _lacking(texts, required):
            raise MemkitError(
                f"{origin}, row {number}: this row is a second header, and its columns differ from the "
                "first; put each table in its own file."
            )
        found[number] = cells
    return found


def csv_records(file: Path, text: str, required: Sequence[str]) -> tuple[str, Records]:
    csv.field_size_limit(CELL_CHARACTERS)
    lines = text.split("\n")
    start, delimiter = _header(file, lines, required)
    body = io.StringIO("\n".join(lines[start:]))
    reader = csv.reader(body, delimiter=delimiter, strict=True, skipinitialspace=True)
    parsed: list[list[str]] = []
    try:
        for cells in reader:
            parsed.append(cells)
    except csv.Error as error:
        raise MemkitError(
            f"{file}, row {start + len(parsed) + 1}: this row is not valid CSV ({error}); check its "
            "quotation marks."
        ) from None
    headers = parsed[0]
    rows = _data_rows(str(file), headers, enumerate(parsed[1:], start + 2), required)
    # Some programs end every row with a delimiter, which is harmless. If only some rows have an extra cell,
    # an unquoted value such as 12,5 may have shifted the rest.
    width = max(len(headers), min(map(len, rows.values()), default=0))
    for number, cells in rows.items():
        pushed = len(cells) > width and cells[len(headers) - 1].strip()
        if pushed or any(cell.strip() for cell in cells[len(headers) :]):
            raise MemkitError(
                f"{file}, row {number}: this row has more cells than the header; put quotes around any "
                f"value that contains '{delimiter}', or remove the extra '{delimiter}'."
            )
    padding = [""] * len(headers)
    return delimiter, [(n, list(zip(headers, cells + padding, strict=False))) for n, cells in rows.items()]


def _header(file: Path, lines: Sequence[str], required: Sequence[str]) -> tuple[int, str]:
    """The first line that names every required column, and the delimiter under which it does."""
    lacking = []
    for place, line in enumerate(lines[:TITLE_LINES]):
        for delimiter in DELIMITERS:
            lacking.append(_lacking(line.split(delimiter), required))
            if not lacking[-1]:
                return place, delimiter
    if any("\0" in line for line in lines):
        raise MemkitError(
            f"{file} is neither text nor an Excel workbook; save it as CSV, TSV, JSON, JSON Lines or .xlsx."
        )
    raise _no_header(file, lacking, required)


def _lacking(cells: Iterable[Any], required: Sequence[str]) -> list[str]:
    headers = {header_key(str(cell)) for cell in cells}
    return [name for name in required if header_key(name) not in headers]


def _no_header(file: Path, lacking: Sequence[Sequence[str]], required: Sequence[str]) -> MemkitError:
    """Names a column that the likeliest header lacks."""
    fewest = min(lacking, key=len, default=required)
    return MemkitError(
        f"{file} has no column '{fewest[0]}'; add a header row that includes {', '.join(required)}."
    )
