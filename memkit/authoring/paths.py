"""Tells a repository's tests and source from the rest."""

import re
from collections.abc import Sequence
from pathlib import PurePosixPath

from memkit.fixture.protection import matches

NOT_SOURCE = re.compile(
    r"(^|/)(docs?/|\.|(change(s|log)|news|history|authors|contributors|readme|license)[^/]*$)|\.(md|rst|lock)$|-lock\.json$",
    re.IGNORECASE,
)
DATA = (".json", ".txt", ".csv", ".xml", ".yml", ".yaml", ".toml", ".html", ".snap", ".md", ".png", "")


def source_among(names: Sequence[str], tests: Sequence[str]) -> list[str]:
    return [name for name in names if not matches(name, tests) and not NOT_SOURCE.search(name)]


def runnable_among(tests: Sequence[str]) -> list[str]:
    """Those that a test runner would take, and not their data or helpers."""
    code = [name for name in tests if PurePosixPath(name).suffix not in DATA]
    code = [name for name in code if PurePosixPath(name).stem not in ("conftest", "__init__")]
    return [name for name in code if re.search("test|spec", PurePosixPath(name).name.lower())] or code
