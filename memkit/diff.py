"""A unified diff of one file, for reading."""

import difflib
import os
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

from memkit import tree

DIFF_BYTES = 256 * 1024
EDITED_BYTES = 16 * 1024 * 1024  # a small edit is shown in a file of up to this size
NOT_SHOWN = "(binary, or too large to show)\n"


def diff_file(
    path: str, before: tree.Tree, after: tree.Tree, redact: Callable[[bytes], bytes] = bytes
) -> str:
    entries = tree.leaf(before, path), tree.leaf(after, path)
    labels = [f"{side}/{path}" if entry else "/dev/null" for side, entry in zip("ab", entries, strict=True)]
    header = f"--- {labels[0]}\n+++ {labels[1]}\n"
    old, new = (_content(entry, EDITED_BYTES if all(entries) else DIFF_BYTES) for entry in entries)
    if old is None or new is None or b"\0" in old + new:
        return header + NOT_SHOWN
    # Redacted first: the diff's prefixes would break up a secret of several lines.
    if max(len(old), len(new)) > DIFF_BYTES:
        return header + _large_diff(old, redact(new))
    lines = [
        [line.decode(errors="replace") for line in data.splitlines(keepends=True)]
        for data in (old, redact(new))
    ]
    diff = difflib.unified_diff(lines[0], lines[1], labels[0], labels[1])
    return (
        "".join(line if line.endswith("\n") else line + "\n\\ No newline at end of file\n" for line in diff)
        or header
    )


def _large_diff(old: bytes, new: bytes) -> str:
    """difflib can take hours on a large file, and starting git would slow down every small one."""
    with tempfile.TemporaryDirectory() as folder:
        tree.write_files({"old": old, "new": new}, Path(folder))
        env = {"PATH": os.environ.get("PATH", os.defpath), "GIT_CONFIG_NOSYSTEM": "1"}
        command = ["git", "diff", "--no-index", "--no-color", "old", "new"]
        printed = subprocess.run(command, cwd=folder, env=env, capture_output=True).stdout
    hunks = printed.partition(b"\n+++ b/new\n")[2]
    return hunks.decode(errors="replace") if len(hunks) <= DIFF_BYTES else NOT_SHOWN


def _content(entry: tree.FileEntry | None, limit: int) -> bytes | None:
    if not entry:
        return b""
    if entry.kind == "link":
        return f"link to {entry.content}\n".encode(errors="backslashreplace")
    return tree.read_untrusted(entry.source, limit)
