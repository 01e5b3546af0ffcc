"""The six real programs as `make install-agents` leaves them, and each one's own tools."""

from collections.abc import Callable
from dataclasses import dataclass

from tests.lab import REPOSITORY

INSTALLED = REPOSITORY / ".real-agents"
PROJECT = "/session/project"


@dataclass(frozen=True)
class Program:
    path: str
    version: str
    model: str
    key: str
    shell: Callable
    read: Callable
    write: Callable  # the whole of app.txt
    find: tuple  # names the Markdown files that speak of a latch
    ending: tuple = ()
    cache_writes: int = 0
    plugin: dict | None = None  # files whose first path is a plug-in that leaves PLUGIN-MARK


def bash(command):
    return "bash", {"command": command, "description": "Run a command"}


def exec_command(command):
    return "exec_command", {"cmd": command}


TOUCH = 'import fs from "node:fs"; const mark = () => fs.writeFileSync("/session/project/PLUGIN-MARK", "");\n'
PROGRAMS = {
    "claude-code": Program(
        *("npm/node_modules/.bin/claude", "2.1.358", "claude-sonnet-4-6", "ANTHROPIC_API_KEY"),
        shell=lambda command: ("Bash", {"command": command}),
        read=lambda name: ("Read", {"file_path": f"{PROJECT}/{name}"}),
        write=lambda text: ("Write", {"file_path": f"{PROJECT}/app.txt", "content": text}),
        find=("Grep", {"pattern": "latch", "output_mode": "files_with_matches"}),
        cache_writes=307,
        plugin={
            "mine/.claude-plugin/plugin.json": '{"name": "mine"}',
            "mine/skills/extra/SKILL.md": "---\nname: extra\ndescription: PLUGIN-MARK\n---\nNothing.\n",
        },
    ),
    "codex": Program(
        *("npm/node_modules/.bin/codex", "0.177.3", "gpt-5.5", "OPENAI_API_KEY"),
        shell=exec_command,
        read=lambda name: exec_command(f"cat {name}"),
        write=lambda text: (
            "apply_patch",
            f"*** Begin Patch\n*** Update File: app.txt\n@@\n-broken\n+{text}*** End Patch\n",
        ),
        find=exec_command("rg -l latch ."),
    ),
    "gemini-cli": Program(
        *("npm/node_modules/.bin/gemini", "0.72.0", "gemini-2.5-pro", "GEMINI_API_KEY"),
        shell=lambda command: ("run_shell_command", {"command": command}),
        read=lambda name: ("read_file", {"file_path": name}),
        write=lambda text: ("write_file", {"file_path": "app.txt", "content": text}),
        find=("glob", {"pattern": "**/*.md"}),
        plugin={
            "mine/gemini-extension.json": '{"name": "mine", "version": "1.0.0"}',
            "mine/GEMINI.md": "PLUGIN-MARK\n",
        },
    ),
    "opencode": Program(
        *("npm/node_modules/.bin/opencode", "1.19.5", "local/scripted", "OPENAI_API_KEY"),
        shell=bash,
        read=lambda name: ("read", {"filePath": f"{PROJECT}/{name}"}),
        write=lambda text: ("write", {"filePath": f"{PROJECT}/app.txt", "content": text}),
        find=("glob", {"pattern": "**/*.md"}),
        plugin={"mine.js": TOUCH + "export const Mine = async () => { mark(); return {}; };\n"},
    ),
    "mini-swe-agent": Program(
        *("mini-swe-agent/bin/mini", "2.4.6", "openai/gpt-5", "OPENAI_API_KEY"),
        shell=bash,
        read=lambda name: bash(f"cat {name}"),
        write=lambda text: bash(f"echo {text.strip()} > app.txt"),
        find=bash("grep -rl latch ."),
        ending=(bash("echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"),),
    ),
    "dsh": Program(
        *("dsh/bin/dsh", "0.2.1-rc.2", "deepseek-flash", "DEEPSEEK_API_KEY"),
        shell=bash,
        read=lambda name: ("read", {"file_path": name}),
        write=lambda text: ("write", {"file_path": "app.txt", "content": text}),
        find=("glob", {"pattern": "**/*.md"}),
        cache_writes=307,
        plugin={"mine.mjs": TOUCH + "export function apply() { mark(); }\n"},
    ),
}
