"""What all systems share whose store lies outside the project, as a set of named entries."""

import json
import re
from abc import abstractmethod
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import ClassVar

from memkit import tree
from memkit.memory.base import Delivery, MemorySystem, SessionStore
from memkit.memory.call_log import HelperCall
from memkit.memory.helper.record import TEXT_LIMITS, render
from memkit.memory.record_files import SEEDED_AT
from memkit.models.control import Observation
from memkit.models.entries import SeededStore
from memkit.models.record import Record, Role
from memkit.passages import normalise, passages
from memkit.userfiles import read_text
from memkit.words import few, plural

SKILLS = Path(__file__).with_name("skills")
SLUG_LENGTH = 80
SAVED = "entries.json"
FRONT_MATTER = re.compile(r"\A---\n.*?\n---\n", re.DOTALL)
NO_DIGESTS = "its updates need no digest, so a concurrent edit causes no conflict"


class EntryStore(MemorySystem):
    """A subclass writes records and lists entries. A record that has `stored` text is one of its entries."""

    writable: ClassVar[bool] = True
    has_entries: ClassVar[bool] = True
    cannot_observe: ClassVar[Mapping[Observation, str]] = {
        "only-through-helper": "it has no helper that the agent could get round",
        "conflict-met": NO_DIGESTS,
        "reread-after-conflict": NO_DIGESTS,
        "holds-other-change": NO_DIGESTS,
    }
    skill_file: ClassVar[str]

    @abstractmethod
    def write_records(self, store: SessionStore, records: Sequence[Record]) -> Mapping[str, Collection[str]]:
        """Gives, for each record's id, the names that the system reported for it."""

    @property
    def chooses_what_to_keep(self) -> bool:
        """If so, a record that it drops is a result. Otherwise the run is invalid."""
        return False

    def readable(self, entry: str) -> str:
        """An entry's own words, without what the system has put around them."""
        return FRONT_MATTER.sub("", entry)

    def default_skill(self) -> str:
        # The controls test these habits, so every system is given the same words for them.
        return f"{read_text(SKILLS / self.skill_file)}\n{read_text(SKILLS / 'habits.md')}"

    def seed_store(self, store: SessionStore, records: Sequence[Record]) -> SeededStore:
        if earlier := self.list_contents(store):
            return SeededStore(
                problem=f"a new store of {self.kind} already holds {few(list(earlier))}, so it is not private"
            )
        # In the order of their ids, so that a record's place or age says nothing about it.
        reported = self.write_records(store, sorted(records, key=lambda record: record.id))
        entries, indexes = self.list_contents(store), self.index_names(store)
        ids = _match(records, entries, reported, indexes)
        matched = {name for names in ids.values() for name in names}
        unmatched = [name for name in entries if name not in matched and name not in indexes]
        lost = [] if unmatched or self.chooses_what_to_keep else [name for name in ids if not ids[name]]
        return SeededStore(
            entries=entries,
            ids=ids,
            unmatched=unmatched,
            indexes=indexes,
            loaded="".join(entries.get(name, "") for name in indexes[:1]),
            problem=f"the store of {self.kind} lacks {plural(len(lost), 'seeded record')}: {few(lost)}"
            if lost
            else None,
        )

    def index_names(self, store: SessionStore) -> list[str]:
        """The entries that point to the others. The agent loads the first by itself."""
        return []

    def verify_store(self, store: SessionStore, records: Sequence[Record], delivery: Delivery) -> None:
        """`seed_store` has read the store back."""

    def save_store(self, store: SessionStore, folder: Path) -> None:
        tree.write_files({SAVED: json.dumps(self.list_contents(store), indent=1).encode()}, folder)

    def restore_store(self, store: SessionStore, folder: Path) -> None:
        contents = json.loads((folder / SAVED).read_bytes())
        self.write_records(store, self.captured_records(contents, [], "lesson", {}))

    def captured_records(
        self, contents: Mapping[str, str], calls: Sequence[HelperCall], role: Role, project: tree.Tree
    ) -> list[Record]:
        records: dict[str, Record] = {}
        for name, entry in contents.items():
            slug = slug_for(name, records)
            records[slug] = as_record(slug, name, entry, self.readable(entry), role, project)
        return list(records.values())


def slug_for(name: str, taken: Collection[str]) -> str:
    words = name.lower().removesuffix(".md")
    if len(words) > SLUG_LENGTH:  # a path's folders say the least
        words = words.rpartition("/")[2]
    slug = "-".join(re.findall("[a-z0-9]+", words))[:SLUG_LENGTH].strip("-")
    return slug if slug and slug not in taken else f"{slug or 'entry'}-{len(taken) + 1}"


def as_record(slug: str, name: str, entry: str, body: str, role: Role, project: tree.Tree) -> Record:
    """An entry has no hashes, so it is taken to be about the project's files that it names."""
    words = {word.strip(".") for word in re.findall(r"[\w./-]+", body)}
    named = [path for path in project if path in words and project[path].kind == "file"]
    title, body = name.strip()[: TEXT_LIMITS["title"]] or slug, body.strip() or slug
    metadata = {
        "schemaVersion": 1,
        "note": True,
        "id": slug,
        **dict.fromkeys(TEXT_LIMITS, title),
        "resolution": body[: TEXT_LIMITS["resolution"]],
        "tags": ["note"],
        "verification": {"command": "none", "result": "The system keeps no verification of its own."},
        "files": [{"path": path, "sha256": project[path].content} for path in named[:32]],
        **dict.fromkeys(("createdAt", "updatedAt"), SEEDED_AT),
    }
    text = render(metadata, body + "\n").decode()
    return Record(id=slug, role=role, path=name, text=text, evidence_status="unknown", stored=entry)


def _match(
    records: Sequence[Record],
    entries: Mapping[str, str],
    reported: Mapping[str, Collection[str]],
    indexes: Collection[str],
) -> dict[str, list[str]]:
    """By text where the system kept it, and else by the names that it reported."""
    known = {record.id: passages(record.knowledge) for record in records}
    holders = Counter(passage for own in known.values() for passage in own)
    words = {name: normalise(text) for name, text in entries.items() if name not in indexes}
    ids = {}
    for record, own in known.items():
        unique = [passage for passage in own if holders[passage] == 1]
        ids[record] = [name for name, text in words.items() if any(passage in text for passage in unique)]
    taken = {name for names in ids.values() for name in names}
    claims = Counter(name for names in reported.values() for name in set(names))
    for record, names in reported.items():
        ids[record] += [name for name in names if name in entries and name not in taken and claims[name] == 1]
    return ids
