"""Tool-calling mode: the model reads, writes and runs commands until it is done."""

import json
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

from .endpoint import Model
from .mcp_client import McpServer
from .trajectory import Json, Trajectory

RESULT_CHARACTERS = 16_000
SHELL_SECONDS = 120
TOOLS = {
    "shell": ("Run a shell command in the project's root.", ["command"]),
    "read_file": ("Read a text file.", ["path"]),
    "write_file": ("Create a file, or replace the whole of one.", ["path", "content"]),
}
TOOLS_ROLE = (
    "You are a coding agent in a project's folder. Do the task with the tools, then reply without one."
)


def shell(command: str) -> str:
    # A file and not a pipe, which a process left in the background would hold open.
    with tempfile.TemporaryFile() as output:
        try:
            streams: Json = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            ending = (
                f"exit {subprocess.run(command, shell=True, timeout=SHELL_SECONDS, **streams).returncode}"
            )
        except subprocess.TimeoutExpired:
            ending = f"stopped after {SHELL_SECONDS} s"
        output.seek(0)
        return f"{clip(output.read(RESULT_CHARACTERS * 4).decode(errors='replace'))}\n[{ending}]"


def clip(text: str) -> str:
    return text if len(text) <= RESULT_CHARACTERS else text[:RESULT_CHARACTERS] + "\n[the rest is left out]"


def write_file(path: str, content: str) -> str:
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(content.encode(errors="replace"))
    return f"Wrote {path}."


def use_tool(name: str, arguments: Json) -> str:
    if name not in TOOLS:
        return f"Error: there is no tool {name}."
    if not all(isinstance(arguments.get(key), str) for key in TOOLS[name][1]):
        return f"Error: {name} takes a JSON object with the strings {', '.join(TOOLS[name][1])}."
    try:
        if name == "shell":
            return shell(arguments["command"])
        if name == "read_file":
            return clip(Path(arguments["path"]).read_text(errors="replace"))
        return write_file(arguments["path"], arguments["content"])
    except (OSError, ValueError) as error:
        return f"Error: {error}"


def tool_schema(name: str) -> Json:
    description, keys = TOOLS[name]
    parameters = {"type": "object", "properties": {key: {"type": "string"} for key in keys}, "required": keys}
    return {
        "type": "function",
        "function": {"name": name, "description": description, "parameters": parameters},
    }


def parse_arguments(raw: object) -> Json:
    try:
        arguments = json.loads(raw) if isinstance(raw, str) else raw
    except ValueError:
        arguments = None
    return arguments if isinstance(arguments, dict) else {"unparsed": raw}


def work_with_tools(
    model: Model, trajectory: Trajectory, prompt: str, max_turns: int, servers: Sequence[McpServer]
) -> None:
    schemas = [*map(tool_schema, TOOLS), *(schema for server in servers for schema in server.schemas())]
    served = {name: server for server in servers for name in server.tools}
    model.tell("user", prompt)
    for turn in range(max_turns):
        calls = model.ask(tools=schemas).get("tool_calls")
        if not calls:
            if turn == 0:
                trajectory.extra.setdefault(
                    "note", 'the model called no tool; if it cannot, use mode = "rewrite"'
                )
            return
        trajectory.pause_before_edit()
        for call in calls:
            function = call.get("function") or {}
            name, arguments = str(function.get("name")), parse_arguments(function.get("arguments"))
            trajectory.call(name, arguments)
            result = clip(served[name].call(name, arguments)) if name in served else use_tool(name, arguments)
            trajectory.result(result)
            model.messages.append({"role": "tool", "tool_call_id": call.get("id"), "content": result})
    trajectory.extra["note"] = "the agent reached max_turns"
