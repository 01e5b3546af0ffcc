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
DATA_FOLDERS = {"fixtures", "__fixtures__", "testdata", "__snapshots__"}


def source_among(names: Sequence[str], tests: Sequence[str]) -> list[str]:
    return [name for name in names if not matches(name, tests) and not NOT_SOURCE.search(name)]


def runnable_among(tests: Sequence[str]) -> list[str]:
    """Those that a test runner would take, and not their data or helpers."""
    code = _code_among(tests)
    return [name for name in code if re.search("test|spec", PurePosixPath(name).name.lower())] or code


def doubtful_among(tests: Sequence[str]) -> list[str]:
    """Code that lies among tests but is not named like one. It may be a helper, or part of the product."""
    return sorted({*_code_among(tests)} - {*runnable_among(tests)})


def _code_among(tests: Sequence[str]) -> list[str]:
    return [
        str(path)
        for path in map(PurePosixPath, tests)
        if path.suffix not in DATA
        and path.stem not in ("conftest", "__init__")
        and not DATA_FOLDERS & {*path.parts}
    ]
