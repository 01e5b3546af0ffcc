"""Finds the records in what a memory server answered. It may have dropped their ids or reworded them."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from memkit.memory.call_log import HelperCall
from memkit.models.entries import SeededStore, ServerUse
from memkit.models.record import Record
from memkit.models.transcript import ToolCall
from memkit.passages import SHORTEST_PASSAGE, normalise, passages
from memkit.scoring.entry_names import EntryNames, without_relations
from memkit.storage.run_folder import RunFolder

RUN = 8  # this many words in a row do not turn up by chance
UNEXPLAINED_WORDS = 4
SHORTEST_NAME = 8  # an id such as 12 turns up by chance


@dataclass
class Answers:
    calls: list[HelperCall]  # with their `matched_ids`
    store: SeededStore | None = None  # None for a store in the project, whose helper gives the ids itself
    server: ServerUse | None = None
    excerpts: dict[str, set[str]] = field(default_factory=dict)  # by record: the words that showed it
    uncertain: set[str] = field(default_factory=set)  # records that an answer may have paraphrased
    listed: dict[str, list[str]] = field(default_factory=dict)  # by record: the names that a search gave

    @cached_property
    def names(self) -> EntryNames:
        return EntryNames(self.store.entries if self.store else {})

    def first_listing(self, record: str, calls: Sequence[ToolCall]) -> int | None:
        """The first of the agent's calls whose result names an entry that a search gave for the record."""
        names = self.listed.get(record, [])
        results = (_Answer(call.result or "", self.names) for call in calls if names)
        return next((place for place, result in enumerate(results) if any(map(result.names, names))), None)


def answers_in(folder: RunFolder, records: Sequence[Record]) -> Answers:
    calls, store = folder.call_log(), folder.seeded_store()
    if not store:
        return Answers(calls)
    runs = {record.id: _runs(_known_texts(record, store)) for record in records}
    holders = Counter(run for own in runs.values() for run in own)
    untraced = [record.id for record in records if not store.ids.get(record.id)]
    unmatched = _runs(store.entries.get(name, "") for name in store.unmatched)
    found = Answers([], store, folder.server_use())
    for call in calls:
        ids = []
        if call.tool and call.exit_code == 0 and call.command != "capture":
            answer = _Answer(call.answer, found.names)
            for name, own in runs.items():
                named = [one for one in store.ids.get(name, ()) if answer.names(one)]
                if call.command == "recall" and (
                    telling := [one for one in named if len(one) >= SHORTEST_NAME]
                ):
                    found.listed[name] = telling
                # A record that is too short to be recognised is known by its name alone.
                shown = [run for run in own if answer.holds(run) and (named or holders[run] == 1)]
                if excerpts := shown[:1] + shown[-1:] if own else list(map(normalise, named)):
                    ids.append(name)
                    found.excerpts.setdefault(name, set()).update(excerpts)
            if any(map(answer.holds, unmatched)) or any(map(answer.names, store.unmatched)):
                found.uncertain.update(untraced)
            elif not ids and _is_unexplained(call, answer, store):
                found.uncertain.update(runs)
        found.calls.append(call.model_copy(update={"matched_ids": ids}))
    return found


class _Answer:
    def __init__(self, text: str, names: EntryNames) -> None:
        self.words, self._names = f" {normalise(without_relations(text))} ", names

    @cached_property
    def _runs(self) -> set[str]:
        return set(_runs_in(self.words.split()))

    def holds(self, run: str) -> bool:
        return run in self._runs if run.count(" ") == RUN - 1 else run in self.words

    def names(self, entry: str) -> bool:
        return self._names.is_given(entry, self.words)


def _known_texts(record: Record, store: SeededStore) -> list[str]:
    """Its knowledge, and the text of any entry into which the system has reworded it."""
    own = passages(record.knowledge)
    entries = (store.entries.get(name, "") for name in store.ids.get(record.id, ()))
    return [*record.knowledge, *(text for text in entries if not any(one in normalise(text) for one in own))]


def _runs(texts: Iterable[str]) -> list[str]:
    lines = (normalise(line) for text in texts for line in text.split("\n"))
    runs = (run for line in lines if len(line) >= SHORTEST_PASSAGE for run in _runs_in(line.split()))
    return list(dict.fromkeys(runs))


def _runs_in(words: Sequence[str]) -> list[str]:
    return [" ".join(words[start : start + RUN]) for start in range(max(len(words) - RUN, 0) + 1)]


def _is_unexplained(call: HelperCall, answer: _Answer, store: SeededStore) -> bool:
    """A search that names no entry, and says more than it does when nothing fits, speaks in its own words."""
    if store.no_results is None or call.command != "recall":
        return False
    if any(answer.names(name) for names in store.ids.values() for name in names):
        return False
    expected = normalise(f"{store.no_results} {json.dumps(call.draft, ensure_ascii=False)}").split()
    return (
        len({word for word in answer.words.split() if not re.search(r"\d", word)} - {*expected})
        >= UNEXPLAINED_WORDS
    )
