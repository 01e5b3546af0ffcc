"""Recognises a known text in output that may have reflowed, numbered or JSON-escaped it."""

import re
from collections.abc import Iterable, Mapping, Sequence

from memkit import tree

SHORTEST_PASSAGE = 20  # characters; a shorter one turns up by chance
DOCUMENTS = (".md", ".markdown", ".rst", ".txt", ".adoc")
TEXT_BYTES = 1024 * 1024
# A blank line, or the start of a list item or a table's row.
PASSAGE_BREAK = re.compile(r"\n\s*\n|\n(?=\s*(?:[-*+|]|\d+[.)])\s)")


def is_document(name: str) -> bool:
    file = name.rpartition("/")[2].lower()
    return file.endswith(DOCUMENTS) and not file.startswith(("requirements", "constraints", "cmakelists"))


def normalise(text: str) -> str:
    """The text's words alone, in lower case."""
    unescaped = re.sub(r"\\+u([0-9a-fA-F]{4})", lambda match: chr(int(match[1], 16)), text)
    return " ".join(re.findall(r"\w+", re.sub(r"\\+[nrt]", " ", unescaped).lower()))


def passages(texts: Iterable[str]) -> set[str]:
    """The lines of these texts that are long enough to be recognised."""
    lines = (normalise(line) for text in texts for line in text.split("\n"))
    return {line for line in lines if len(line) >= SHORTEST_PASSAGE}


def texts_of(files: tree.Tree, most_bytes: int = TEXT_BYTES) -> dict[str, str]:
    contents = {name: tree.read_untrusted(entry.source, most_bytes) for name, entry in files.items()}
    return {name: data.decode(errors="replace") for name, data in contents.items() if data}


def find_knowledge(knowledge: Mapping[str, Sequence[str]], places: Mapping[str, str]) -> dict[str, str]:
    """For each name in `knowledge`, the first of `places` that contains one of its texts in full."""
    wanted = [(name, normalise(text)) for name, texts in knowledge.items() for text in texts]
    found: dict[str, str] = {}
    if not wanted:
        return found
    for place, content in places.items():
        words = normalise(content)
        for name, text in wanted:
            if len(text) >= SHORTEST_PASSAGE and text in words:
                found.setdefault(name, place)
    return found


def not_shared(texts: Iterable[str], others: Iterable[str]) -> list[str]:
    """Those of `texts` that none of `others` holds. Only they can show that their record was there."""
    known = [normalise(other) for other in others]
    return [text for text in texts if not any(normalise(text) in words for words in known)]
