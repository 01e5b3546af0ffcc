"""Opens a memory system's store with no agent, to prove the system or to measure its search."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from memkit import tree
from memkit.config.filler import filler_records
from memkit.errors import MemkitError
from memkit.memory.base import MemorySystem, SessionStore
from memkit.models.entries import SeededStore
from memkit.models.record import Record
from memkit.passages import normalise
from memkit.sandbox.workspace import new_workspace
from memkit.session.delivery import memory_errors


@contextmanager
def filled_store(
    system: MemorySystem, records: Sequence[Record], like: SessionStore
) -> Iterator[tuple[SessionStore, SeededStore | None]]:
    """A new store beside `like`, filled as a session's would be."""
    with ExitStack() as stack:
        store = replace(like, workspace=stack.enter_context(new_workspace(like.workspace.root.parent)))
        with memory_errors(system, "start"):
            store = replace(store, server=stack.enter_context(system.start_server(store)))
        with memory_errors(system, "seed its store"):
            records = [
                system.convert_record(one, None, store.sandbox, store.protocol_folder) for one in records
            ]
            system.create_store(store)
            files = system.deliver(records).files
            tree.write_files({name: text.encode() for name, text in files.items()}, store.workspace.project)
            seeded = system.seed_store(store, records)
        if seeded and seeded.problem:
            raise MemkitError(seeded.problem)
        yield store, seeded


def prove_system(system: MemorySystem, like: SessionStore) -> bool:
    """Two stores are open at once, each with one record. False if memkit cannot call the system's search."""
    first, second = filler_records(2)
    with filled_store(system, [first], like) as one, filled_store(system, [second], like) as other:
        for (store, seeded), own, foreign in ((one, first, second), (other, second, first)):
            with memory_errors(system, "search its store"):
                found, leaked = (
                    system.search_store(store, record.metadata["title"]) for record in (own, foreign)
                )
                listed = "\n".join(system.list_contents(store).values())
            if found is None:
                return False
            names = [own.id, *(name.removesuffix(".md") for name in (seeded.ids[own.id] if seeded else ()))]
            if not any(normalise(text) in normalise(found) for text in (*own.knowledge, *names)):
                raise MemkitError(
                    f"a search of {system.kind} for a seeded record's own title did not find it; "
                    f"it answered {' '.join(found.split())[:200]!r}"
                )
            if any(normalise(text) in normalise(f"{leaked} {listed}") for text in foreign.knowledge):
                raise MemkitError(
                    f"one store of {system.kind} shows a record of another, so its stores are not private"
                )
    return True
