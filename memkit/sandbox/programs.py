"""Finds the programs that a protocol names, and works out their versions."""

import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Self

from memkit import tree
from memkit.errors import MemkitError
from memkit.sandbox.base import Sandbox
from memkit.sandbox.installations import shebang_problem
from memkit.sandbox.script_imports import CODE, code_files, is_script, script_imports
from memkit.userfiles import Table, resolve_path


class StartsPrograms(Table):
    """A table that may name programs."""

    _in_image: bool = False

    @property
    def in_image(self) -> bool:
        """Whether its sandbox has programs of its own, so that they are not looked for on this machine."""
        return self._in_image

    def for_sandbox(self, sandbox: type[Sandbox]) -> Self:
        placed = self.model_copy()
        placed._in_image = sandbox.has_own_programs
        return placed


def is_images_program(name: str) -> bool:
    """Else it is a file that the protocol brings along: one with a relative path, or a loose script."""
    if not name.startswith("/"):
        return "/" not in name
    path = Path(name)
    return (
        _is_images_file(name) or path.parent.name in ("bin", ".bin", "sbin", "shims") or not is_script(path)
    )


def _is_images_file(name: str) -> bool:
    return name.startswith(("/usr/", "/opt/")) or (name.startswith("/") and not Path(name).is_file())


def find_program(name: str, protocol_folder: Path, key: str, fix: str = "", in_image: bool = False) -> Path:
    """On the PATH, or relative to the protocol if the name has a slash."""
    if in_image and INTERPRETER.fullmatch(Path(name).name):
        raise MemkitError(
            f"the program '{name}' of {key} is this machine's, and a container runs the image's; "
            f"write '{Path(name).name}', and install what it needs in the image."
        )
    found = shutil.which(resolve_path(protocol_folder, name) if "/" in name else name)
    if not found:
        fix = (
            "correct the path or make it executable" if "/" in name else fix or "install it or give its path"
        )
        if " " in name:
            fix += ", with each argument as an item of its own"
        raise MemkitError(f"the program '{name}' of {key} was not found; {fix}.")
    if problem := shebang_problem(Path(found), in_image):
        raise MemkitError(f"the program '{name}' of {key} cannot start: {problem}.")
    return Path(found).absolute()


INTERPRETER = re.compile(r"python[\d.]*|pypy\d*|node|bun|deno|ruby|perl|php|(ba|da|z)?sh")


def command_version(programs: Sequence[Path], more: Sequence[Path]) -> str:
    """A hash of its code. Asking an unknown program for --version might start a paid session."""
    own = [*programs, *(script_imports(programs[-1].resolve()) if programs else ()), *more]
    contents = "".join(tree.hash_file(file) for path in own for file in code_files(path))
    return f"sha256:{tree.sha256(contents.encode())[:12]}"


def command_files(
    words: Sequence[str], protocol_folder: Path, key: str, in_image: bool = False
) -> dict[int, Path]:
    """The program and, if that is an interpreter, its script, by their place in the command.

    Those that are the image's are left out.
    """
    start = 0
    if Path(words[0]).name == "env" and not any(word.startswith("-") for word in words[1:2]):
        start = next((place for place, word in enumerate(words) if place and "=" not in word), 0)
    files = {}
    if not (in_image and is_images_program(words[start])):
        files[start] = find_program(words[start], protocol_folder, key, in_image=in_image)
    if not INTERPRETER.fullmatch(Path(words[start]).name):
        return files
    for place, word in enumerate(words[start + 1 :], start + 1):
        if re.fullmatch(r"-[a-zA-Z]*[cm]|--eval", word) or (word == "-e" and not words[start].endswith("sh")):
            break  # what follows is code or a module
        if in_image and _is_images_file(word):
            break
        if os.path.isfile(script := resolve_path(protocol_folder, word)):  # noqa: PTH113 - takes any word
            return {**files, place: script}
        if word.endswith(CODE) and not word.startswith("-"):
            raise MemkitError(
                f"the script '{word}' of {key} was not found; give its path relative to the protocol."
            )
    return files


def resolved_command(
    words: Sequence[str], protocol_folder: Path, key: str, in_image: bool = False
) -> list[str]:
    """The command with whole paths for its program and its script."""
    files = command_files(words, protocol_folder, key, in_image)
    return [str(files.get(place, word)) for place, word in enumerate(words)]
