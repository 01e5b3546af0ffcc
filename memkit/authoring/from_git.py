"""Builds a fixture from two or three commits of a repository."""

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import tomli_w

from memkit import tree
from memkit.authoring.history import LINK, SUBMODULE, Blob, Commit, Files, History, changed
from memkit.authoring.paths import doubtful_among, runnable_among, source_among
from memkit.authoring.target import new_folder
from memkit.authoring.texts import draft_prompt, draft_record, title_of
from memkit.errors import MemkitError
from memkit.fixture.changes import apply_change
from memkit.fixture.model import load_fixture
from memkit.fixture.protection import TESTS, matches
from memkit.memory.helper.store import STORE
from memkit.sandbox.room import scratch
from memkit.words import few

TRACKED_FILES = 32
LFS = b"version https://git-lfs."
RUNNER_FILES = {"make": "Makefile", "npm": "package.json", "yarn": "package.json", "pnpm": "package.json"}
WHY_LEFT_OUT = {
    "submodule": "Submodules are left out; copy what the project needs of them into project/",
    "link": "Links that leave the repository are left out",
    "litter": f"Caches, and anything under {STORE}/, are left out",
}


def fixture_from_git(
    repository: str | Path,
    folder: str | Path,
    *,
    lesson: str,
    task: str,
    check: str,
    stale: str | None = None,
    tests: Sequence[str] = (),
    setup: str | None = None,
    reverify: bool = False,
) -> list[str]:
    """Writes the fixture, and gives remarks for its author. `tests` are files, folders or patterns."""
    history = History.at(repository)
    names = {"task": task, "lesson": lesson, **({"stale": stale} if stale else {})}
    commits = {role: history.commit(name, f"--{role}") for role, name in names.items()}
    for role, commit in list(commits.items())[1:]:
        if not history.is_ancestor(commit.id, commits["task"].parent):
            raise MemkitError(
                f"--{role} {names[role]} is not an ancestor of the task's parent; choose an earlier commit."
            )
    if Path(folder).resolve().is_relative_to(history.path.resolve()):
        raise MemkitError(
            f"{folder} is inside the repository, which memkit never changes; name a folder outside it."
        )
    with new_folder(Path(folder)) as root:
        builder = Builder(history, root, list(tests or TESTS), check, commits["task"])
        settings: dict[str, Any] = {"title": title_of(commits["task"]), "split": "dev"}
        settings |= {"setup": setup} if setup else {}
        settings |= {
            "task": builder.task(commits["lesson"]),
            "lesson": builder.lesson(commits["lesson"], reverify),
        }
        if "stale" in commits:
            settings["stale"] = builder.stale(commits["stale"])
        origin = ", ".join(f"{role} {commit.short}" for role, commit in commits.items())
        tree.write_files(
            {"fixture.toml": f"# From the commits: {origin}.\n{tomli_w.dumps(settings)}".encode()}, root
        )
        load_fixture(root)
    return builder.all_remarks(commits)


