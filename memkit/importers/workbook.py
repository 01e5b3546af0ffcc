"""Reads the sheets of an Excel workbook as grids of plain values."""

import datetime
import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from memkit.errors import MemkitError


class Uncalculated:
    """Stands for a formula that was saved without its result."""


@dataclass(frozen=True)
class Grid:
    title: str
    rows: dict[int, list[Any]]  # by row number, without the empty rows; an empty cell is ""
    merges: list[tuple[range, int]]  # the row numbers of each merged cell, and the index of its first column


def read_grids(file: Path, data: bytes) -> list[Grid]:
    try:
        # openpyxl warns of each feature that it would drop on saving, such as a list of allowed values.
        with warnings.catch_warnings(action="ignore"):
            return list(_grids(data))
    except ImportError:
        raise
    except Exception:  # what openpyxl raises depends on which part of the archive is wrong
        raise MemkitError(
            f"{file} is damaged, or is an archive or a kind of workbook that memkit cannot read; save the "
            "sheet as CSV or as an Excel workbook (.xlsx)."
        ) from None


def _grids(data: bytes) -> Iterator[Grid]:
    import openpyxl  # slow to load, and most sheets are text

    # One reading gives the results of formulas. Only the other says where formulas and merged cells are.
    results = openpyxl.load_workbook(io.BytesIO(data), data_only=True, read_only=True)
    layout = openpyxl.load_workbook(io.BytesIO(data))
    # A library that writes formulas may store 0 as each result, and ask Excel to calculate on opening.
    # openpyxl reports that request even where the file lacks it, so look at the file itself.
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        never_calculated = re.search(rb'fullCalcOnLoad="(1|true)"', archive.read("xl/workbook.xml"))
    for sheet in layout.worksheets:
        stored: Any = results[sheet.title]
        stored.reset_dimensions()  # a wrong size in the file would cut rows off
        rows = {}
        for number, cells in enumerate(stored.iter_rows(), 1):
            values = list(map(_plain, cells))
            for index, cell in enumerate(cells):
                lacking = cell.value is None and cell.data_type != "str"  # "str": the result is empty text
                suspect = lacking or (never_calculated and cell.value == 0)
                if suspect and hasattr(cell, "row") and sheet.cell(number, index + 1).data_type == "f":
                    values[index] = Uncalculated()
            if any(str(value).strip() for value in values):
                rows[number] = values
        merges = [(range(one.min_row, one.max_row + 1), one.min_col - 1) for one in sheet.merged_cells.ranges]
        yield Grid(sheet.title, rows, merges)


def _plain(cell: Any) -> Any:
    """The text that the cell would have in a CSV file. A number stays one, so that it is never ambiguous."""
    value = cell.value
    if isinstance(value, datetime.time):
        value = datetime.datetime.combine(datetime.date.min, value) - datetime.datetime.min
    if isinstance(value, datetime.timedelta):
        minutes, seconds = divmod(value.total_seconds(), 60)
        hours_and_minutes = f"{minutes // 60:.0f}:{minutes % 60:02.0f}"
        # Excel takes a typed 3:32 for hours and minutes, whatever was meant, and then shows no seconds.
        shows_seconds = seconds or "ss" in cell.number_format.lower()
        return f"{hours_and_minutes}:{seconds:06.3f}" if shows_seconds else hours_and_minutes
    if isinstance(value, datetime.date):
        return value.isoformat().removesuffix("T00:00:00")
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, float) and value.is_integer():
        return int(value)
    return "" if value is None else value
