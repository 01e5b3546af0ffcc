"""Chooses the file of the project into which a session's instructions go."""

import os
from pathlib import Path

from memkit import tree
from memkit.agents.base import Agent
from memkit.models.task import Task


def instruction_file(agent: Agent, task: Task, chosen: str | None) -> tuple[str, bool | None]:
    """Its name, and whether the agent loads it by itself. `chosen` is the protocol's own choice."""
    name = chosen or _usual_file(agent, task.project)
    is_listed = name in agent.loaded_files({*task.project, name})
    return _behind_link(name, task.checker.repository.root), agent.reads_instructions() if is_listed else None


def _usual_file(agent: Agent, project: tree.Tree) -> str:
    """The agent's own, unless a file of the project would hide it, or it would hide one of them."""
    own, loaded = agent.instruction_file, agent.loaded_files(project)
    return own if {own, *loaded} <= {*agent.loaded_files({*project, own})} else next(iter(loaded), own)


def _behind_link(name: str, root: Path) -> str:
    """A project's CLAUDE.md is often a link to its AGENTS.md."""
    file = root / name
    if os.path.lexists(file) and tree.stays_inside(file, root) and file.exists():
        return os.path.relpath(file.resolve(), root.resolve())
    return name
