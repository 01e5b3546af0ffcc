"""One thing that an agent did: a tool call, or one command of a shell call."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import PurePosixPath
from posixpath import normpath
from typing import Any, Literal

from memkit.models.transcript import ToolCall
from memkit.tree import parents

# An opaque action may have read or edited anything. An unnamed read, such as `xargs cat`, read files that it
# does not name.
Kind = Literal["look", "unnamed_read", "edit", "memory", "harmless", "opaque"]
# What may stand before a path that is relative to the project: a separator, or a way to the project's root.
PATH_START = r"""(^|[^\w./-]|\\[nt]|/project/|[.*)}"'`]/|\$\w+/)"""


@dataclass(frozen=True)
class Action:
    call: int  # the index of its tool call
    kind: Kind
    paths: tuple[str, ...] = ()  # for an opaque action, all of its words
    store_paths: tuple[str, ...] = ()  # those of `paths` that name the memory store
    search: bool = False  # a look that shows only the lines which match
    delegates: bool = False  # an opaque action that hands work to a sub-agent

    @property
    def project_paths(self) -> list[str]:
        return [path for path in self.paths if _in_project(path) and path not in self.store_paths]

    def names(self, path: str) -> bool:
        return any(_same_file(name, path) for name in self.paths)

    def names_or_holds(self, path: str) -> bool:
        return any(self.names(one) for one in (path, *parents(path)))

    @property
    def searches_folder(self) -> bool:
        return self.search and not (self.paths and all(PurePosixPath(one).suffix for one in self.paths))

    def may_write(self, path: str | None = None) -> bool:
        """To this file, or to any."""
        if self.kind != "edit":
            return self.kind == "opaque"
        unknown = not self.paths or any("$" in one or "`" in one for one in self.paths)
        return path is None or unknown or self.names_or_holds(path)

    def shows(self, path: str) -> bool:
        return self.kind == "look" and self.names(path)

    def may_show(self, path: str) -> bool:
        stem = re.escape(PurePosixPath(path).stem)
        mentioned = self.kind == "opaque" and bool(re.search(rf"\b{stem}\b", " ".join(self.paths)))
        return mentioned or self.kind == "unnamed_read" or self.shows(path)


def typed_text(call: ToolCall) -> str:
    """All the text in a call's arguments."""

    def texts(value: Any) -> list[str]:
        items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else None
        return [str(value)] if items is None else [text for item in items for text in texts(item)]

    return "\n".join([*texts(call.arguments), *map(typed_text, call.inner)])


def locate(folder: str, name: str) -> str:
    return normpath(name if name.startswith(("/", "~", "$")) else f"{folder}/{name}")


def search_hits(output: str, folder: str) -> tuple[str, ...]:
    """The files from which a search, or a diff, printed lines."""
    names = re.findall(r"(?m)^([^\s:]+):(?!\d*$)", output) + re.findall(r"(?m)^\+\+\+ b/(.+)$", output)
    # Some agents' search tools put a file's name above its lines.
    names += re.findall(r"(?m)^(?:File: )?(\S+?):?\n *(?:L|Line )\d+:", output)
    return tuple(dict.fromkeys(locate(folder, name) for name in names))


def writing(call: int, paths: tuple[str, ...]) -> Action:
    """No paths means unknown ones."""
    return Action(call, "edit", paths)


def placed(action: Action, store_folders: Sequence[str]) -> Action:
    """Marks the store's paths. Writing only to the store, to scratch files or to logs is then no edit."""
    action = replace(
        action, store_paths=tuple(one for one in action.paths if names_store(one, store_folders))
    )
    work = [path for path in action.project_paths if not path.endswith((".log", ".out", ".tmp"))]
    return replace(action, kind="harmless") if action.kind == "edit" and action.paths and not work else action


def names_store(text: str, store_folders: Sequence[str]) -> bool:
    """Whether a path in the text starts with one of these folders of the project."""
    return any(re.search(rf"{PATH_START}{re.escape(folder)}(?![\w-])", text) for folder in store_folders)


def patched_paths(patch: str, folder: str) -> tuple[str, ...]:
    names = re.findall(r"(?m)^(?:\*\*\* (?:Update|Add|Delete) File: |\+\+\+ b/|--- a/)(\S.*?)\s*$", patch)
    return tuple(dict.fromkeys(locate(folder, name) for name in names))


def _in_project(path: str) -> bool:
    if re.match(
        r"~|\$\{?(HOME|TMPDIR|MEMKIT_)|.*/home/\.gemini/", path
    ):  # its folders have the project's name
        return False
    return not path.startswith("/") or "/project/" in path


def _same_file(name: str, path: str) -> bool:
    """`name` may be absolute or a glob; `path` is relative to the workspace."""
    parts, wanted = name.split("/"), path.split("/")
    if name.startswith(("/", "$")):
        parts = name.partition("/project/")[2].split("/") if "/project/" in name else parts[-len(wanted) :]
    pairs = zip(wanted, parts, strict=False)
    return len(parts) == len(wanted) and all(part == glob or fnmatchcase(part, glob) for part, glob in pairs)
