"""Reads a sheet's numbers, and refuses ambiguous ones such as 1,234."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

AMBIGUOUS = re.compile(r"[1-9]\d{0,2}([.,])\d{3}")  # a decimal mark or a thousands separator
SPACED = re.compile(r"\d{1,3}([\s'\u2019]\d{3})+([.,]\d+)?")
CLOCK = re.compile(r"(\d{1,6}):([0-5]\d)(?::([0-5]\d(?:[.,]\d+)?))?")
LARGEST = 2**53


@dataclass(frozen=True)
class Numbers:
    decimal_mark: str | None  # None: the file does not show which

    @staticmethod
    def of(decimals: Iterable[Any], delimiter: str | None) -> "Numbers":
        """`decimals` are the cells of the columns that may hold fractions."""
        texts = (_bare(value) for value in decimals if isinstance(value, str) and ":" not in value)
        marks = {mark for text in texts if not AMBIGUOUS.fullmatch(text) and (mark := _decimal_mark(text))}
        if len(marks) == 1:
            return Numbers(marks.pop())
        return Numbers(None if marks else "," if delimiter == ";" else ".")

    def read(self, value: Any, whole: bool) -> float:
        """Raises ValueError with a message that says how to fix the value."""
        number = value if type(value) in (int, float) else self._parse(_bare(str(value)), whole)
        if not (0 <= number < LARGEST and math.isfinite(number)):
            raise ValueError(
                f"{value!r} is out of range; give a number that is at least 0 and less than 2^53"
            )
        if whole and number != int(number):
            raise ValueError(f"{value!r} is not a whole number; correct it")
        return int(number) if whole else float(number)

    def read_seconds(self, value: Any) -> float:
        """Also reads a duration as spreadsheets show it, such as 0:03:32."""
        if not (clock := CLOCK.fullmatch(str(value))):
            return self.read(value, whole=False)
        if clock[3] is None:
            raise ValueError(
                f"'{value}' could be minutes and seconds, or hours and minutes; write it as h:mm:ss, or as a "
                "number of seconds"
            )
        return round(3600 * int(clock[1]) + 60 * int(clock[2]) + float(clock[3].replace(",", ".")), 6)

    def _parse(self, text: str, whole: bool) -> float:
        mark = _decimal_mark(text)
        if ambiguous := AMBIGUOUS.fullmatch(text):
            if self.decimal_mark is None or (ambiguous[1] == self.decimal_mark) == whole:
                readings = f"{text.replace(',', '.')} or {text.replace(ambiguous[1], '')}"
                raise ValueError(f"'{text}' could be {readings}; write it without a thousands separator")
            mark = None if whole else mark
        digits, _, fraction = text.rpartition(mark) if mark else (text, "", "")
        plain = f"{re.sub('[.,]', '', digits)}.{fraction}" if mark else re.sub("[.,]", "", digits)
        well_grouped = not re.search("[.,]", digits) or re.fullmatch(r"\d{1,3}([.,]\d{3})+", digits)
        if not well_grouped or not re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?", plain):
            raise ValueError(
                f"'{text}' is not a number; write a plain number such as 12 or 3.5, or leave the cell empty"
            )
        if whole and "e" in plain.lower():
            raise ValueError(
                f"'{text}' is in scientific notation, so it may have been rounded; format the column as a "
                "plain number and export the file again"
            )
        return float(plain)


def _bare(text: str) -> str:
    text = text.strip().removeprefix("$").removesuffix("$").strip()
    return re.sub(r"[\s'\u2019]", "", text) if SPACED.fullmatch(text) else text


def _decimal_mark(text: str) -> str | None:
    """The last mark, unless it is repeated, which makes it a thousands separator."""
    marks: list[str] = re.findall("[.,]", text)
    return marks[-1] if marks and marks.count(marks[-1]) == 1 else None
