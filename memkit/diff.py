"""A unified diff of one file, for reading."""

import difflib
from collections.abc import Callable

from memkit import tree

DIFF_BYTES = 256 * 1024


def diff_file(
    path: str, before: tree.Tree, after: tree.Tree, redact: Callable[[bytes], bytes] = bytes
) -> str:
    entries = tree.leaf(before, path), tree.leaf(after, path)
    labels = [f"{side}/{path}" if entry else "/dev/null" for side, entry in zip("ab", entries, strict=True)]
    header = f"--- {labels[0]}\n+++ {labels[1]}\n"
    old, new = map(_content, entries)
    if old is None or new is None or b"\0" in old + new:
        return header + "(binary, or too large to show)\n"
    # Redacted first: the diff's prefixes would break up a secret of several lines.
    lines = [
        [line.decode(errors="replace") for line in data.splitlines(keepends=True)]
        for data in (old, redact(new))
    ]
    diff = difflib.unified_diff(lines[0], lines[1], labels[0], labels[1])
    return (
        "".join(line if line.endswith("\n") else line + "\n\\ No newline at end of file\n" for line in diff)
        or header
    )


def _content(entry: tree.FileEntry | None) -> bytes | None:
    if not entry:
        return b""
    if entry.kind == "link":
        return f"link to {entry.content}\n".encode(errors="backslashreplace")
    return tree.read_untrusted(entry.source, DIFF_BYTES)
