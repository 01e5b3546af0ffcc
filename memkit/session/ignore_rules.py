"""Hides the memory from git, but not from the agent's tools, whatever the project's own rules say."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path

from memkit import tree
from memkit.fixtures.repository import git
from memkit.memory.layout import lies_in
from memkit.models.record import RECORD_FOLDER
from memkit.models.task import Task
from memkit.sandbox.workspace import scratch
from memkit.session.blocks import Block

EXCLUDE = ".git/info/exclude"
# Search tools obey EXCLUDE as git does, but only git reads a list that the repository's settings name.
GIT_ONLY = ".git/info/hidden"
SEARCH_RULES = ".ignore"  # which search tools read, and git does not
COMMENT = "# {}"


def ignore_blocks(
    task: Task,
    folders: Sequence[str],
    files: Sequence[str],
    examples: Sequence[str],
    tool_files: Sequence[str],
) -> dict[str, Block]:
    """What must be added to the project's ignore files, by file. Most projects need nothing.

    `examples` are files that may lie in `folders`. For the agent's tools, `tool_files` outrank .gitignore.
    """
    ruling = _ruling_patterns(task, folders, [*files, *examples, *tool_files])
    paths = [*folders, *files]
    shown = Block(_showing(paths), COMMENT)
    is_ruled = not ruling.keys().isdisjoint([*paths, *examples]) or bool(_above(task, paths, SEARCH_RULES))
    blocks = {name: shown for name in tool_files if paths and (is_ruled or name in task.project)}
    # A .gitignore that takes a path back in outranks git's other lists, so it has to take it out again.
    rules: dict[str, str] = {}
    for path in (*paths, *blocks):
        file, pattern = ruling.get(path, ("", ""))
        if pattern.startswith("!"):
            rules[file] = rules.get(file, "") + _rule(path.removeprefix(file.removesuffix(".gitignore")))
    return blocks | {file: Block(text, COMMENT) for file, text in rules.items()}


def hide_from_git(folder: Path, project: tree.Tree, paths: Collection[str]) -> None:
    """`folder` holds a copy of `project`."""
    exclude, own_store = folder / EXCLUDE, _rule(RECORD_FOLDER, "/").encode()
    rules = exclude.read_bytes().replace(own_store, b"")  # every copy starts with that line
    exclude.unlink()  # truncating it would make some filesystems write it to the disk at once
    exclude.write_bytes(rules)
    (folder / GIT_ONLY).write_bytes("".join(map(_rule, paths)).encode())
    with (folder / ".git/config").open("a") as config:
        config.write(f"[core]\n\texcludesFile = {GIT_ONLY}\n")
    if own := [path for path in paths if path in project]:
        inside = (name for name in project if lies_in(name, own))
        tracked = "".join(f"{name}\0" for name in inside if tree.leaf(project, name))
        # Keeps changes to them out of `git status`, and safe from `git stash` and `git reset --hard`.
        names = tracked.encode(errors="surrogateescape")
        git(folder, "update-index", "--skip-worktree", "-z", "--stdin", stdin=names)


def _showing(paths: Sequence[str]) -> str:
    """Rules that take these paths back in, whatever came before."""
    parents = sorted({parent for path in paths for parent in tree.parents(path)})
    rules = [_rule(parent, "/") for parent in parents]
    rules += [_rule(path, below) for path in paths for below in ("", "/**")]
    return "".join(f"!{rule}" for rule in rules)


def _rule(path: str, ending: str = "") -> str:
    return "/" + re.sub(r"[\\*?\[ ]", r"\\\g<0>", path) + f"{ending}\n"


def _above(task: Task, paths: Sequence[str], file: str) -> dict[str, tree.FileEntry]:
    """The project's files of that name in the folders that lead to these paths."""
    names = {file, *(f"{parent}/{file}" for path in paths for parent in tree.parents(path))}
    return {name: entry for name in names if (entry := task.project.get(name)) and entry.kind == "file"}


def _ruling_patterns(task: Task, folders: Sequence[str], files: Sequence[str]) -> dict[str, tuple[str, str]]:
    """For each path on which a .gitignore of the project decides: that file, and its pattern."""
    paths = [*folders, *files]
    if not (present := _above(task, paths, ".gitignore")):
        return {}
    with scratch() as space:
        tree.write_tree(present, space)
        for folder in folders:  # some patterns only match a folder
            (space / folder).mkdir(parents=True, exist_ok=True)
        # git fails unless a path matches, and memkit's own store always does. It reads a first : as magic.
        asked = "".join(f"./{path}\0" for path in (*paths, f"{RECORD_FOLDER}/-")).encode()
        places = f"--git-dir={task.checker.repository.root}/.git", "--work-tree=."
        words = git(space, *places, "check-ignore", "--no-index", "-vz", "--stdin", stdin=asked).split("\0")
    matches = zip(words[0::4], words[2::4], words[3::4], strict=False)
    return {path.removeprefix("./"): (file, pattern) for file, pattern, path in matches if file in present}
