"""`command`: any program that takes a prompt and edits the folder that it starts in."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from pydantic import Field

from memkit import tree
from memkit.agents.base import Agent, Brief, Launch, find_program
from memkit.errors import MemkitError
from memkit.sandbox.companions import CODE, code_files, companions
from memkit.userfiles import resolve_path

INTERPRETER = re.compile(r"python[\d.]*|pypy\d*|node|bun|deno|ruby|perl|php|(ba|da|z)?sh")
KEY = "'agent.command'"


class CommandAgent(Agent):
    command: list[str] = Field(min_length=1)
    # A program that has never heard of $MEMKIT_SKILL would otherwise never learn of the helper.
    skill_in_prompt: bool = True
    scripted: bool = False  # no model is behind it

    @property
    def is_scripted(self) -> bool:
        return self.scripted

    def programs(self, protocol_folder: Path) -> list[Path]:
        return list(command_files(self.command, protocol_folder, KEY).values())

    def version(self, protocol_folder: Path) -> str:
        return command_version(self.programs(protocol_folder), self.shown_paths(protocol_folder))

    def launch(self, brief: Brief) -> Launch:
        files = command_files(self.command, brief.protocol_folder, KEY)
        command = [str(files.get(place, word)) for place, word in enumerate(self.command)]
        return Launch(command, brief.prompt_with_skill if self.skill_in_prompt else brief.task.prompt)


def command_version(programs: Sequence[Path], more: Sequence[Path]) -> str:
    """A hash of its code. Asking an unknown program for --version might start a paid session."""
    own = [*programs, *companions(programs[-1].resolve()), *more]
    contents = "".join(tree.hash_file(file) for path in own for file in code_files(path))
    return f"sha256:{tree.sha256(contents.encode())[:12]}"


def command_files(words: Sequence[str], protocol_folder: Path, key: str) -> dict[int, Path]:
    """The program and, if that is an interpreter, its script, by their place in the command."""
    start = 0
    if Path(words[0]).name == "env" and not any(word.startswith("-") for word in words[1:2]):
        start = next((place for place, word in enumerate(words) if place and "=" not in word), 0)
    files = {start: find_program(words[start], protocol_folder, key)}
    if not INTERPRETER.fullmatch(Path(words[start]).name):
        return files
    for place, word in enumerate(words[start + 1 :], start + 1):
        if re.fullmatch(r"-[a-zA-Z]*[cm]|--eval", word) or (word == "-e" and not words[start].endswith("sh")):
            break  # what follows is code or a module
        if os.path.isfile(script := resolve_path(protocol_folder, word)):  # noqa: PTH113 - takes any word
            return {**files, place: script}
        if word.endswith(CODE) and not word.startswith("-"):
            raise MemkitError(
                f"the script '{word}' of {key} was not found; give its path relative to the protocol."
            )
    return files
