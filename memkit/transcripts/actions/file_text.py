"""Recognises the lines of a file in a tool's result, which may have numbered, prefixed or escaped them."""

import re
from collections.abc import Iterable

from memkit.passages import normalise

LINE_END = re.compile(r"\n|\\+n")  # also within JSON
COLOUR = re.compile(r"(?:\x1b|\\+u001b|\\+x1b)\[[\d;]*[mK]|\^M\$(?=\n)")  # and the line ends of `cat -A`
# Before a line's own text: its number, or the file's name as `grep` gives it.
LABEL = re.compile(r"^\s*(?:[\w./-]+\.\w+[:-])?\s*(?:(?:L|Line )?\d+\b)?")
LONG_WORDS = 3  # a line with fewer words must be a whole line of the result, and not just the end of one


def lines_of(text: str) -> list[str]:
    """The words of each line that has any."""
    return [words for line in LINE_END.split(text) if (words := normalise(line))]


def is_long(line: str) -> bool:
    return line.count(" ") >= LONG_WORDS - 1


class LineFinder:
    def __init__(self, lines: Iterable[str]) -> None:
        """`lines` are as `lines_of` gives them."""
        self._short: set[str] = set()
        self._by_ending: dict[tuple[str, ...], list[str]] = {}
        for line in set(lines):
            if is_long(line):
                self._by_ending.setdefault(tuple(line.split()[-LONG_WORDS:]), []).append(line)
            else:
                self._short.add(line)

    def find(self, text: str) -> set[str]:
        found: set[str] = set()
        for line in LINE_END.split(COLOUR.sub("", text)):
            words = normalise(line)
            ending = tuple(words.rsplit(" ", LONG_WORDS)[-LONG_WORDS:])
            found.update(one for one in self._by_ending.get(ending, ()) if f" {words}".endswith(f" {one}"))
            if any(" ".join(ending[-count:]) in self._short for count in range(1, LONG_WORDS)):
                found |= self._short & {words, normalise(LABEL.sub("", line))}
        return found
