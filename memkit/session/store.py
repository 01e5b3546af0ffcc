"""Keeps what the memory held before and after a session."""

from collections.abc import Mapping

from memkit import tree
from memkit.errors import MemkitError
from memkit.memory.base import read_store, texts_in
from memkit.models.entries import SeededStore, ServerUse
from memkit.passages import normalise, passages
from memkit.session.delivery import memory_errors, written_files
from memkit.session.session import InvalidRun, Session

STORE_FILES = 20_000
REMOVED = "the agent removed a seeded record from the store"


def keep_entries(
    session: Session, seeded: SeededStore, after: Mapping[str, str] | None, use: ServerUse | None
) -> None:
    """For a store outside the project. `after` is None if it could not be listed."""
    spec, before = session.spec, seeded.entries
    # As in `keep_store`. An entry that the system has reworded stays, since scoring must know its text.
    corpus = (record for record in spec.records if record.role == "unrelated" and not spec.control_spec)
    unchanged = {
        name
        for record in corpus
        for name in seeded.ids.get(record.id, ())
        if (after is None or after.get(name) == before[name])
        and any(passage in normalise(before[name]) for passage in passages(record.knowledge))
    }
    memory = {
        "before": {name: text for name, text in before.items() if name not in unchanged},
        "after": None if after is None else {name: after[name] for name in after if name not in unchanged},
        "unchanged": sorted(unchanged),
        "removed": [] if after is None else sorted(before.keys() - after.keys()),
        "seeded": seeded.model_dump(),
        "server": use and use.model_dump(),
    }
    session.folder.write_json(session.folder.MEMORY, memory)
    if dropped := [
        record.id for record in spec.records if record.role != "unrelated" and not seeded.ids.get(record.id)
    ]:
        how = "could not be traced in its store" if seeded.unmatched else "was not kept by the memory system"
        session.outcome.notes.append(f"the record {dropped[0]} {how}")
    if memory["removed"] and not spec.chain:
        session.outcome.notes.append(REMOVED)


def keep_store(session: Session, files: tree.Tree) -> None:
    """`files` is the project folder as the agent left it."""
    delivered, spec = session.delivered, session.spec
    if (
        sum(entry.kind != "folder" and delivered.in_store(name) for name, entry in files.items())
        > STORE_FILES
    ):
        raise InvalidRun(f"its store holds over {STORE_FILES:,} files, which is too many to keep")
    edited, removed = _edited_files(session, files), _removed_files(session, files)
    has_entries = session.condition.memory.has_entries
    after = {} if has_entries else _store_contents(session, files) | edited
    # A corpus may be large, and run.json has it already.
    corpus = (record for record in spec.records if record.role == "unrelated" and not spec.control_spec)
    unchanged = {record.path for record in corpus if after.get(record.path) == record.file_text}
    memory = {
        "before": {path: text for path, text in delivered.files.items() if path not in unchanged},
        "after": {path: text for path, text in after.items() if path not in unchanged},
        "unchanged": sorted(unchanged),
        "removed": removed,
        "prompt": delivered.before_task,
        "instructions": delivered.instructions,
        "instructions_loaded": delivered.instructions_loaded,
        "skill_characters": len(session.condition.skill),
    }
    if has_entries:
        memory |= session.folder.json(session.folder.MEMORY)  # from `keep_entries`
    session.folder.write_json(session.folder.MEMORY, memory)

    if spec.chain:  # its store is the agent's to change
        return
    notes = session.outcome.notes
    if any(delivered.in_store(path) and path in delivered.by_system.files for path in removed):
        notes.append(REMOVED)
    for name in (name for name in (*edited, *removed) if not delivered.in_store(name)):
        block = delivered.blocks.get(name)
        if block.content.decode() not in edited.get(name, "") if block else name in delivered.files:
            notes.append(f"the agent changed or removed what was delivered in {name}")


def _store_contents(session: Session, files: tree.Tree) -> dict[str, str]:
    """Without the files that the project itself has in the store's folder."""
    project, memory = session.task.project, session.condition.memory
    try:
        with memory_errors(memory, "list its store"):
            contents, listed = memory.list_contents(session.store), memory.owned_paths()
    except MemkitError as error:  # the agent may have damaged the store, and its work still counts
        session.outcome.notes.append(
            session.folder.redactor.text(f"{error}, so its files were kept as they are")
        )
        contents, listed = {}, []
    others = [path for path in session.delivered.store_paths if path not in listed]
    return {
        name: text
        for name, text in {**read_store(session.workspace.project, others), **contents}.items()
        if name not in project or files.get(name) != project[name]
    }


def _edited_files(session: Session, files: tree.Tree) -> dict[str, str]:
    """The memory's files outside the store's folders, if the agent changed or created them."""
    delivered, project = session.delivered, session.task.project
    given = {name: entry.content for name in _single_files(session) if (entry := project.get(name))}
    written = written_files(delivered, project).items()
    given |= {name: tree.sha256(content) for name, content in written if not delivered.in_store(name)}
    left = {name: files[name] for name in _single_files(session) if tree.leaf(files, name)}
    return texts_in({name: entry for name, entry in left.items() if entry.content != given.get(name)})


def _removed_files(session: Session, files: tree.Tree) -> list[str]:
    delivered, project = session.delivered, session.task.project
    own = (name for name in project if delivered.is_memory(name) and tree.leaf(project, name))
    given = {*own, *delivered.files, *([delivered.instruction_file] if delivered.instructions else [])}
    return sorted(name for name in given if not tree.leaf(files, name))


def _single_files(session: Session) -> list[str]:
    delivered = session.delivered
    return [*delivered.memory_files, *([delivered.instruction_file] if delivered.instructions else [])]
