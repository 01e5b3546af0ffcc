"""What one step of a chain did to the store, from the notes before and after it."""

import math
from collections.abc import Mapping

from memkit.memory.helper.search import GRAMMAR
from memkit.models.chain import StoreChange
from memkit.passages import normalise
from memkit.scoring.selection import CHARACTERS_PER_TOKEN
from memkit.storage.saved_store import Listing

DAMAGED_STORE = "its store.zip is missing or damaged, so what it did to the store is unknown"
ALIKE = 0.6  # the share of their words that two notes have in common, if they say much the same


def store_change(listing: Listing) -> StoreChange:
    before, after = listing.before, listing.after
    written = [name for name in after if name not in before or after[name].readable != before[name].readable]
    gone = [name for name in before if name not in after]
    texts = {name: normalise(note.readable) for name, note in after.items()} if written or gone else {}
    words = {name: {*text.split()} - GRAMMAR for name, text in texts.items()}

    def holds(name: str, old: str) -> bool:
        return all(normalise(line) in texts[name] for line in before[old].readable.splitlines())

    # Some systems can change a note only by replacing it, and an agent may merge two notes.
    renamed = {}
    for old in gone:
        own = {*normalise(before[old].readable).split()} - GRAMMAR
        successor = next((name for name in (*written, *after) if holds(name, old)), None)
        if successor := successor or _most_alike(own, {name: words[name] for name in written}):
            renamed[old] = successor
    edited = {name: name for name in written if name in before}
    edited |= {
        old: new
        for old, new in renamed.items()
        if new in written and after[new].readable != before[old].readable
    }
    duplicates = {}
    for place, name in enumerate(written):
        later = set(written[place:])
        if other := _most_alike(words[name], {one: words[one] for one in after if one not in later}):
            duplicates[name] = other
    return StoreChange(
        notes=len(after),
        tokens_estimate=math.ceil(sum(len(note.readable) for note in after.values()) / CHARACTERS_PER_TOKEN),
        added=[name for name in written if name not in before and name not in renamed.values()],
        edited=list(edited),
        rewritten=[old for old, new in edited.items() if not holds(new, old)],
        removed=[name for name in gone if name not in renamed],
        renamed=renamed,
        duplicates=duplicates,
    )


def _most_alike(own: set[str], others: Mapping[str, set[str]]) -> str | None:
    shares = {name: len(own & words) / max(len(own | words), 1) for name, words in others.items()}
    return max((name for name in shares if shares[name] >= ALIKE), key=shares.__getitem__, default=None)
