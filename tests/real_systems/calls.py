"""How a scripted model asks each system for one record, through each agent's name for the tool."""

import json
import re

from memkit.config.filler import filler_records
from tests.wire import Turn

PREFIXES = {
    "claude-code": "mcp__memory__",
    "codex": "mcp__memory.",
    "gemini-cli": "mcp_memory_",
    "opencode": "memory_",
    "chat": "memory_",
}
NATIVE = {
    "claude-code": "/session/home/.claude/memory",
    "codex": "/session/home/.codex/memories/rollout_summaries",
    "gemini-cli": "/session/home/.gemini/tmp/project/memory",
}
OTHER = filler_records(1)[0]
NOTHING = "xqzv"


def turns_to_find(system, kind, title, name):
    """The model's turns that bring it the record with this title and id, and no other."""

    def tool(name, **arguments):
        return Turn(calls=((PREFIXES[kind] + name, arguments),))

    def read_first_note(request):
        found = re.search(r"permalink: ([\w/-]+)", json.dumps(json.loads(request)["messages"][-2:]))
        return tool("read_note", identifier=found[1]) if found else tool("list_memory_projects")

    return {
        "solutions": [Turn(calls=(("Bash", {"command": f"memory recall --limit 1 --query '{title}'"}),))],
        "mcp-memory": [tool("search_nodes", query=title)],
        "basic-memory": [tool("search_notes", query=title, page_size=1), read_first_note],
        "mem0": [
            tool("search_memories", query=title, limit=1) if name else tool("get_memory", memory_id=title)
        ],
        "native": [Turn(calls=(("Read", {"file_path": f"{NATIVE['claude-code']}/{name or title}.md"}),))],
    }[system]
