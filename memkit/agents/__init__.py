"""Agents: how each kind is launched, and the transcript that it leaves."""

import importlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from memkit.agents.base import Agent
from memkit.agents.chat import ChatAgent
from memkit.agents.claude_code import ClaudeCode
from memkit.agents.codex import Codex
from memkit.agents.command import CommandAgent
from memkit.agents.dsh import Dsh
from memkit.agents.gemini_cli import GeminiCli
from memkit.agents.manual import ManualAgent
from memkit.agents.mini_swe_agent import MiniSweAgent
from memkit.agents.opencode import Opencode
from memkit.agents.scripted import ScriptedAgent
from memkit.agents.vendor import VendorAgent
from memkit.errors import MemkitError
from memkit.userfiles import parse_table, suggest

VENDORS: dict[str, type[VendorAgent]] = {
    "claude-code": ClaudeCode,
    "codex": Codex,
    "gemini-cli": GeminiCli,
    "opencode": Opencode,
    "mini-swe-agent": MiniSweAgent,
    "dsh": Dsh,
}
KINDS: dict[str, type[Agent]] = {
    **VENDORS,
    "command": CommandAgent,
    "scripted": ScriptedAgent,
    "chat": ChatAgent,
    "manual": ManualAgent,
}


def load_agent(table: Mapping[str, Any], protocol: Path) -> Agent:
    """The agent that the [agent] table of the file at `protocol` describes."""
    kind = next((value for key, value in table.items() if key.lower() == "kind"), None)
    if not isinstance(kind, str):
        raise MemkitError(f"{protocol}: 'agent.kind' is missing; set it to one of {', '.join(KINDS)}.")
    kind = kind.strip() if ":" in kind else kind.strip().lower()
    rest = {key: value for key, value in table.items() if key.lower() != "kind"}
    return parse_table({**rest, "kind": kind}, _agent_class(kind, protocol), protocol, "agent")


def _agent_class(kind: str, protocol: Path) -> type[Agent]:
    if kind in KINDS:
        return KINDS[kind]
    if ":" not in kind:
        raise MemkitError(f"{protocol}: 'agent.kind' is '{kind}', which is unknown; {suggest(kind, KINDS)}")
    module, _, name = kind.partition(":")
    try:
        found = getattr(importlib.import_module(module), name)
    except Exception as error:  # importing runs the user's code
        raise MemkitError(
            f"{protocol}: 'agent.kind' names {kind}, which cannot be imported ({error}); "
            "install its module or put it on PYTHONPATH."
        ) from None
    if not (isinstance(found, type) and issubclass(found, Agent)) or found.__abstractmethods__:
        raise MemkitError(
            f"{protocol}: {kind} is not a whole agent; subclass memkit.Agent with launch and version."
        )
    return found
