"""Agents: how each kind is launched, and the transcript that it leaves."""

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
from memkit.userfiles import load_kind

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
    return load_kind(table, KINDS, Agent, protocol, "agent")  # type: ignore[type-abstract]
