"""Finds the code that a Python module or a script loads, by reading it. Nothing is imported or run."""

import ast
import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from importlib import metadata
from importlib.machinery import all_suffixes
from pathlib import Path
from urllib.parse import unquote, urlparse

from memkit import tree
from memkit.errors import is_users_module
from memkit.sandbox.script_imports import CODE

LIBRARY_FOLDERS = ("site-packages", "dist-packages")
RELATIVE_PATH = re.compile(r"(?<![\w.-])[\w.-]+(?:/[\w.-]+)+")


@dataclass
class PythonCode:
    """Gathers modules and all that they import. An installed library counts by its version alone."""

    search_path: Sequence[Path]
    files: dict[str, Path] = field(default_factory=dict)  # by module
    libraries: dict[str, str] = field(default_factory=dict)  # the version of each

    def add_file(self, module: str, file: Path) -> None:
        self.files[module] = file
        self.add_modules(_imported_by(module, file))

    def add_modules(self, modules: Iterable[str]) -> None:
        pending, seen = list(modules), set()
        while pending:
            module = pending.pop()
            if not module or not is_users_module(module) or module in seen or module in self.files:
                continue
            seen.add(module)
            pending.append(module.rpartition(".")[0])  # its package's __init__.py runs first
            if not (file := self.file_of(module)):
                continue
            if library := self._library_of(file):
                self.libraries[library.name] = library.version
            else:
                self.files[module] = file
                pending += _imported_by(module, file)

    def file_of(self, module: str) -> Path | None:
        endings = ["/__init__.py", *all_suffixes()]
        stems = (f"{folder}/{module.replace('.', '/')}" for folder in self._folders)
        files = (stem + ending for stem in stems for ending in endings)
        return next((Path(file) for file in files if os.path.isfile(file)), None)  # noqa: PTH113 - quiet on a folder that is not ours

    @cached_property
    def _folders(self) -> list[Path]:
        installed = [folder for folder in self.search_path if folder.name in LIBRARY_FOLDERS]
        projects = [project for folder in installed for project in editable_projects(folder)]
        return [*self.search_path, *(project / part for project in projects for part in ("src", ""))]

    def _library_of(self, file: Path) -> metadata.Distribution | None:
        """None for the user's own code, which includes what was installed from a folder, a file or git."""
        if not (folder := next((one for one in file.parents if one.name in LIBRARY_FOLDERS), None)):
            return None
        entry = f"\n{file.relative_to(folder)},"
        owners = (one for one, record in self._records if entry in record)
        return next((one for one in owners if not one.read_text("direct_url.json")), None)

    @cached_property
    def _records(self) -> list[tuple[metadata.Distribution, str]]:
        found = metadata.distributions(path=list(map(str, self.search_path)))
        return [(one, f"\n{one.read_text('RECORD')}") for one in found]


def editable_projects(site_packages: Path) -> Iterator[Path]:
    for file in sorted(site_packages.glob("*.dist-info/direct_url.json")):
        origin = json.loads(file.read_bytes())
        if origin.get("dir_info", {}).get("editable"):
            yield Path(unquote(urlparse(origin["url"]).path))


def files_named_by(script: Path) -> dict[str, Path]:
    """The code in other folders that a script names by a relative path, as in require("./lib/store")."""
    found: dict[Path, None] = {}
    pending = [script]
    while pending:
        file = pending.pop()
        for name in sorted(set(RELATIVE_PATH.findall(file.read_text(errors="replace")))):
            for ending in ("", *CODE, "/index.js"):
                other = Path(os.path.normpath(f"{file.parent}/{name}{ending}"))
                if other.suffix in CODE and other not in found and os.path.isfile(other):  # noqa: PTH113 - takes any word
                    found[other] = None
                    pending.append(other)
    return {os.path.relpath(file, script.parent): file for file in found}


def source_hash(file: Path) -> str:
    """The same for a checkout with other line ends."""
    return tree.sha256(file.read_bytes().removeprefix(b"\xef\xbb\xbf").replace(b"\r\n", b"\n"))[:12]


def _imported_by(module: str, file: Path) -> list[str]:
    package = module if file.name == "__init__.py" else module.rpartition(".")[0]
    return _imports(file.read_bytes(), package)


@lru_cache(maxsize=256)
def _imports(source: bytes, package: str) -> list[str]:
    """Wherever they stand, since a method may import only when it is called."""
    try:
        nodes = ast.walk(ast.parse(source))
    except (SyntaxError, ValueError):  # compiled, broken, or for a newer Python
        return []
    modules: list[str] = []
    for node in nodes:
        match node:
            case ast.Import(names):
                modules += [alias.name for alias in names]
            case ast.ImportFrom(name, names, level):
                start = package.rsplit(".", level - 1)[0] if level else ""
                parent = ".".join(filter(None, (start, name)))
                modules += [f"{parent}.{alias.name}" for alias in names]
            case ast.Call(
                ast.Attribute(attr="import_module") | ast.Name("import_module" | "__import__"),
                [ast.Constant(str(name)), *_],
            ):
                modules.append(package + name if name.startswith(".") else name)
    return modules
