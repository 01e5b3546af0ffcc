"""Puts a condition's records and texts where the agent finds them, and takes them away again."""

import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from memkit import tree
from memkit.agents.base import Agent
from memkit.errors import MemkitError, cause_of
from memkit.memory.base import Delivery, MemorySystem
from memkit.memory.helper.record import HelperError, check_path
from memkit.memory.layout import belongs_to, layout_of, lies_in
from memkit.models.condition import Condition
from memkit.models.record import RECORD_FOLDER, Record, as_one_text
from memkit.models.task import Task
from memkit.sandbox.base import Sandbox
from memkit.sandbox.process import Interrupted
from memkit.sandbox.workspace import Workspace
from memkit.session.blocks import Block
from memkit.session.ignore_rules import hide_from_git, ignore_blocks
from memkit.session.instruction_file import instruction_file

INSTRUCTION_BYTES = 64 * 1024 * 1024


@dataclass(frozen=True)
class Delivered:
    """Everything that a session is given beside its task."""

    seeded: Sequence[Record]  # the records that went to the memory system
    by_system: Delivery  # what the system made of them
    files: dict[str, str]
    blocks: dict[str, Block]  # added to these files, whose other text is the project's or the agent's
    instructions: str
    instruction_file: str
    instructions_loaded: bool | None
    before_task: str
    after_task: str
    store_paths: tuple[str, ...]  # folders
    memory_files: tuple[str, ...]  # outside those folders; a condition with no records may lack some
    file_is_store: bool = False  # the memory is kept in the instruction file

    def in_store(self, path: str) -> bool:
        return path.startswith(self.store_paths) and lies_in(path, self.store_paths)

    def is_memory(self, path: str) -> bool:
        """What the agent does there is recorded, but is not its work."""
        return path in self.memory_files or self.in_store(path)

    def prompt(self, task: str) -> str:
        before = f"{self.before_task}\n---\n\n" if self.before_task else ""
        return before + task + (f"\n{self.after_task}" if self.after_task else "")


def deliver(
    condition: Condition, records: Sequence[Record], agent: Agent, task: Task, carried: str | None = None
) -> Delivered:
    """`carried` is what a chain's last step left of a memory that is kept in the instruction file."""
    table, memory = condition.table, condition.memory
    layouts = [layout_of(system, task) for system in condition.systems]
    seeded = [] if table.up_front else records
    own = _delivery_of(memory, seeded)
    reader = _delivery_of(condition.reader, []) if condition.reader else Delivery()
    files = {**reader.files, **own.files}
    preambles = {table.preamble_in: condition.preamble}
    instructions = _joined(preambles.get("instructions", ""), reader.instructions, own.instructions)
    if carried is not None:
        instructions = _joined(carried)
    prompt = _joined(reader.prompt, own.prompt)
    file, loaded = instruction_file(agent, task, (condition.reader or memory).file or memory.file)
    uses_file = agent.reads_instructions() is not False
    if not uses_file:
        prompt, instructions = _joined(instructions, prompt), ""

    folders = [folder for layout in layouts for folder in layout.folders]
    # A class that declares no store may still deliver records at their own paths.
    if not folders and any(tree.is_under(name, RECORD_FOLDER) for name in files):
        folders = [RECORD_FOLDER]
    single = [*files, *(name for layout in layouts for name in layout.files)]
    file_is_store = uses_file and any(layout.in_instructions for layout in layouts)
    if file_is_store and not belongs_to(task, file):
        single.append(file)
    single = sorted({name for name in single if not lies_in(name, folders)})
    owns_rest = file_is_store and task.solution.get(file) == task.project.get(file)
    blocks = {file: Block(instructions, owns_rest=owns_rest)} if instructions else {}
    examples = [name for layout in layouts for name in layout.examples]
    blocks |= ignore_blocks(task, folders, sorted({*single, *blocks}), examples, agent.ignore_files)
    up_front = as_one_text(records) if table.up_front else ""
    return Delivered(
        seeded=seeded,
        by_system=own,
        files=files,
        blocks=blocks,
        instructions=instructions,
        instruction_file=file,
        instructions_loaded=loaded,
        before_task=_joined(condition.ballast, preambles.get("prompt", ""), prompt, up_front),
        after_task=memory.recall_reminder if table.names_helper else "",
        store_paths=tuple(dict.fromkeys(folders)),
        memory_files=tuple(single),
        file_is_store=file_is_store,
    )


