"""Reads a user's git repository with plumbing commands alone, and changes nothing in it."""

import os
import subprocess
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from memkit.errors import MemkitError

LINK, SUBMODULE, EXECUTABLE = "120000", "160000", "100755"


class Blob(NamedTuple):
    mode: str
    id: str


Files = Mapping[str, Blob]


@dataclass(frozen=True)
class Commit:
    id: str
    parents: list[str]
    subject: str
    body: str

    @property
    def short(self) -> str:
        return self.id[:10]

    @property
    def parent(self) -> str:
        """A merge counts as all that it brought to its first parent."""
        return self.parents[0]


@dataclass(frozen=True)
class History:
    path: Path

    @staticmethod
    def at(path: str | Path) -> "History":
        history = History(Path(path))
        if not history.path.is_dir() or history._run("rev-parse", "--git-dir").returncode:
            raise MemkitError(f"{path} is not a git repository that you can read; name a clone's folder.")
        if history.git("rev-parse", "--show-prefix").strip():
            raise MemkitError(f"{path} is a folder inside a repository; name the repository's root.")
        return history

    def git(self, *arguments: str, stdin: bytes = b"") -> bytes:
        result = self._run(*arguments, stdin=stdin)
        if result.returncode:
            said = " ".join(result.stderr.decode(errors="replace").split())
            raise MemkitError(
                f"{self.path}: git {arguments[0]} failed ({said}); see that it is a whole clone."
            )
        return result.stdout

    def commit(self, name: str, option: str) -> Commit:
        found = self._run("rev-parse", "--verify", "--quiet", "--end-of-options", f"{name}^{{commit}}")
        if found.returncode:
            raise MemkitError(
                f"{self.path} has no commit '{name}'; give {option} an id that `git log` shows."
            )
        shown = self.git(
            "rev-list",
            "-1",
            "--encoding=UTF-8",
            "--format=%H%x00%P%x00%s%x00%b",
            found.stdout.decode().strip(),
        )
        full, parents, subject, body = shown.decode(errors="replace").partition("\n")[2].split("\0", 3)
        if not parents:
            raise MemkitError(
                f"{self.path}: {option} {name} has no parent; choose a later commit, or unshallow the clone."
            )
        return Commit(full, parents.split(), subject, body.strip())

    def is_ancestor(self, earlier: str, later: str) -> bool:
        return self._run("merge-base", "--is-ancestor", earlier, later).returncode == 0

    def files(self, revision: str) -> dict[str, Blob]:
        files = {}
        for line in self.git("ls-tree", "-r", "-z", "--full-tree", revision).split(b"\0")[:-1]:
            facts, _, name = line.partition(b"\t")
            mode, _, blob = facts.decode().split()
            files[os.fsdecode(name)] = Blob(mode, blob)
        return files

    def contents(self, files: Files) -> dict[str, bytes]:
        """The stored bytes, with no filter, line-end conversion or export-ignore."""
        output = self.git(
            "cat-file", "--batch", stdin="".join(blob.id + "\n" for blob in files.values()).encode()
        )
        contents, at = {}, 0
        for name in files:
            start = output.index(b"\n", at) + 1
            if not (size := output[at:start].split()[-1]).isdigit():
                raise MemkitError(
                    f"{self.path} lacks the content of {name}; use a clone that is not partial."
                )
            contents[name], at = output[start : start + int(size)], start + int(size) + 1
        return contents

    def export(self, files: Files, target: Path) -> None:
        target.mkdir(parents=True, exist_ok=True)
        for name, content in self.contents(files).items():
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            if files[name].mode == LINK:
                (target / name).symlink_to(os.fsdecode(content))
            else:
                (target / name).write_bytes(content)
                (target / name).chmod(0o755 if files[name].mode == EXECUTABLE else 0o644)

    def patch(self, old: str, new: str, without: Collection[str]) -> bytes:
        excluded = (f":(top,exclude,literal){name}" for name in sorted(without))
        options = ("-p", "--binary", "--full-index", "--no-renames", "--src-prefix=a/", "--dst-prefix=b/")
        return self.git("diff-tree", *options, old, new, "--", *excluded)

    def _run(self, *arguments: str, stdin: bytes = b"") -> subprocess.CompletedProcess[bytes]:
        env = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith("GIT_") or "CONFIG" in name
        }
        env |= {"GIT_OPTIONAL_LOCKS": "0", "GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": ""}
        try:
            return subprocess.run(
                ["git", *arguments], cwd=self.path, env=env, input=stdin, capture_output=True
            )
        except FileNotFoundError:
            raise MemkitError("git is not on the PATH; install it.") from None


def changed(old: Files, new: Files) -> list[str]:
    return sorted(name for name in {*old, *new} if old.get(name) != new.get(name))
