"""Puts a condition's records and texts where the agent finds them, and takes them away again."""

import glob
import re
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from memkit import tree
from memkit.agents.base import Agent
from memkit.errors import MemkitError, cause_of
from memkit.fixtures.repository import git
from memkit.memory.base import Delivery, MemorySystem
from memkit.memory.helper.record import HelperError, check_path
from memkit.models.condition import Condition
from memkit.models.record import RECORD_FOLDER, Record, as_one_text
from memkit.sandbox.process import Interrupted
from memkit.sandbox.workspace import Workspace

BEGIN, END = "<!-- project notes -->", "<!-- end of project notes -->"
BLOCK = re.compile(rf"\n?{BEGIN}.*?{END}\n?".encode(), re.DOTALL)
INSTRUCTION_BYTES = 64 * 1024 * 1024


@dataclass(frozen=True)
class Delivered:
    """Everything that a session is given beside its task."""

    seeded: Sequence[Record]  # the records that went to the memory system
    by_system: Delivery  # what the system made of them
    files: dict[str, str]
    instructions: str
    instruction_file: str
    before_task: str
    after_task: str
    store_paths: tuple[str, ...]

    def in_store(self, path: str) -> bool:
        return path.startswith(self.store_paths) and any(tree.is_under(path, one) for one in self.store_paths)

    def prompt(self, task: str) -> str:
        before = f"{self.before_task}\n---\n\n" if self.before_task else ""
        return before + task + (f"\n{self.after_task}" if self.after_task else "")


def deliver(condition: Condition, records: Sequence[Record], agent: Agent) -> Delivered:
    table, memory = condition.table, condition.memory
    seeded = [] if table.up_front else records
    own = _delivery_of(memory, seeded)
    reader = _delivery_of(condition.reader, []) if condition.reader else Delivery()
    files = {**reader.files, **own.files}
    preambles = {table.preamble_in: condition.preamble}
    instructions = _joined(preambles.get("instructions", ""), reader.instructions, own.instructions)
    prompt = _joined(reader.prompt, own.prompt)
    if agent.loads_instructions is False:
        prompt, instructions = _joined(instructions, prompt), ""
    up_front = as_one_text(records) if table.up_front else ""
    store_paths = [path for system in condition.systems for path in system.owned_paths()]
    # A class that declares no store may still deliver records at their own paths.
    if not store_paths and any(tree.is_under(name, RECORD_FOLDER) for name in files):
        store_paths = [RECORD_FOLDER]
    return Delivered(
        seeded=seeded,
        by_system=own,
        files=files,
        instructions=instructions,
        instruction_file=(condition.reader or memory).file or memory.file or agent.instruction_file,
        before_task=_joined(condition.ballast, preambles.get("prompt", ""), prompt, up_front),
        after_task=memory.recall_reminder if table.names_helper else "",
        store_paths=tuple(store_paths),
    )


def write_delivery(delivered: Delivered, folder: Path, project: tree.Tree) -> None:
    """`folder` holds a fresh copy of `project`."""
    files = {name: text.encode() for name, text in delivered.files.items()}
    if delivered.instructions:
        name = _instruction_file(delivered, folder)
        earlier = (folder / name).read_bytes() + b"\n" if name in project else b""
        files[name] = earlier + _block(delivered) + b"\n"
    tree.write_files(files, folder)
    outside = [name for name in files if not delivered.in_store(name)]
    # Every copy of a project already excludes the folder of memkit's own records.
    stores = [path for path in delivered.store_paths if path != RECORD_FOLDER]
    with (folder / ".git/info/exclude").open("a") as excluded:
        excluded.writelines(f"/{glob.escape(name)}\n" for name in (*stores, *outside))
    if tracked := [name for name in outside if name in project]:
        # Keeps them out of `git status`, and safe from `git stash` and `git reset --hard`.
        git(folder, "update-index", "--skip-worktree", "--", *tracked)


def without_delivery(
    delivered: Delivered, work: tree.Tree, workspace: Workspace, project: tree.Tree, notes: list[str]
) -> tree.Tree:
    """The work without the store and what else was delivered. The agent's edits to its instructions stay."""
    removed = [name for name in delivered.files if not delivered.in_store(name)]
    kept = {
        name: entry for name, entry in work.items() if name not in removed and not delivered.in_store(name)
    }
    if delivered.instructions:
        name = _instruction_file(delivered, workspace.project)
        content = tree.read_untrusted(kept[name].source, INSTRUCTION_BYTES) if name in kept else None
        if _block(delivered) not in (content or b""):
            notes.append(f"the agent changed or removed what was delivered in {name}")
        if content is not None:
            rest = _without_block(content, delivered, project.get(name))
            # A new name, since an agent with no sandbox could have put a link at a known one.
            with tempfile.NamedTemporaryFile(dir=workspace.root, delete=False) as file:
                file.write(rest)
            kept[name] = replace(kept[name], path=file.name, content=tree.sha256(rest), plain_at_ns=None)
            if not rest.strip() and name not in project:
                removed.append(name)
                del kept[name]
    # A folder that only held what was delivered goes with it, and what the project had there comes back.
    parents = {parent for name in (*removed, *delivered.store_paths) for parent in tree.parents(name)}
    originals = {
        name: entry for name, entry in project.items() if name in removed or delivered.in_store(name)
    }
    return tree.overlay(tree.without_empty(kept, parents - project.keys()), originals)


@contextmanager
def memory_errors(system: MemorySystem, step: str) -> Iterator[None]:
    """A class of the user's may raise anything. That must spoil one run, and not stop the others."""
    try:
        yield
    except Interrupted:
        raise
    except Exception as error:
        cause = error if isinstance(error, HelperError | MemkitError) else cause_of(error)
        raise MemkitError(f"the memory system {system.kind} failed to {step} ({cause})") from None


def _delivery_of(system: MemorySystem, records: Sequence[Record]) -> Delivery:
    with memory_errors(system, "deliver"):
        delivery = system.deliver(records)
        return replace(delivery, files={check_path(name): text for name, text in delivery.files.items()})


def _block(delivered: Delivered) -> bytes:
    return f"{BEGIN}\n{delivered.instructions}{END}".encode()


def _without_block(content: bytes, delivered: Delivered, original: tree.FileEntry | None) -> bytes:
    rest, blocks = BLOCK.subn(b"", content)
    if blocks:
        return rest
    # The agent has removed a marker, so the delivered lines are taken out one by one.
    ours = set(_block(delivered).splitlines()) - set(
        original.source.read_bytes().splitlines() if original else ()
    )
    return b"".join(line for line in content.splitlines(True) if line.rstrip(b"\r\n") not in ours)


def _instruction_file(delivered: Delivered, folder: Path) -> str:
    """Follows a link, since a project's CLAUDE.md is often one to its AGENTS.md."""
    file = folder / delivered.instruction_file
    inside = tree.stays_inside(file, folder) and file.exists()
    return str(file.resolve().relative_to(folder.resolve()) if inside else file.relative_to(folder))


def _joined(*texts: str) -> str:
    return "\n".join(text.strip() + "\n" for text in texts if text.strip())
