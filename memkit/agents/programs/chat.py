"""The chat agent's entry point."""

import json
import os
import sys
from pathlib import Path

from .endpoint import Model
from .mcp_client import McpServer
from .rewrite import REWRITE_ROLE, work_by_rewriting
from .tools import TOOLS_ROLE, work_with_tools
from .trajectory import Trajectory


def main() -> None:
    settings = json.loads(Path(sys.argv[1]).read_bytes())
    prompt, skill = sys.stdin.read(), Path(os.environ["MEMKIT_SKILL"]).read_text()
    trajectory = Trajectory("chat", settings["version"], settings["model"])
    model = Model(settings, trajectory)
    servers = [McpServer(name, command) for name, command in settings["mcp_servers"].items()]
    skill = "\n\n".join(filter(None, [skill, *(server.instructions for server in servers)]))
    model.tell("system", f"{TOOLS_ROLE if settings['mode'] == 'tools' else REWRITE_ROLE}\n\n{skill}")
    if settings["mode"] == "tools":
        work_with_tools(model, trajectory, prompt, settings["max_turns"], servers)
    else:
        work_by_rewriting(model, trajectory, prompt)
    trajectory.save()
