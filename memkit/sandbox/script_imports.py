"""Finds the code that belongs to a script, where its folder holds other things too."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

CODE = (".py", ".js", ".mjs", ".cjs", ".ts", ".sh", ".rb", ".pl", ".php")
MARKERS = ("fixture.toml", "runs.db")  # a folder with one of these is a fixture or a study


def script_imports(script: Path) -> list[Path]:
    """The code files and Python packages beside `script` that it names, and those that they name."""
    if script.parent.name in ("bin", "sbin", "shims") or not is_script(script):
        return []
    candidates = {
        path
        for path in script.parent.iterdir()
        if (path.suffix in CODE and os.path.isfile(path)) or os.path.isfile(path / "__init__.py")  # noqa: PTH113 - quiet on a folder that is not ours
    }
    found, pending = [], [script]
    while pending:
        text = "\n".join(file.read_text(errors="replace") for file in code_files(pending.pop()))
        named = [
            path for path in sorted(candidates - {script}) if _names(text, path) and os.access(path, os.R_OK)
        ]
        candidates -= set(named)
        found += named
        pending += named
    return found


def code_files(root: Path) -> Iterator[Path]:
    """`root` if it is a file; else the code below it, less fixtures, studies and installed libraries."""
    if root.is_file():
        yield root
    for folder, children, files in os.walk(root):
        if any(name.lower() in (*MARKERS, "pyvenv.cfg") for name in files):
            children.clear()
            continue
        children[:] = sorted(name for name in children if not name.startswith(".") and name != "node_modules")
        paths = (Path(folder, name) for name in sorted(files))
        yield from (path for path in paths if path.suffix in CODE and path.is_file())


def _names(text: str, path: Path) -> bool:
    imported = rf"(?m)^\s*(from|import)\s+([\w.]+\s*,\s*)*{re.escape(path.stem)}\b"
    return bool(re.search(rf"{imported}|\./{re.escape(path.stem)}\b", text)) or (
        path.is_file() and path.name in text
    )


def is_script(path: Path) -> bool:
    with path.open("rb") as file:
        return path.suffix in CODE or file.read(2) == b"#!"
