"""Lists a session's memory as notes, whichever system keeps it."""

from collections.abc import Collection, Iterator, Mapping
from pathlib import PurePosixPath

from memkit import tree
from memkit.memory.base import read_store
from memkit.memory.entry_store import FRONT_MATTER, EntryStore
from memkit.models.chain import Note
from memkit.models.record import as_one_text
from memkit.passages import PASSAGE_BREAK, normalise, passages
from memkit.session.delivery import INSTRUCTION_BYTES, original_of
from memkit.session.session import Session


def list_notes(session: Session) -> dict[str, Note]:
    """Without what the project itself has in the memory's places."""
    memory, delivered, project = session.condition.memory, session.delivered, session.task.project
    contents = read_store(session.workspace.project, undeclared_folders(session))
    contents |= memory.list_contents(session.store)
    indexes = memory.index_names(session.store) if isinstance(memory, EntryStore) else []
    notes = {
        name: Note(entry=name, text=text, readable=_readable(session, text))
        for name, text in contents.items()
        if text.strip() and name not in indexes and not is_projects_own(session, name, text.encode())
    }
    pointed_to = [PurePosixPath(name).name for name in notes]
    for name in indexes[:1]:
        notes |= _paragraphs(name, contents.get(name, ""), unless=pointed_to)
    for name in shared_files(session):
        given = original_of(project, name) or b""
        notes |= _paragraphs(name, _text_of(session, name), given=given.decode(errors="replace"))
    if (instructions := kept_instructions(session)) is not None:
        given_text = as_one_text([]) + session.condition.preamble
        notes |= _paragraphs(delivered.instruction_file, instructions, given=given_text)
    return notes


def undeclared_folders(session: Session) -> list[str]:
    return [
        path for path in session.delivered.store_paths if path not in session.condition.memory.owned_paths()
    ]


def shared_files(session: Session) -> list[str]:
    delivered = session.delivered
    return [name for name in delivered.memory_files if name != delivered.instruction_file]


def kept_instructions(session: Session) -> str | None:
    """The instruction file without the project's own lines. None unless that file is the store."""
    delivered = session.delivered
    if not delivered.file_is_store:
        return None
    name = delivered.instruction_file
    original = (original_of(session.task.project, name) or b"").decode(errors="replace")
    markers = delivered.blocks[name].markers if name in delivered.blocks else ()
    others = {*filter(str.strip, original.splitlines()), *markers}
    return "\n".join(line for line in _text_of(session, name).splitlines() if line not in others).strip()


def is_projects_own(session: Session, name: str, content: bytes) -> bool:
    entry = session.task.project.get(name)
    return bool(entry and not session.condition.memory.has_entries and entry.content == tree.sha256(content))


def _readable(session: Session, text: str) -> str:
    memory = session.condition.memory
    return memory.readable(text) if isinstance(memory, EntryStore) else FRONT_MATTER.sub("", text)


def _text_of(session: Session, name: str) -> str:
    file, root = session.workspace.project / name, session.workspace.project
    content = tree.read_untrusted(file, INSTRUCTION_BYTES) if tree.stays_inside(file, root) else None
    return (content or b"").decode(errors="replace")


def _paragraphs(
    file: str, text: str, given: str = "", unless: Collection[str] = ()
) -> Iterator[tuple[str, Note]]:
    known = normalise(given)
    for part in map(str.strip, PASSAGE_BREAK.split(text)):
        if any(line not in known for line in passages([part])) and not any(name in part for name in unless):
            yield f"{file}#{tree.sha256(part.encode())[:8]}", Note(entry=file, text=part, readable=part)


def counterparts(saved: Mapping[str, Note], found: Mapping[str, Note]) -> dict[str, str | None]:
    """For each saved note, its name in a restored store. Some systems give it a new id or a new date."""
    words = {name: normalise(note.readable) for name, note in found.items()}
    by_words: dict[str, list[str]] = {}
    for name, text in words.items():
        by_words.setdefault(text, []).append(name)
    names: dict[str, str | None] = {}
    for name, note in saved.items():
        if alike := by_words.get(normalise(note.readable)):
            names[name] = name if name in alike else alike[0]
            if len(alike) > 1:  # a system may also have merged equal notes into one
                alike.remove(names[name] or name)
        else:
            lines = passages([note.readable]) or {normalise(note.readable)}
            names[name] = next((one for one in words if all(line in words[one] for line in lines)), None)
    return names
