"""Compares the names of tests, parts of which may differ each time that they run."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import takewhile

VARIES = "<varies>"  # stands for one value
ANY = "<any>"  # ends a required name, and stands for whatever follows
PASSING_VALUES = re.compile(
    r"\b0x[0-9a-fA-F]{6,}"  # an address
    r"|\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b"  # a UUID
    r"|(?<!\d)\d{4}[-/]\d\d[-/]\d\d(?!\d)|(?<!\d)\d\d:\d\d:\d\d([.,]\d+)?"  # a date or a time
    r"|\b(Mon|Tue|Wed|Thu|Fri|Sat|Sun),? (\w{3} +\d\d?|\d\d? \w{3})\b"  # as JavaScript and C write a day
    r"|(?<![\d.])1[6-9]\d{8}(\d{3}){0,3}(\.\d+)?(?!\d)"  # a Unix time
    r"|(?<![\w/])(/session)?/tmp/[^\s\]),'\":]+"
)
WORD = re.compile(r"[^\W_]+|.", re.DOTALL)


def steady(name: str) -> str:
    """The name without times, addresses and temporary paths."""
    return PASSING_VALUES.sub(VARIES, name)


def common_names(first: Sequence[str], second: Sequence[str]) -> list[str]:
    """What two runs of the same tests share. A name that differs is cut short, and ends with ANY."""
    one, other = Counter(first), Counter(second)
    fewer, more = sorted((list((one - other).elements()), list((other - one).elements())), key=len)
    starts = {word for name in more for word in _starts(name)}
    cut = [list(takewhile(starts.__contains__, _starts(name)))[-1] + ANY for name in fewer]
    return sorted([*(one & other).elements(), *cut])


def lacking(required: Sequence[str], passed: Sequence[str]) -> list[str]:
    """Each test that passed stands for one required test at most."""
    wanted, found = Counter(map(steady, required)), Counter(map(steady, passed))
    missing, spare = wanted - found, list((found - wanted).elements())
    for pattern in sorted((name for name in missing.elements() if name.endswith(ANY)), key=len, reverse=True):
        start = pattern.removesuffix(ANY)
        if (match := next((name for name in spare if name.startswith(start)), None)) is not None:
            spare.remove(match)
            missing[pattern] -= 1
    return sorted(+missing)


def _starts(name: str) -> list[str]:
    """From the empty one up to the name's parameters, parts of which could be the same by chance."""
    head = "".join(name.partition("[")[:2])
    return ["", *(head[: word.end()] for word in WORD.finditer(head))]
