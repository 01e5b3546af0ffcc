"""`command`: any program that takes a prompt and edits the folder that it starts in."""

import os
import re
import shutil
from pathlib import Path

from pydantic import Field

from memkit import tree
from memkit.agents.base import Agent, Brief, Launch
from memkit.errors import MemkitError

INTERPRETER = re.compile(r"python[\d.]*|pypy\d*|node|bun|deno|ruby|perl|php|(ba|da|z)?sh")


class CommandAgent(Agent):
    command: list[str] = Field(min_length=1)
    # A program that has never heard of $MEMKIT_SKILL would otherwise never learn of the helper.
    skill_in_prompt: bool = True

    def programs(self, protocol_folder: Path) -> list[Path]:
        return list(self._files(protocol_folder).values())

    def version(self, protocol_folder: Path) -> str:
        # Asking an unknown program for --version might start a paid session.
        contents = "".join(tree.hash_file(file) for file in self.programs(protocol_folder))
        return f"sha256:{tree.sha256(contents.encode())[:12]}"

    def launch(self, brief: Brief) -> Launch:
        files = self._files(brief.protocol_folder)
        command = [str(files.get(place, word)) for place, word in enumerate(self.command)]
        prompt = brief.task.fixture.prompt
        return Launch(command, f"{prompt}\n---\n\n{brief.skill}" if self.skill_in_prompt else prompt)

    def _files(self, protocol_folder: Path) -> dict[int, Path]:
        """The program and, if that is an interpreter, its script, by their place in the command."""
        name = self.command[0]
        found = shutil.which(_beside(protocol_folder, name) if "/" in name else name)
        if not found:
            mend = "correct the path or make it executable" if "/" in name else "install it or give its path"
            if " " in name:
                mend += ", with each argument as an item of its own"
            raise MemkitError(f"the program '{name}' of 'agent.command' was not found; {mend}.")
        files = {0: Path(found).absolute()}
        if not INTERPRETER.fullmatch(Path(name).name):
            return files
        for place, word in enumerate(self.command[1:], 1):
            if re.fullmatch(r"-[a-zA-Z]*[cm]|--eval", word) or (word == "-e" and not name.endswith("sh")):
                break  # what follows is code or a module
            if os.path.isfile(script := _beside(protocol_folder, word)):  # noqa: PTH113 - any word is fine here
                return {**files, place: script}
            if re.fullmatch(r"[^-].*\.(py|[cm]?js|ts|sh|rb|pl|php)", word):
                raise MemkitError(
                    f"the script '{word}' of 'agent.command' was not found; "
                    "give its path relative to the protocol."
                )
        return files


def _beside(folder: Path, name: str) -> Path:
    # Links are left alone: a virtual environment's python is one.
    return Path(os.path.normpath(folder / os.path.expanduser(name)))  # noqa: PTH111 - leaves an unknown ~user as it is