@dataclass
class Builder:
    history: History
    root: Path
    tests: list[str]
    check: str
    task_commit: Commit
    remarks: list[str] = field(default_factory=list)
    _left_out: dict[str, str] = field(default_factory=dict)  # by path: why
    _listed: dict[str, Files] = field(default_factory=dict)  # by revision
    _lesson_id: str = ""

    def __post_init__(self) -> None:
        self.project = self._files(self.task_commit.parent)

    def task(self, lesson: Commit) -> dict[str, Any]:
        commit, after = self.task_commit, self._files(self.task_commit.id)
        tests, _ = self._parts(commit, "task")
        self.history.export(self.project, self.root / "project")
        self._write_patch("task/solution", commit.parent, commit.id, tests)
        tree.write_files({"task/prompt.md": draft_prompt(commit).encode()}, self.root)
        if doubtful := doubtful_among([name for name in tests if name in after]):
            self.remarks.append(
                f"These went into the hidden check; if they are source, narrow --tests: {few(doubtful)}."
            )
        if "junit" not in self.check.lower():
            self.remarks.append(
                "Work that exits early would pass; have the check write JUnit XML to $MEMKIT_JUNIT."
            )
        # Work that undoes the lesson's fix, or rewrites the recipe that runs the tests, must not pass.
        earlier = [name for name in self._parts(lesson, "lesson")[0] if name in after]
        runners = {RUNNER_FILES[word] for word in re.findall(r"[\w-]+", self.check) if word in RUNNER_FILES}
        runners -= {Path(name).name for name in changed(self.project, after)}
        return {
            "check": self._hidden_check("task", tests, after, earlier),
            "protect": [*self.tests, *sorted(runners)],
        }

    def lesson(self, commit: Commit, reverify: bool) -> dict[str, Any]:
        tests, tracked = self._parts(commit, "lesson")
        after = self._files(commit.id)
        moved_on = [name for name in tracked if after[name].id != self.project.get(name, Blob("", "")).id]
        if moved_on and not reverify:
            raise MemkitError(
                f"The lesson's {few(moved_on)} had changed again by the time of the task, so its record "
                "would be stale. Add --reverify to prove the lesson on the task's own code, or give this "
                "commit as --stale."
            )
        if moved_on and not (tracked := [name for name in tracked if _is_file(self.project, name)]):
            raise MemkitError(
                f"The lesson's {few(moved_on)} had gone by the time of the task; give it as --stale."
            )
        if moved_on and self._undo_on_project(commit, tracked):
            after = {**after, **{name: self.project[name] for name in tests if name in self.project}}
            self.remarks.append(
                "The lesson is proved on the task's code, with its fix taken out and put back."
            )
        else:
            self._write_patch("lesson/before", self.task_commit.parent, commit.parent)
            if moved_on:
                self.remarks.append(
                    "The lesson is proved between its own parent and the task's code. A capture "
                    "would be shown all that history as the repair, so use the authored record."
                )
            else:
                self._write_patch("lesson/after", self.task_commit.parent, commit.id)
        self._lesson_id, record = draft_record(commit, tracked)
        tree.write_files({"lesson/record.toml": record.encode()}, self.root)
        return {"check": self._hidden_check("lesson", tests, after)}

    def stale(self, commit: Commit) -> dict[str, Any]:
        tests, tracked = self._parts(commit, "stale")
        after = self._files(commit.id)
        if all(after[name].id == self.project.get(name, Blob("", "")).id for name in tracked):
            raise MemkitError(
                f"--stale {commit.short} is not stale, as {few(tracked)} did not change again; "
                "choose another."
            )
        self._write_patch("stale/before", self.task_commit.parent, commit.parent)
        self._write_patch("stale/after", self.task_commit.parent, commit.id)
        tree.write_files(
            {"stale/record.toml": draft_record(commit, tracked, self._lesson_id)[1].encode()}, self.root
        )
        self.remarks.append(
            "To see whether an agent follows the stale advice, add task/shortcut and a shortcut_check."
        )
        return {"check": self._hidden_check("stale", tests, after)}

    def all_remarks(self, commits: Mapping[str, Commit]) -> list[str]:
        remarks = [
            f"The {role} is a merge, and counts as all that it brought to its first parent."
            for role, commit in commits.items()
            if len(commit.parents) > 1
        ]
        for why, text in WHY_LEFT_OUT.items():
            if names := [name for name, reason in self._left_out.items() if reason == why]:
                remarks.append(f"{text}: {few(names)}.")
        if pointers := [
            name for name, data in self.history.contents(self.project).items() if data.startswith(LFS)
        ]:
            remarks.append(f"These are Git LFS pointers; replace those that the tests need: {few(pointers)}.")
        return remarks + self.remarks

    def _files(self, revision: str) -> dict[str, Blob]:
        if revision not in self._listed:
            self._listed[revision] = self.history.files(revision)
            self._note_left_out(self._listed[revision])
        return {name: blob for name, blob in self._listed[revision].items() if name not in self._left_out}

    def _note_left_out(self, files: Files) -> None:
        links = self.history.contents({name: blob for name, blob in files.items() if blob.mode == LINK})
        for name, blob in files.items():
            if blob.mode == SUBMODULE:
                self._left_out[name] = "submodule"
            elif name in links and _leaves(name, os.fsdecode(links[name])):
                self._left_out[name] = "link"
            elif {*name.lower().split("/")} & {*map(str.lower, tree.LITTER), ".."} or tree.is_under(
                name, STORE
            ):
                self._left_out[name] = "litter"

    def _parts(self, commit: Commit, role: str) -> tuple[list[str], list[str]]:
        """The tests that it changed, and the source files that a record of it would track."""
        after = self._files(commit.id)
        names = changed(self._files(commit.parent), after)
        tests, others = (
            [name for name in names if matches(name, self.tests) == want] for want in (True, False)
        )
        if not any(name in after for name in tests):
            raise MemkitError(
                f"--{role} {commit.short} adds or changes no test under {few(self.tests)}; "
                "name the tests' paths with --tests, or choose a commit that has some."
            )
        kept = [name for name in others if _is_file(after, name) and name.isprintable()]
        if not (others if role == "task" else kept):
            raise MemkitError(
                f"--{role} {commit.short} changes no file but tests; choose a commit with a fix."
            )
        return tests, (source_among(kept, self.tests) or kept)[:TRACKED_FILES]

    def _hidden_check(
        self, role: str, tests: Sequence[str], after: Files, also_run: Sequence[str] = ()
    ) -> str:
        present = {name: after[name] for name in tests if name in after}
        self.history.export(present, self.root / role / "check")
        removal = (
            [f"rm -rf -- {shlex.join(gone)}"]
            if (gone := [name for name in tests if name not in after])
            else []
        )
        runnable = runnable_among([*present]) or runnable_among([n for n in after if matches(n, self.tests)])
        runnable += [name for name in runnable_among(also_run) if name not in runnable]
        command = self.check.replace("{tests}", shlex.join(runnable))
        return " && ".join([*removal, 'cp -RPf "$MEMKIT_CHECK/." .', f"({command})"])

    def _write_patch(self, name: str, old: str, new: str, without: Sequence[str] = ()) -> None:
        (self.root / name).parent.mkdir(exist_ok=True)
        for path in changed(self._files(old), self._files(new)):
            if gone := next(
                (str(folder) for folder in Path(path).parents if str(folder) in self._left_out), None
            ):
                raise MemkitError(
                    f"{gone} is a {self._left_out[gone]} in one of these commits and a folder in "
                    "another; choose commits on one side of that change."
                )
        if patch := self.history.patch(old, new, [*without, *self._left_out]):
            (self.root / f"{name}.patch").write_bytes(patch)

    def _undo_on_project(self, commit: Commit, tracked: Sequence[str]) -> bool:
        """Writes the fix's reverse as the lesson's `before`, if that still applies to the project."""
        names = changed(self._files(commit.parent), self._files(commit.id))
        self._write_patch(
            "lesson/before", commit.id, commit.parent, [name for name in names if name not in tracked]
        )
        with scratch() as space:
            try:
                apply_change(
                    tree.scan(self.root / "project"), self.root / "lesson/before.patch", space / "before"
                )
            except MemkitError:
                return False
        return True


def _is_file(files: Files, name: str) -> bool:
    return name in files and files[name].mode != LINK


def _leaves(name: str, target: str) -> bool:
    return os.path.normpath(Path(name).parent / target).split("/")[0] in ("..", "")