def written_files(delivered: Delivered, project: tree.Tree) -> dict[str, bytes]:
    """Each file that the delivery adds or changes, as the agent finds it."""
    files = {name: text.encode() for name, text in delivered.files.items()}
    for name, block in delivered.blocks.items():
        files[name] = block.added_to(files.get(name, original_of(project, name)))
    return files


def write_delivery(delivered: Delivered, folder: Path, project: tree.Tree) -> None:
    """`folder` holds a fresh copy of `project`."""
    files = written_files(delivered, project)
    for name in (name for name in files if tree.leaf(project, name)):
        (folder / name).unlink()  # writing to a link would change another file
    tree.write_files(files, folder)
    hidden = dict.fromkeys([*delivered.store_paths, *delivered.memory_files, *delivered.blocks])
    hide_from_git(folder, project, hidden)


def without_delivery(
    delivered: Delivered, work: tree.Tree, workspace: Workspace, project: tree.Tree
) -> tree.Tree:
    """The work without the memory. Edits to the project's own part of a file with a block stay."""
    kept = {name: entry for name, entry in work.items() if not delivered.is_memory(name)}
    originals = {name: entry for name, entry in project.items() if delivered.is_memory(name)}
    for name, block in delivered.blocks.items():
        content = tree.read_untrusted(kept[name].source, INSTRUCTION_BYTES) if name in kept else None
        if content is None:
            continue
        original = original_of(project, name)
        rest = block.removed_from(content, original)
        if rest == original:
            kept[name] = project[name]
        elif rest.strip() or name in project:
            # A new name, since an agent with no sandbox could have put a link at a known one.
            with tempfile.NamedTemporaryFile(dir=workspace.root, delete=False) as file:
                file.write(rest)
            kept[name] = replace(kept[name], path=file.name, content=tree.sha256(rest), plain_at_ns=None)
        else:
            del kept[name]
    # A folder that only held what was delivered goes with it, and what the project had there comes back.
    places = *delivered.store_paths, *delivered.memory_files, *delivered.blocks
    parents = {parent for name in places for parent in tree.parents(name)}
    return tree.overlay(tree.without_empty(kept, parents - project.keys()), originals)


@contextmanager
def memory_errors(system: MemorySystem, step: str, sandbox: Sandbox | None = None) -> Iterator[None]:
    """A class of the user's may raise anything. That must spoil one run, and not stop the others."""
    try:
        yield
    except Interrupted:
        raise
    except Exception as error:
        if sandbox and sandbox.stop.is_set():  # which has ended the system's server
            raise Interrupted from None
        cause = error if isinstance(error, HelperError | MemkitError) else cause_of(error)
        raise MemkitError(f"the memory system {system.kind} failed to {step} ({cause})") from None


def _delivery_of(system: MemorySystem, records: Sequence[Record]) -> Delivery:
    with memory_errors(system, "deliver"):
        delivery = system.deliver(records)
        return replace(delivery, files={check_path(name): text for name, text in delivery.files.items()})


def original_of(project: tree.Tree, name: str) -> bytes | None:
    """The project's text under that name, which may be a link to another of its files."""
    if name not in project:
        return None
    file = project[name].source
    return (
        file.read_bytes()
        if file.is_file() and tree.stays_inside(file, file.parents[name.count("/")])
        else b""
    )


def _joined(*texts: str) -> str:
    return "\n".join(text.strip() + "\n" for text in texts if text.strip())
