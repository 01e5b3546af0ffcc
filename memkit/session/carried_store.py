"""Restores the store that a chain's last step left, and saves it again for the next."""

import base64
from collections.abc import Mapping

from memkit import tree
from memkit.errors import MemkitError
from memkit.limits import CHAIN_STORE, WORK, TooLarge
from memkit.memory.base import store_files
from memkit.models.chain import Note
from memkit.sandbox.workspace import scratch
from memkit.session import notes
from memkit.session.delivery import memory_errors
from memkit.session.session import InvalidRun, Session
from memkit.storage.saved_store import Listing, SavedStore
from memkit.words import few, plural


def take_over_store(session: Session) -> None:
    """Call it once the empty or seeded store has been verified."""
    memory = session.condition.memory
    saved = SavedStore.of(base64.b64decode(session.spec.store)) if session.spec.store else None
    with memory_errors(memory, "restore its store", session.sandbox):
        if saved:
            with scratch("", session.settings.scratch) as space:
                tree.write_files(saved.system, space)
                memory.restore_store(session.store, space)
            tree.write_files(saved.project, session.workspace.project)
        found = notes.list_notes(session)
        names = notes.counterparts(saved.listing.after, found) if saved else {}
        if lost := [name for name in names if not names[name]]:
            raise MemkitError(f"it came back without the text of {plural(len(lost), 'note')}: {few(lost)}")
        carried = {name: found[now] for name, now in names.items() if now}
        session.note_names = {now: name for name, now in reversed(names.items()) if now}
        session.notes_before = carried | _renamed(found, session.note_names)
        if saved and session.seeded:
            entries, indexes = memory.list_contents(session.store), session.seeded.indexes
            ids = {record.id: [carried[record.path].entry] for record in session.spec.records}
            loaded = "".join(entries.get(name, "") for name in indexes[:1])
            session.seeded = session.seeded.model_copy(
                update={"entries": entries, "ids": ids, "loaded": loaded}
            )


def hand_on_store(session: Session) -> None:
    """Call it when the agent has ended, while a memory server still runs."""
    memory, project, redactor = session.condition.memory, session.workspace.project, session.folder.redactor
    with scratch("", session.settings.scratch) as space:
        with memory_errors(memory, "save its store", session.sandbox):
            after = _renamed(notes.list_notes(session), session.note_names)
            memory.save_store(session.store, space / "store")
        try:
            system = _contents(session, tree.scan(space / "store", CHAIN_STORE))
        except TooLarge as error:
            raise InvalidRun(f"its store is too large to hand on: it {error.cause}") from None
    files = store_files(project, notes.undeclared_folders(session))
    if shared := notes.shared_files(session):
        files |= {name: entry for name, entry in tree.scan(project, WORK).items() if name in shared}
    listing = Listing(before=session.notes_before, after=after, instructions=notes.kept_instructions(session))
    listing = Listing.model_validate(redactor.value(listing.model_dump()))
    packed = SavedStore(listing, system, _contents(session, files)).packed()
    tree.write_atomically(session.folder.root / session.folder.STORE, packed)
    session.outcome.store_sha256 = tree.sha256(packed)


def _renamed(found: Mapping[str, Note], names: Mapping[str, str]) -> dict[str, Note]:
    """A new note may get the id that a restored one had before, and must not be taken for it."""
    taken, renamed = set(names.values()), {}
    for name, note in found.items():
        own = names.get(name, name)
        while name not in names and own in taken:
            own += "'"
        taken.add(own)
        renamed[own] = note
    return renamed


def _contents(session: Session, files: tree.Tree) -> dict[str, bytes]:
    """Without links, and without the project's own files, which belong to one revision."""
    plain = ((name, entry.source.read_bytes()) for name, entry in files.items() if entry.kind == "file")
    return {
        name: session.folder.redactor.data(content)
        for name, content in plain
        if not notes.is_projects_own(session, name, content)
    }
