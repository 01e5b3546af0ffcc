"""Builds and proves the fixture of one task, with the best of its lessons that can be proved."""

import shlex
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import tomli_w

from memkit import tree
from memkit.errors import MemkitError
from memkit.fixtures.authoring.builder import Builder, export_revision
from memkit.fixtures.authoring.fixes import Fix
from memkit.fixtures.authoring.history import History
from memkit.fixtures.authoring.pairing import Link, Pairing, outdated_among
from memkit.fixtures.authoring.paths import runnable_among
from memkit.fixtures.authoring.target import new_folder
from memkit.fixtures.authoring.texts import draft_prompt, slug_of, title_of
from memkit.fixtures.check import Checker
from memkit.fixtures.definition import CHECK_TIMEOUT_S, load_fixture
from memkit.fixtures.dependencies import Dependencies
from memkit.fixtures.lint import SAME_PROBLEM
from memkit.fixtures.proof import prove
from memkit.fixtures.protection import matches
from memkit.fixtures.repository import create_repository
from memkit.mining.folder import Attempt, MiningFolder
from memkit.models.proof import CheckResult, Proof
from memkit.sandbox.base import Sandbox
from memkit.sandbox.workspace import scratch

MOST_LESSONS = 3  # tried for one task
FAILS_WHEN_FIXED = "its tests fail even with its fix"
PASSES_UNFIXED = "its tests pass without its fix"
NO_LESSON = "no connected commit could be proved as a lesson"
NONE_LEFT = "The code of each of them had been replaced or moved."  # so no check was run
UNBUILDABLE = "its fixture could not be built"


@dataclass(frozen=True)
class RememberingChecker(Checker):
    """Trying another lesson for a task need not run the task's own checks again."""

    known: dict[tuple[str, str, str], CheckResult] = field(default_factory=dict)

    def run(
        self,
        command: str,
        check_files: tree.Tree,
        work: tree.Tree,
        reuse: Path | None = None,
        solution: tree.Tree | None = None,
    ) -> CheckResult:
        if (key := (command, tree.fingerprint(check_files), tree.fingerprint(work))) not in self.known:
            self.known[key] = super().run(command, check_files, work, reuse, solution)
        return self.known[key]


@dataclass(frozen=True)
class Prover:
    history: History
    folder: MiningFolder
    sandbox: Sandbox
    dependencies: Dependencies

    def attempt(self, pairing: Pairing, rank: int) -> Attempt:
        outdated = outdated_among(self.history, pairing.task, pairing.links)
        files = self.history.files(pairing.task.commit.parent)
        lessons = [one for one in pairing.links if one not in outdated and files.keys() & one.earlier.files]
        attempt = Attempt(cause=NO_LESSON, detail=NONE_LEFT)
        if lessons and not (result := self._own_tests(pairing.task)).passes():
            return Attempt(cause=FAILS_WHEN_FIXED, detail=f"$ {result.command}\n{result.output[-2000:]}")
        checker = partial(RememberingChecker, known={})
        for lesson in lessons[:MOST_LESSONS]:
            # A record is only outdated by what came after it.
            older = [link for link in outdated if link.earlier.change.order < lesson.earlier.change.order]
            attempt = self._try(pairing.task, lesson, older[:2], rank, checker)
            if attempt.cause not in (NO_LESSON, UNBUILDABLE):
                break
        return attempt

    def _own_tests(self, fix: Fix) -> CheckResult:
        """Many old commits no longer run at all, and one check shows that sooner than a whole proof."""
        request = self.folder.state.request
        with scratch() as space:
            files = export_revision(self.history, fix.commit.id, space / "code")
            tests = [name for name in files if matches(name, request.tests)]
            runnable = runnable_among([name for name in tests if name in fix.change.files])
            command = request.check.replace("{tests}", shlex.join(runnable or runnable_among(tests)))
            repository = create_repository(files, space / "project")
            checker = Checker(
                self.sandbox, repository, space, CHECK_TIMEOUT_S, self.dependencies.for_project(files)
            )
            return replace(checker, watches=False).run(command, {}, repository.files)

    def _try(
        self, fix: Fix, lesson: Link, stales: list[Link], rank: int, checker: Callable[..., Checker]
    ) -> Attempt:
        name, stale = f"{fix.change.order:04}-{slug_of(title_of(fix.commit))}", next(iter(stales), None)
        with scratch() as space:
            try:
                remarks = self._write(space / name, fix, lesson, stale, rank)
                task = prove(load_fixture(space / name), self.sandbox, space, checker)
            except MemkitError as error:
                rejection, is_stale_bad = Attempt(cause=UNBUILDABLE, detail=str(error)), True
            else:
                if found := _rejection(task.proof):
                    return found
                rejection, is_stale_bad = Attempt(), not task.proof.ok or bool(task.proof.leaks)
            if is_stale_bad:
                return self._try(fix, lesson, stales[1:], rank, checker) if stale else rejection
            tree.remove(self.folder.waiting / name)  # a killed memkit may have left it unrecorded
            with new_folder(self.folder.waiting / name) as root:
                tree.write_tree(tree.scan(space / name), root)
        return Attempt(name=name, warnings=warnings_of(task.proof), remarks=remarks)

    def _write(self, root: Path, fix: Fix, lesson: Link, stale: Link | None, rank: int) -> list[str]:
        request = self.folder.state.request
        builder = Builder(self.history, root, request.tests, request.check, fix.commit, unique_ids=True)
        links = {"lesson": lesson, **({"stale": stale} if stale else {})}
        settings: dict[str, Any] = {"title": title_of(fix.commit)}
        if request.setup:
            settings["setup"] = request.setup
        settings["task"] = builder.task(lesson.earlier.commit)
        settings["lesson"] = builder.lesson(lesson.earlier.commit, reverify=True)
        if stale:
            settings["stale"] = builder.stale(stale.earlier.commit)
        if request.setup:
            builder.setup_on(self.folder.state.head)
        settings["history"] = {"rank": rank, "task": _place_of(fix)} | {
            role: _place_of(link.earlier) | {"reason": link.reason} for role, link in links.items()
        }
        texts = {f"{role}/prompt.md": draft_prompt(link.earlier.commit) for role, link in links.items()}
        texts["fixture.toml"] = tomli_w.dumps(settings)
        tree.write_files({name: text.encode() for name, text in texts.items()}, root)
        return builder.file_remarks()


def warnings_of(proof: Proof) -> list[str]:
    """Every mined text is a draft, which is said once for all of them."""
    return [text for text in (*proof.warnings, *proof.doubts) if "is still a draft" not in text]


def _place_of(fix: Fix) -> dict[str, Any]:
    return {"commit": fix.commit.id, "order": fix.change.order}


def _rejection(proof: Proof) -> Attempt | None:
    """None if the task and its lesson are sound."""
    # The task's own tests have passed with its fix, and its check adds those of the lesson.
    causes = {"task with solution": NO_LESSON, "task": PASSES_UNFIXED, "lesson": NO_LESSON}
    for start, cause in causes.items():
        if failed := [step for step in proof.steps if step.name.startswith(start) and not step.ok]:
            return Attempt(cause=cause, detail=proof.model_copy(update={"steps": failed}).explain_failure())
    if any(record.role == "lesson" and record.id in proof.leaks for record in proof.records):
        return Attempt(cause=NO_LESSON, detail="The project or the prompt holds the lesson's text.")
    return Attempt(cause=NO_LESSON, detail=SAME_PROBLEM) if SAME_PROBLEM in proof.doubts else None
