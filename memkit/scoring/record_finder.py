"""Says which of a run's records a text shows."""

import re
from collections.abc import Collection, Mapping, Sequence

from memkit.models.record import Record, mark_of
from memkit.passages import normalise, passages


class RecordFinder:
    def __init__(
        self, records: Sequence[Record], excerpts: Mapping[str, Collection[str]] | None = None
    ) -> None:
        """`excerpts` has, for a store with entries, the words of each record that its server gave out."""
        self._records, self._by_id = records, excerpts is None
        self._holders: dict[str, list[Record]] = {}  # by passage
        self._found: dict[str, dict[str, bool | None]] = {}  # each text is asked about every record
        for record in records:
            for passage in passages(record.knowledge).union((excerpts or {}).get(record.id, ())):
                self._holders.setdefault(passage, []).append(record)

    def shows(self, text: str, record: Record) -> bool | None:
        """None: the text has words that this record shares with another, and could come from either."""
        if text not in self._found:
            self._found[text] = self._find(text)
        return self._found[text].get(record.id, False)

    def _find(self, text: str) -> dict[str, bool | None]:
        words = normalise(text)
        groups = [holders for passage, holders in self._holders.items() if passage in words]
        # A helper's result, or the file's front matter. Another system may give an id without the text.
        shown = set(re.findall(r'"id":\s*"([^"]+)"', text) if self._by_id else ())
        shown |= {record.id for record in self._records if mark_of(record.id) in text}
        # A search puts the file's name before each line that it finds.
        shown |= {one.id for group in groups for one in group if len(group) == 1 or one.path in text}
        unclear = (one.id for group in groups if shown.isdisjoint(one.id for one in group) for one in group)
        return {**dict.fromkeys(unclear), **dict.fromkeys(shown, True)}
