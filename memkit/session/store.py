"""Keeps what the store held before and after a session."""

from memkit import tree
from memkit.errors import MemkitError
from memkit.memory.base import read_store
from memkit.session.delivery import memory_errors
from memkit.session.session import InvalidRun, Session

STORE_FILES = 20_000


def keep_store(session: Session, files: tree.Tree) -> None:
    """`files` is the project folder as the agent left it."""
    _keep_memory(session, _store_contents(session, files))


def _store_contents(session: Session, files: tree.Tree) -> dict[str, str]:
    """Without the files that the project itself has in the store's folder."""
    project, paths = session.task.project, session.delivered.store_paths
    if (
        sum(entry.kind != "folder" and session.delivered.in_store(name) for name, entry in files.items())
        > STORE_FILES
    ):
        raise InvalidRun(f"its store holds over {STORE_FILES:,} files, which is too many to keep")
    try:
        with memory_errors(session.condition.memory, "list its store"):
            contents = session.condition.memory.list_contents(session.store)
    except MemkitError as error:  # the agent may have damaged the store, and its work still counts
        session.outcome.notes.append(
            session.folder.redactor.text(f"{error}, so its files were kept as they are")
        )
        contents = read_store(session.workspace.project, paths)
    if not any(system.owned_paths() for system in session.condition.systems):
        contents |= read_store(session.workspace.project, paths)
    return {
        name: text
        for name, text in contents.items()
        if name not in project or files.get(name) != project[name]
    }


def _keep_memory(session: Session, store: dict[str, str]) -> None:
    delivered, spec = session.delivered, session.spec
    if any(delivered.in_store(path) and path not in store for path in delivered.by_system.files):
        session.outcome.notes.append("the agent removed a seeded record from the store")
    # A corpus may be large, and run.json has it already.
    corpus = (record for record in spec.records if record.role == "unrelated" and not spec.control_spec)
    unchanged = {record.path for record in corpus if store.get(record.path) == record.file_text}
    memory = {
        "before": {path: text for path, text in delivered.files.items() if path not in unchanged},
        "after": {path: text for path, text in store.items() if path not in unchanged},
        "unchanged": sorted(unchanged),
        "prompt": delivered.before_task,
        "instructions": delivered.instructions,
        "instructions_loaded": session.agent.loads_instructions,
    }
    session.folder.write_json(session.folder.MEMORY, memory)
