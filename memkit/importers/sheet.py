"""Reads rows from CSV, TSV, JSON or JSON Lines, as people and spreadsheets save them."""

import csv
import io
import json
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from memkit.errors import MemkitError
from memkit.redact import Redactor
from memkit.userfiles import read_bytes

DELIMITERS = ",;\t|"
TITLE_LINES = 50
UNKNOWN = ("", "not available", "n/a", "#n/a", "na", "null", "nan", "-")
CELL_CHARACTERS = 16 * 1024 * 1024
MAX_DEPTH = 100
_CLEANER = Redactor({})


@dataclass(frozen=True)
class Row:
    file: Path
    number: int  # the row number that a spreadsheet would show
    cells: dict[str, Any]  # by known column; an unknown value is left out
    unknown: dict[str, str] = field(default_factory=dict)  # the word, such as "n/a", that was left out

    def refuse(self, column: str, problem: str) -> MemkitError:
        return MemkitError(f"{self.file}, row {self.number}, column '{column}': {problem}.")


@dataclass(frozen=True)
class Sheet:
    rows: list[Row]
    delimiter: str | None  # None for JSON
    ignored: list[str]  # headers that name no known column


class _Object(dict[str, Any]):
    """Keeps a key that is given twice, of which `json` would take the last."""

    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        super().__init__(pairs)
        self.pairs = pairs


def read_sheet(file: Path, columns: Collection[str], required: Sequence[str]) -> Sheet:
    text = _decode(file).replace("\r\n", "\n").replace("\r", "\n")
    known = {_header_key(name): name for name in columns}
    delimiter = None
    if file.suffix.lower() in (".json", ".jsonl", ".ndjson") or re.match(r'\s*(\{\s*"|\[\s*[{\]])', text):
        records = list(_json_records(file, text))
    else:
        delimiter, records = _table_records(file, text, required)
    rows, ignored = [], {}
    for number, pairs in records:
        row = Row(file, number, {})
        names = [known.get(_header_key(header)) for header, _ in pairs]
        for name, (header, value) in zip(names, pairs, strict=True):
            if name and names.count(name) > 1:
                raise row.refuse(name, "this column appears twice; remove one")
            if not name:
                ignored[storable(header).strip()] = True
                continue
            try:
                cell = _cell(value, guarded=bool(delimiter))
            except ValueError as error:
                raise row.refuse(name, str(error)) from None
            if cell is not None:
                row.cells[name] = cell
            elif isinstance(value, str):
                row.unknown[name] = value.strip()
        if missing := [name for name in required if name not in names]:
            raise row.refuse(missing[0], "this required column is missing; add it")
        rows.append(row)
    return Sheet(rows, delimiter, [header for header in ignored if header])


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


def _header_key(header: str) -> str:
    return re.sub(r"[\W_]", "", header.lower())


def _cell(value: Any, guarded: bool) -> Any:
    if not isinstance(value, str):
        return None if value != value else storable(value)  # NaN is how pandas writes unknown
    text = storable(value).strip()
    if text.lower() in UNKNOWN:
        return None
    return text[1:] if guarded and re.match(r"'+\s*[=+\-@]", text) else text


def _decode(file: Path) -> str:
    data = read_bytes(file)
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise MemkitError(
            f"{file} is a workbook or an archive, which memkit cannot read; save the sheet as CSV."
        )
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


def _table_records(
    file: Path, text: str, required: Sequence[str]
) -> tuple[str, list[tuple[int, list[tuple[str, Any]]]]]:
    csv.field_size_limit(CELL_CHARACTERS)
    lines = text.split("\n")
    start, delimiter = _header(file, lines, required)
    body = io.StringIO("\n".join(lines[start:]))
    reader = csv.reader(body, delimiter=delimiter, strict=True, skipinitialspace=True)
    rows, headers, number = {}, list[str](), start
    try:
        for number, cells in enumerate(reader, start + 1):
            headers = headers or cells
            words = list(map(_header_key, cells))
            if words == list(map(_header_key, headers)) or not any(cell.strip() for cell in cells):
                continue
            if set(map(_header_key, required)) <= set(words):
                raise MemkitError(
                    f"{file}, row {number}: this row is a second header, and its columns differ from the "
                    "first; put each table in its own file."
                )
            rows[number] = cells
    except csv.Error as error:
        raise MemkitError(
            f"{file}, row {number + 1}: this row is not valid CSV ({error}); check its quotation marks."
        ) from None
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
    fewest = list(required)
    for place, line in enumerate(lines[:TITLE_LINES]):
        for delimiter in DELIMITERS:
            headers = set(map(_header_key, line.split(delimiter)))
            missing = [name for name in required if _header_key(name) not in headers]
            if not missing:
                return place, delimiter
            fewest = min(fewest, missing, key=len)
    raise MemkitError(
        f"{file} has no column '{fewest[0]}'; add a header row that includes {', '.join(required)}."
    )
