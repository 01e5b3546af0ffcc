"""Sorts an agent's tool calls into looks, edits and the rest, by the words in each tool's name."""

import json
import re
import shlex
from collections.abc import Collection, Iterator, Sequence

from memkit.models.transcript import ToolCall
from memkit.transcripts.actions.action import Action, locate, patched_paths, placed, search_hits, writing
from memkit.transcripts.actions.shell import shell_actions

BOOKKEEPING = re.compile(
    r"todo|plan|goal|topic|web_|^(glob|ls|list|skill|activate_skill|tool_search)|^(task|cron|job)_"
)
DELEGATING = re.compile(
    r"task|agent|(spawn|invoke|wait|delegate_to)_agent|sub_?agent|codebase_investigator|generalist"
)
MEMORY_TOOL = re.compile(r"(mcp_+)?memory(__|[_.])(?P<tool>.+)")  # each agent has a prefix of its own
NO_LINES = re.compile(r"Found \d+ files?\b|No (files|matches) found")


def actions_of(
    calls: Sequence[ToolCall], store_folders: Sequence[str], memory_tools: Collection[str] = ()
) -> list[Action]:
    """`memory_tools` are those of the run's memory server, under the server's own names for them."""
    return [
        placed(action, store_folders)
        for index, call in enumerate(calls)
        for action in _call_actions(index, call, memory_tools)
    ]


def _call_actions(index: int, call: ToolCall, memory_tools: Collection[str]) -> Iterator[Action]:
    if call.inner:
        yield from (action for inner in call.inner for action in _call_actions(index, inner, memory_tools))
        return
    if (served := MEMORY_TOOL.fullmatch(call.name)) and served["tool"] in memory_tools:
        yield Action(index, "memory")
        return
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", call.name).lower()
    arguments = call.arguments
    command = next((arguments[key] for key in ("command", "cmd", "keystrokes") if key in arguments), None)
    folder = str(arguments.get("workdir") or arguments.get("cwd") or arguments.get("dir_path") or ".")

    def values(keys: str) -> tuple[str, ...]:
        chosen = (value for key, value in arguments.items() if re.search(keys, key.lower()))
        flat = (item for value in chosen for item in (value if isinstance(value, list) else [value]))
        return tuple(locate(folder, item) for item in flat if isinstance(item, str))

    paths = values("(?<!dir_)path|file(name)?s?$|^target$|^include$")
    # A command that fails may still have done its work; another tool that fails has done nothing.
    no_effect = call.outcome == "refused" or (
        call.outcome == "failed" and (command is None or command == "view")
    )
    if no_effect or BOOKKEEPING.search(name):
        yield Action(index, "harmless")
    elif DELEGATING.fullmatch(name):
        yield Action(index, "opaque", (json.dumps(arguments, ensure_ascii=False),), delegates=True)
    elif name == "write_stdin":
        typed = arguments.get("chars")
        yield Action(index, "opaque", (str(typed),)) if typed else Action(index, "harmless")
    elif re.search("grep|search", name) and NO_LINES.match(call.result or ""):
        yield Action(index, "harmless")
    elif re.search("(?<![a-z])(read|view|open|cat|get_file)", name) or command == "view":
        yield Action(index, "look", paths or values(""))
    # A tool such as `create_issue` names no file, and is not known to write one.
    elif re.search("patch|file_change", name) or (
        paths and re.search("write|edit|replace|create|delete", name)
    ):
        texts = "\n".join(value for value in arguments.values() if isinstance(value, str))
        yield writing(index, paths or patched_paths(texts, folder))
    elif re.search("grep|search", name):
        yield Action(index, "look", paths + search_hits(call.result or "", "."), search=True)
    elif isinstance(command, str | list):
        script = command if isinstance(command, str) else shlex.join(map(str, command))
        yield from shell_actions(index, script, folder, call.result or "")
    else:
        yield Action(index, "opaque", (json.dumps(arguments, ensure_ascii=False),))
