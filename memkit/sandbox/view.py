"""Decides what of the machine a sandboxed program sees: nothing but what is listed here."""

import os
import sys
import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path

from memkit.bundle import BUNDLE
from memkit.cache import proofs_folder
from memkit.errors import MemkitError
from memkit.sandbox.installations import Needs, needs_of, own_code
from memkit.sandbox.script_imports import MARKERS

SYSTEM = (
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/etc",
    "/etc/resolv.conf",
    "/sys",
    "/nix/store",
)
SYSTEM_PATH = ("/usr/local/bin", "/usr/bin", "/bin", "/usr/sbin", "/sbin")


@dataclass(frozen=True)
class View:
    """Each rule holds for a real path and all below it, until a deeper rule says otherwise."""

    rules: dict[Path, bool]  # True: shown, read-only
    links: dict[Path, Path]
    path: tuple[str, ...]  # the PATH variable
    env: dict[str, str]
    real_paths: dict[Path, Path] = field(default_factory=dict)  # of what was asked for, by the name used

    def shows(self, path: Path) -> bool:
        return _shows(self.rules, path)

    def showing(self, paths: Collection[Path]) -> "View":
        """Also shows these, unless a rule names them already."""
        real = {path: path.resolve() for path in paths}
        rules = dict.fromkeys(real.values(), True) | self.rules
        return replace(self, rules=rules, real_paths=self.real_paths | real)

    @cached_property
    def boundaries(self) -> list[tuple[Path, bool]]:
        """The rules that differ from the one above them, outermost first."""
        return [
            (path, shown) for path, shown in sorted(self.rules.items()) if shown != self.shows(path.parent)
        ]

    @cached_property
    def missing_links(self) -> dict[Path, Path]:
        """The links on the way to what is shown that lie in no shown folder, each with its target."""
        return {link: target for link, target in self.links.items() if not self.shows(link.parent)}


def build_view(
    hidden_paths: Collection[Path],
    programs: Collection[Path] = (),
    read_paths: Collection[Path] = (),
    with_system: bool = True,
) -> View:
    """Shows the system, memkit's Python, `programs` with their installations, and `read_paths`.

    Without the system, it shows no interpreter, and of a program only the code around it.
    """
    python = Path(sys.executable)
    hidden = {
        path.resolve()
        for path in (*hidden_paths, BUNDLE / "fixtures", BUNDLE / "protocols", BUNDLE / "controls")
    }
    # Installed fixtures are masked where they lie; the Python around them must still be shown.
    loose = {path for path in hidden if not {"site-packages", "dist-packages"} & set(path.parts)}
    # A checkout's history holds its fixtures too.
    checkouts = {parent for path in loose for parent in path.parents if os.path.lexists(parent / ".git")}
    hidden |= {checkout / ".git" for checkout in checkouts}
    private = {Path.home().resolve(), Path(tempfile.gettempdir()).resolve(), Path("/usr/src"), *checkouts}

    for path in (*programs, *read_paths):
        if path.resolve() == Path.home().resolve() or _is_within(path.resolve(), hidden):
            raise MemkitError(
                f"{path} is your HOME or part of a fixture, protocol or study, which no agent may see. "
                "Move what the agent needs into a folder of its own."
            )
    if with_system:
        needs = needs_of([python, *programs], loose | private)
        wanted = [*map(Path, SYSTEM), *needs.paths, *read_paths]
    else:
        needs = Needs([path for program in programs for path in own_code(program, loose | private)])
        wanted = [*(path for path in needs.paths if not holds_system(path)), *read_paths]
    real_paths = {path: path.resolve() for path in wanted if path.exists()}
    shown = set(real_paths.values())

    beside_secrets = {path.parent for path in hidden if _is_within(path, shown)}
    hidden |= {
        found.parent for folder in beside_secrets for mark in MARKERS for found in folder.glob(f"*/{mark}")
    }
    own = {path for path in shown if path.is_dir() and not _is_installed_software(path)}
    own |= {path.resolve() for path in read_paths}
    hidden |= {found for folder in own for found in _hidden_material(folder)}
    hidden |= {copy for folder in shown for copy in _installed_copies(folder)}

    rules = dict.fromkeys(private, False)
    rules |= {path: True for path in shown if not _is_within(path, hidden)}
    rules |= dict.fromkeys([*hidden, proofs_folder()], False)
    # The user's PATH, less the folders that are not there for the agent.
    homes = {program.parent for program in programs}
    inherited = [
        folder
        for folder in map(Path, os.get_exec_path())
        if folder in homes or (folder.is_absolute() and _shows(rules, folder.resolve()))
    ]
    first = [folder for folder in needs.interpreter_folders if str(folder) not in SYSTEM_PATH]
    folders = map(str, (*first, python.parent, *inherited, *SYSTEM_PATH))
    links = dict(_links_to(dict.fromkeys(wanted)))
    return View(rules, links, tuple(dict.fromkeys(folders)), needs.env, real_paths)


def holds_system(path: Path) -> bool:
    """Whether this is, or lies above, a folder with the system's own programs or libraries."""
    folders = map(Path, (*SYSTEM, *SYSTEM_PATH, "/usr/lib", "/usr/local/lib", "/opt"))
    return any(folder.is_relative_to(one) for folder in folders for one in (path, path.resolve()))


def _is_within(path: Path, folders: set[Path]) -> bool:
    return not folders.isdisjoint((path, *path.parents))


def _shows(rules: Mapping[Path, bool], path: Path) -> bool:
    return next((rules[place] for place in (path, *path.parents) if place in rules), False)


def _is_installed_software(path: Path) -> bool:
    """Such a folder is too large to search, and holds fixtures only as an installed memkit does."""
    if _is_within(path, system_folders()) or "node_modules" in path.parts:
        return True
    return (
        any(path.glob("lib/python*")) or any(path.glob("python*/site-packages")) or (path / "shims").is_dir()
    )


@cache
def system_folders() -> set[Path]:
    return {Path(folder).resolve() for folder in SYSTEM}


def _hidden_material(root: Path) -> Iterator[Path]:
    """The fixtures, studies and saved proofs below `root`."""
    for folder, children, files in os.walk(root):
        if Path(folder).name == ".memkit" or any(name.lower() in MARKERS for name in files):
            children.clear()
            yield Path(folder)
        children[:] = [name for name in children if name not in (".git", "node_modules")]


@cache
def _installed_copies(root: Path) -> list[Path]:
    """The bundled fixtures of any memkit that is installed below `root`."""
    libraries = ("", "lib/", "*/lib/", "versions/*/lib/", "envs/*/lib/", "versions/*/envs/*/lib/")
    patterns = (f"{library}python*/*-packages/memkit/bundled" for library in libraries)
    return [found.resolve() for pattern in patterns for found in root.glob(pattern)]


def _links_to(paths: Iterable[Path]) -> Iterator[tuple[Path, Path]]:
    """Each link on the way to these paths, since only the real paths are mounted."""
    for path in paths:
        for step in (*path.parents, path):
            if step.is_symlink() and step.exists():
                link = step.parent.resolve() / step.name
                yield link, link.readlink()
                yield from _links_to([link.parent / link.readlink()])
