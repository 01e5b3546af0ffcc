"""`native`: the agent's own memory, which is a folder of notes in its HOME with an index that it loads."""

import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import ClassVar

from memkit import tree
from memkit.memory.base import NativeMemory, SessionStore, store_files, texts_in
from memkit.memory.call_log import HelperCall
from memkit.memory.entry_store import EntryStore, as_record
from memkit.memory.helper.record import TEXT_LIMITS, parse, render
from memkit.models.record import Record, Role

INDEXES = ("MEMORY.md", "memory_summary.md")


class Native(EntryStore):
    """An entry is one file. A captured note keeps its line of the index as its `whenToUse`."""

    uses_native: ClassVar[bool] = True
    skill_file: ClassVar[str] = "native.md"
    recall_reminder: ClassVar[str] = (
        "Before you start, use your memory: read any note that may bear on this task.\n"
    )

    def index_names(self, store: SessionStore) -> list[str]:
        return list(_layout(store).indexes)

    def write_records(self, store: SessionStore, records: Sequence[Record]) -> dict[str, list[str]]:
        layout, files, lines, names = _layout(store), {}, list[str](), {}
        for record in records:
            metadata = record.metadata
            name = record.path if record.stored else str(PurePosixPath(layout.notes, f"{record.id}.md"))
            if name in INDEXES:
                lines.insert(0, record.file_text.strip())
            elif record.stored:
                files[name] = record.stored
                lines += [metadata["whenToUse"]] if metadata["whenToUse"] != metadata["title"] else []
            else:
                hook = " ".join(metadata["whenToUse"].split())
                front = f"name: {record.id}\ndescription: {json.dumps(metadata['title'])}\ntype: project"
                files[name] = f"---\n{front}\n---\n\n{record.body}\n"
                lines.append(f"- [{' '.join(metadata['title'].split())}]({name}): {hook}"[: len(name) + 200])
            names[record.id] = [name]
        if lines:
            files |= dict.fromkeys(layout.indexes, "\n".join(lines) + "\n")
        folder = store.workspace.home / layout.folder
        folder.mkdir(parents=True, exist_ok=True)
        tree.write_files({name: text.encode() for name, text in files.items()}, folder)
        return names

    def list_contents(self, store: SessionStore) -> dict[str, str]:
        folder = _layout(store).folder
        files = store_files(
            store.workspace.home, [folder] if (store.workspace.home / folder).is_dir() else []
        )
        return texts_in(
            {name.removeprefix(f"{folder}/"): one for name, one in files.items() if name.endswith(".md")}
        )

    def save_store(self, store: SessionStore, folder: Path) -> None:
        """As the files are, since the agent arranges its index in its own way."""
        tree.write_tree(store_files(store.workspace.home, [_layout(store).folder]), folder)

    def restore_store(self, store: SessionStore, folder: Path) -> None:
        tree.write_tree(tree.scan(folder), store.workspace.home)

    def search_store(self, store: SessionStore, query: str) -> str:
        """It has no search. An agent reads the index, and opens the notes that it points to."""
        contents = self.list_contents(store)
        index = contents.get(self.index_names(store)[0], "").splitlines()
        lines = [line for line in index if query.lower() in line.lower()]
        return "\n".join(text for name, text in contents.items() if any(f"({name})" in one for one in lines))

    def captured_records(
        self, contents: Mapping[str, str], calls: Sequence[HelperCall], role: Role, project: tree.Tree
    ) -> list[Record]:
        """An index is a record only for what it says beside pointing to the notes."""
        notes = {name: text for name, text in contents.items() if name not in INDEXES}
        index = [*dict.fromkeys(line for name in INDEXES for line in contents.get(name, "").splitlines())]
        pointers = {name: [line for line in index if PurePosixPath(name).name in line] for name in notes}
        records = [
            _with_pointer(record, "\n".join(pointers[record.path]))
            for record in super().captured_records(notes, calls, role, project)
        ]
        rest = [line for line in index if not any(line in own for own in pointers.values())]
        if any(re.match(r"\s*[^#\s]", line) for line in rest):
            text = "\n".join(rest)
            records.append(as_record("memory-index", INDEXES[0], text, text, role, project))
        return records


def _layout(store: SessionStore) -> NativeMemory:
    assert store.native
    return store.native


def _with_pointer(record: Record, line: str) -> Record:
    metadata, body = parse(record.text.encode())
    metadata["whenToUse"] = line[: TEXT_LIMITS["whenToUse"]] or metadata["title"]
    return record.model_copy(update={"text": render(metadata, body).decode()})
