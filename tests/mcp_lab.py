"""Describes tests/memory_server.py to memkit, and scripts the chat agent's use of it."""

import sys

from tests.lab import REPOSITORY, write
from tests.wire import Turn

DONE = Turn("Done.")


def notes(lab, *habits, **keys):
    write(lab.root, {"server/notes.py": (REPOSITORY / "tests/memory_server.py").read_text()})
    return {
        "kind": "mcp",
        "command": [sys.executable, "server/notes.py", *habits],
        "env": {"NOTES": "$STORE/notes.json"},
        "seed": {"tool": "add", "arguments": {"text": "$text"}},
        "search": {"tool": "find", "arguments": {"query": "$query"}},
        "list": {"tool": "everything"},
        "write": ["add", "change"],
        **keys,
    }


def use(tool, **arguments):
    return Turn(calls=((f"memory_{tool}", arguments),))


def shell(command):
    return Turn(calls=(("shell", {"command": command}),))


def run_with(lab, server, memory, *turns, records=("lesson",), agent=None, **settings):
    server.replies = [*turns, DONE]
    condition = {"own": {"records": list(records), "memory": memory}}
    agent = server.agent(**(agent or {}))
    (run,) = lab.run(agent=agent, conditions=["own"], condition=condition, **{"network": "model", **settings})
    return run
