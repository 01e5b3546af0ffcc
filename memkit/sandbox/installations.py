"""Works out which parts of the machine a program needs in order to start."""

import os
import shutil
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from memkit.sandbox.script_imports import script_imports
from memkit.sandbox.source_files import editable_projects

# What a program needs of a prefix that also holds private things, as ~/.local and ~/.cargo do.
PREFIX_PARTS = ("bin", "lib", "lib64", "libexec", "pyvenv.cfg")


@dataclass
class Needs:
    paths: list[Path] = field(default_factory=list)
    interpreter_folders: list[Path] = field(default_factory=list)  # `#!/usr/bin/env` must find these first
    env: dict[str, str] = field(default_factory=dict)


def needs_of(programs: Collection[Path], private: Collection[Path]) -> Needs:
    """Follows links and #! lines. A folder is never taken whole if it holds anything in `private`."""
    needs = Needs()
    pending, seen = list(programs), set()
    while pending:
        program = pending.pop()
        if program in seen or not program.is_file():
            continue
        seen.add(program)
        needs.paths += [program, *installation_of(program, private)]
        if program.parent.name == "shims" and "PYENV_VERSION" in os.environ:
            needs.env["PYENV_VERSION"] = os.environ["PYENV_VERSION"]
        if program.is_symlink():
            pending.append(Path(os.path.normpath(program.parent.resolve() / program.readlink())))
            continue
        if program.parent == Path.home() / ".local/bin":
            needs.env["PYTHONUSERBASE"] = str(program.parent.parent)  # `pip install --user` looks in HOME
        interpreter = _interpreter(_first_line(program))
        if interpreter and (found := shutil.which(interpreter)):
            pending.append(Path(found).absolute())
            if "/" not in interpreter:
                needs.interpreter_folders.append(Path(found).absolute().parent)
    return needs


def own_code(program: Path, private: Collection[Path]) -> list[Path]:
    """As `needs_of`, for a place that has its own interpreters and installed libraries."""
    files = list(dict.fromkeys([program, program.resolve()]))
    return [*files, *(path for file in files for path in _project_of(file, private))]


def _project_of(program: Path, private: Collection[Path]) -> list[Path]:
    return [] if (program.parent.parent / "pyvenv.cfg").exists() else installation_of(program, private)


def shebang_problem(program: Path, in_image: bool = False) -> str | None:
    line = _first_line(program)
    if line.startswith("#!") and line.endswith("\r\n"):
        return "its #! line ends in CRLF; save it with Unix line ends"
    if not in_image and (interpreter := _interpreter(line)) and not shutil.which(interpreter):
        return f"its #! line names {interpreter}, which was not found; install that or correct the line"
    return None


def interpreter_of(script: Path) -> Path | None:
    found = shutil.which(_interpreter(_first_line(script)) or "")
    return Path(found).absolute() if found else None


def _first_line(program: Path) -> str:
    with program.open("rb") as file:
        return os.fsdecode(file.readline(512))


def _interpreter(line: str) -> str | None:
    words = line[2:].split() if line.startswith("#!") else []
    if words and Path(words[0]).name == "env":
        words = [word for word in words[1:] if not word.startswith("-") and "=" not in word]
    return words[0] if words else None


def installation_of(program: Path, private: Collection[Path]) -> list[Path]:
    def shareable(folder: Path) -> bool:
        start = f"{folder.resolve()}/".replace("//", "/")
        return not any(f"{path}/".startswith(start) for path in private)

    folder, prefix = program.parent, program.parent.parent
    packages = [parent for parent in program.parents if parent.name == "node_modules"]
    if packages:
        wanted = [packages[-1]]
    elif folder.name == "shims":  # pyenv, rbenv, asdf
        wanted = [prefix]
    elif folder.name == "bin":
        whole = shareable(prefix) and prefix.parent != Path.home()
        wanted = [prefix] if whole else [prefix / part for part in PREFIX_PARTS]
        wanted += _python_sources(prefix)
    else:
        wanted = [folder] if shareable(folder) else script_imports(program)
    if program.suffix in (".js", ".mjs", ".cjs", ".ts"):  # Node looks for these in every folder above
        wanted += [parent / name for parent in program.parents for name in ("node_modules", "package.json")]
    return [path for path in wanted if shareable(path)]


def _python_sources(prefix: Path) -> list[Path]:
    """For a virtual environment: the Python that it was made from, and its editable installs."""
    config = prefix / "pyvenv.cfg"
    if not config.is_file():
        return []
    lines = (line.partition("=") for line in config.read_text(errors="replace").splitlines())
    sources = [Path(value.strip()).parent for key, _, value in lines if key.strip() == "home"]
    for site_packages in prefix.glob("lib/python*/site-packages"):
        sources += editable_projects(site_packages)
    return sources
