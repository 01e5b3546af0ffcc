"""Puts a condition's records and texts where the agent finds them, and takes them away again."""

import glob
import re
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from memkit import tree
from memkit.config.conditions import NAMES_HELPER
from memkit.errors import MemkitError
from memkit.fixtures.repository import git
from memkit.memory.base import Delivery, as_one_text
from memkit.memory.helper.record import HelperError, check_path
from memkit.memory.helper.store import STORE
from memkit.models.record import Record
from memkit.sandbox.workspace import Workspace
from memkit.session.settings import Bench

BEGIN, END = "<!-- project notes -->", "<!-- end of project notes -->"
BLOCK = re.compile(rf"\n?{BEGIN}.*?{END}\n?".encode(), re.DOTALL)
INSTRUCTION_BYTES = 64 * 1024 * 1024


def delivery_for(bench: Bench, records: Sequence[Record]) -> Delivery:
    """Its `prompt` is everything that comes before the task."""
    context, table = bench.context, bench.context.table
    try:
        own = context.memory.deliver([] if table.up_front else records)
        files = {check_path(name): text for name, text in own.files.items()}
    except Exception as error:  # a system of the user's own runs here
        cause = error if isinstance(error, HelperError) else repr(error)
        raise MemkitError(f"the memory system {context.memory.kind} failed to deliver ({cause})") from None
    preambles = {table.preamble_in: context.preamble}
    instructions = _joined(preambles.get("instructions", ""), own.instructions)
    dumped = as_one_text(records) if table.up_front else ""
    if bench.agent.loads_instructions is False:
        own, instructions = replace(own, prompt=_joined(instructions, own.prompt)), ""
    return Delivery(
        files, instructions, _joined(context.ballast, preambles.get("prompt", ""), own.prompt, dumped)
    )


def whole_prompt(bench: Bench, delivery: Delivery, task: str) -> str:
    after = f"\n{NAMES_HELPER}" if bench.context.table.names_helper else ""
    return (f"{delivery.prompt}\n---\n\n" if delivery.prompt else "") + task + after


def put_in(bench: Bench, delivery: Delivery, workspace: Path, project: tree.Tree) -> None:
    files = {name: text.encode() for name, text in delivery.files.items()}
    if delivery.instructions:
        name = _instruction_file(bench, workspace)
        earlier = (workspace / name).read_bytes() + b"\n" if name in project else b""
        files[name] = earlier + _block(delivery) + b"\n"
    tree.write_files(files, workspace)
    outside = [name for name in files if not tree.is_under(name, STORE)]
    with (workspace / ".git/info/exclude").open("a") as excluded:
        excluded.writelines(f"/{glob.escape(name)}\n" for name in outside)
    if tracked := [name for name in outside if name in project]:
        # Keeps them out of `git status`, and safe from `git stash` and `git reset --hard`.
        git(workspace, "update-index", "--skip-worktree", "--", *tracked)


def take_out(
    bench: Bench,
    delivery: Delivery,
    work: tree.Tree,
    workspace: Workspace,
    project: tree.Tree,
    notes: list[str],
) -> tree.Tree:
    """The work without what was delivered. The agent's own edits to its instruction file stay."""
    outside = [name for name in delivery.files if not tree.is_under(name, STORE)]
    if not (outside or delivery.instructions):
        return work
    kept = {name: entry for name, entry in work.items() if name not in outside}
    name = _instruction_file(bench, workspace.project) if delivery.instructions else ""
    content = tree.read_untrusted(kept[name].source, INSTRUCTION_BYTES) if name in kept else None
    if name and _block(delivery) not in (content or b""):
        notes.append(f"the agent changed or removed what was delivered in {name}")
    if content is not None:
        rest, blocks = BLOCK.subn(b"", content)
        if not blocks:
            own = project[name].source.read_bytes().splitlines() if name in project else []
            ours = {*_block(delivery).splitlines()} - {*own}
            rest = b"".join(line for line in content.splitlines(True) if line.rstrip(b"\r\n") not in ours)
        # A new name, since an agent with no sandbox could have put a link at a known one.
        with tempfile.NamedTemporaryFile(dir=workspace.root, delete=False) as file:
            file.write(rest)
        kept[name] = replace(kept[name], path=file.name, content=tree.sha256(rest), plain_at_ns=None)
        if not rest.strip() and name not in project:
            outside.append(name)
            del kept[name]
    kept = tree.without_empty(
        kept, {parent for one in outside for parent in tree.parents(one)} - project.keys()
    )
    return tree.overlay(kept, {one: project[one] for one in outside if one in project})


def _block(delivery: Delivery) -> bytes:
    return f"{BEGIN}\n{delivery.instructions}{END}".encode()


def _instruction_file(bench: Bench, workspace: Path) -> str:
    """Behind a link, since a project's CLAUDE.md is often one to its AGENTS.md."""
    file = workspace / (bench.context.memory.file or bench.agent.instruction_file)
    inside = tree.stays_inside(file, workspace) and file.exists()
    return str(file.resolve().relative_to(workspace.resolve()) if inside else file.relative_to(workspace))


def _joined(*texts: str) -> str:
    return "\n".join(text.strip() + "\n" for text in texts if text.strip())
