"""Reads rows from CSV, TSV, JSON, JSON Lines or a workbook, as people and spreadsheets save them."""

import json
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from memkit.errors import MemkitError
from memkit.importers.tables import Merged, csv_records, header_key, workbook_records
from memkit.importers.workbook import Uncalculated
from memkit.redact import Redactor
from memkit.userfiles import read_bytes

UNKNOWN = ("", "not available", "n/a", "#n/a", "na", "null", "nan", "<na>", "-", "\u2013", "\u2014")
FORMULA_ERROR = re.compile(r"#(DIV/0!|NAME\?|NULL!|NUM!|REF!|VALUE!|SPILL!|CALC!|ERROR!)")
ZIP, OLD_OFFICE = b"PK\x03\x04", b"\xd0\xcf\x11\xe0"
JSON_START = re.compile(r'\s*(\{\s*"|\[\s*[{\]])')
MAX_DEPTH = 100
_CLEANER = Redactor({})


@dataclass(frozen=True)
class Row:
    origin: str  # the file and, in a workbook, the sheet
    number: int  # the row number that a spreadsheet would show
    cells: dict[str, Any]  # by known column; an unknown value is left out
    unknown: dict[str, str] = field(default_factory=dict)  # the word, such as "n/a", that was left out
    merged: set[str] = field(default_factory=set)  # the columns whose value comes from a row above

    def refuse(self, column: str, problem: str) -> MemkitError:
        return MemkitError(f"{self.origin}, row {self.number}, column '{column}': {problem}.")


@dataclass(frozen=True)
class Sheet:
    rows: list[Row]
    delimiter: str | None  # None for JSON and workbooks
    ignored: list[str]  # headers that name no known column
    unread_sheets: list[str]  # those of a workbook that lack the required columns


class _Object(dict[str, Any]):
    """Keeps a key that is given twice, of which `json` would take the last."""

    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        super().__init__(pairs)
        self.pairs = pairs


def read_sheet(
    file: Path, columns: Collection[str], required: Sequence[str], title: str | None = None
) -> Sheet:
    """`title` chooses one of a workbook's sheets."""
    data, known = read_bytes(file), {header_key(name): name for name in columns}
    origin, delimiter, is_json, unread = str(file), None, False, list[str]()
    if data.startswith(ZIP):
        origin, records, unread = workbook_records(file, data, required, title)
    elif data.startswith(OLD_OFFICE):
        raise MemkitError(
            f"{file} is an old Excel file (.xls) or has a password, so memkit cannot read it; save the sheet "
            "as CSV, or as a workbook (.xlsx) without a password."
        )
    elif title is not None:
        raise MemkitError(f"{file} is not an Excel workbook, so it has no sheets; leave out --sheet.")
    else:
        text = _decode(file, data).replace("\r\n", "\n").replace("\r", "\n")
        is_json = file.suffix.lower() in (".json", ".jsonl", ".ndjson") or bool(JSON_START.match(text))
        if is_json:
            records = list(_json_records(file, text))
        else:
            delimiter, records = csv_records(file, text, required)
    rows, ignored = [], {}
    for number, pairs in records:
        row = Row(origin, number, {})
        names = [known.get(header_key(header)) for header, _ in pairs]
        for name, (header, value) in zip(names, pairs, strict=True):
            if name and names.count(name) > 1:
                raise row.refuse(name, "this column appears twice; remove one")
            if not name:
                ignored[storable(header).strip()] = True
                continue
            if isinstance(value, Merged):
                value = value.value
                row.merged.add(name)
            try:
                cell = _cell(value, from_spreadsheet=not is_json)
            except ValueError as error:
                raise row.refuse(name, str(error)) from None
            if cell is not None:
                row.cells[name] = cell
            elif isinstance(value, str):
                row.unknown[name] = value.strip()
        if missing := [name for name in required if name not in names]:
            raise row.refuse(missing[0], "this required column is missing; add it")
        rows.append(row)
    return Sheet(rows, delimiter, [header for header in ignored if header], unread)


def storable(value: Any) -> Any:
    """Cleans parsed JSON so that pydantic and SQLite can save it. Raises ValueError if it is too deep."""
    level = [value]
    for _ in range(MAX_DEPTH):
        inner = (
            one.values() if isinstance(one, dict) else one for one in level if isinstance(one, dict | list)
        )
        if not (level := [item for items in inner for item in items]):
            return _CLEANER.value(value)
    raise ValueError(f"the value is nested over {MAX_DEPTH} levels deep; flatten it")


def _cell(value: Any, from_spreadsheet: bool) -> Any:
    if isinstance(value, Uncalculated):
        raise ValueError(
            "the cell has a formula, but the file does not hold its result; recalculate the workbook in a "
            "spreadsheet program and save it again"
        )
    if not isinstance(value, str):
        return None if value != value else storable(value)  # NaN is how pandas writes unknown
    text = storable(value).strip()
    if text.lower() in UNKNOWN:
        return None
    if from_spreadsheet and FORMULA_ERROR.fullmatch(text):
        raise ValueError(f"the cell shows the error {text}; correct its formula, or empty the cell")
    return text[1:] if from_spreadsheet and re.match(r"'+\s*[=+\-@]", text) else text


def _decode(file: Path, data: bytes) -> str:
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError:
        if json.detect_encoding(data) != "utf-8":
            raise MemkitError(f"{file} is damaged or mixes encodings; save it again as UTF-8.") from None
        return data.decode("cp1252", errors="replace")


def _json_records(file: Path, text: str) -> Iterator[tuple[int, list[tuple[str, Any]]]]:
    decoder, values = json.JSONDecoder(object_pairs_hook=_Object), []
    at = len(text) - len(text.lstrip())
    while at < len(text):
        try:
            value, at = decoder.raw_decode(text, at)
        except (ValueError, RecursionError) as error:
            raise MemkitError(
                f"{file} is not valid JSON ({error}); correct the syntax at that position."
            ) from None
        values += value if isinstance(value, list) else [value]
        while at < len(text) and text[at].isspace():
            at += 1
    for number, value in enumerate(values, 1):
        if not isinstance(value, _Object):
            raise MemkitError(
                f"{file}, row {number}: this row is not a JSON object; write one object for each row."
            )
        yield number, value.pairs
