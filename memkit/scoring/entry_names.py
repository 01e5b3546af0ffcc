"""Which entries a memory server's answer gives by name, apart from those that it only mentions."""

import json
import re
from collections.abc import Mapping

from memkit.passages import normalise


def name_in_words(entry: str) -> str:
    return normalise(entry.removesuffix(".md"))


def without_relations(answer: str) -> str:
    """A knowledge graph returns every relation of a match, and so names entries that did not match."""
    try:
        data = json.loads(answer)
    except ValueError:
        return answer
    if not (isinstance(data, dict) and data.pop("relations", None)):
        return answer
    return json.dumps(data, ensure_ascii=False)


class EntryNames:
    def __init__(self, entries: Mapping[str, str]) -> None:
        # One string for each entry, so that most are ruled out by a single search.
        self._lines = {
            name: "".join(f" {line} \n" for line in (name_in_words(name), *map(normalise, text.split("\n"))))
            for name, text in entries.items()
        }

    def is_given(self, entry: str, words: str) -> bool:
        """Not if it is only a part of another entry's name or text. `words` has a space at each end."""
        name = f" {name_in_words(entry)} "
        if name not in words:
            return False
        others = (lines for other, lines in self._lines.items() if other != entry and name in lines)
        mentions = {line for lines in others for line in lines.split("\n") if name in line and line != name}
        for line in sorted(mentions, key=lambda line: (-len(line), line)):
            words = re.sub(f"(?<= ){re.escape(line.strip())}(?= )", "|", words)
        return name in words
