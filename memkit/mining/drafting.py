"""Replaces a mined fixture's commit messages with texts that the agent writes."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import tomli_w
from pydantic import BaseModel, Field, StringConstraints

from memkit import tree
from memkit.fixtures.authoring.builder import export_revision
from memkit.fixtures.authoring.history import Commit
from memkit.fixtures.changes import apply_change
from memkit.fixtures.definition import Fixture, Problem, load_fixture
from memkit.fixtures.drafts import as_model_draft, is_draft, is_model_draft
from memkit.fixtures.names import new_names
from memkit.fixtures.proof import prove
from memkit.memory.helper.record import TEXT_LIMITS
from memkit.mining.attempts import Prover, warnings_of
from memkit.mining.requests import prompt_request, record_request
from memkit.mining.writer import Unusable, Writer
from memkit.sandbox.workspace import scratch
from memkit.userfiles import read_text

PROMPT = "task/prompt.md"
Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]


class PromptAnswer(BaseModel):
    prompt: Text


class RecordAnswer(BaseModel):
    title: Text = Field(max_length=TEXT_LIMITS["title"])
    tags: list[Annotated[Text, Field(max_length=64)]] = Field(min_length=1, max_length=12)
    problem: Text = Field(max_length=TEXT_LIMITS["problem"])
    root_cause: Text = Field(max_length=TEXT_LIMITS["rootCause"])
    resolution: Text = Field(max_length=TEXT_LIMITS["resolution"])
    when_to_use: Text = Field(max_length=TEXT_LIMITS["whenToUse"])
    prompt: Text


def undrafted(fixture: Fixture) -> list[str]:
    """The texts that are still commit messages. One that the user has edited is theirs."""
    return [name for name in fixture.drafts if not is_model_draft(read_text(fixture.folder / name))]


@dataclass(frozen=True)
class Drafter:
    prover: Prover
    writer: Writer
    commits: Mapping[str, Commit]  # by id

    def draft(self, folder: Path) -> list[str]:
        """Proves the fixture with its new texts before it keeps them. Gives its warnings."""
        fixture, texts, problems = load_fixture(folder), dict[str, str](), []
        with scratch() as space:
            for name in undrafted(fixture):
                try:
                    texts |= self._texts(fixture, name, space / name)
                except Unusable as error:
                    problems.append(f"{name} is still the commit message, because {error}.")
            copy = space / "copy" / folder.name
            tree.write_tree(fixture.files, copy)
            for name, text in texts.items():
                tree.write_atomically(copy / name, text.encode())
            (space / "proof").mkdir()
            proof = prove(load_fixture(copy), self.prover.sandbox, space / "proof").proof
        if not proof.ok:
            return [f"the drafts were not used, since it failed a second proof. {proof.explain_failure()}"]
        for place in proof.leaks.values():
            return [f"the drafts were not used, since {place} holds the text of a drafted record.", *problems]
        for name, text in texts.items():
            tree.write_atomically(folder / name, text.encode())
        return [*problems, *warnings_of(proof)]

    def _texts(self, fixture: Fixture, name: str, space: Path) -> Iterator[tuple[str, str]]:
        role, history, tests = (
            name.partition("/")[0],
            self.prover.history,
            self.prover.folder.state.request.tests,
        )
        commit = self.commits[getattr(fixture.settings.history, role).commit]
        files = export_revision(history, commit.id, space / "code")
        if name == PROMPT:
            project = tree.scan(fixture.project)
            solution = apply_change(project, fixture.solution, space / "solution")
            needed = new_names(project, solution, tree.scan(fixture.check_folder)).needed
            request = prompt_request(history, commit, tests, needed)
            answer, author = self.writer.ask(f"prompt-{commit.short}", request, files, PromptAnswer)
            yield name, as_model_draft(answer.prompt + "\n", author, markdown=True)
            return
        # The writer gets this commit alone, and the same request whether the record is a lesson or stale.
        request = record_request(history, commit, tests)
        record, author = self.writer.ask(f"record-{commit.short}", request, files, RecordAnswer)
        problem = fixture.problems["stale" if role == "stale" else "lesson"]
        yield name, as_model_draft(_record_text(problem, record), author)
        prompt = fixture.folder / role / "prompt.md"
        if prompt.is_file() and is_draft(read_text(prompt)):
            yield f"{role}/prompt.md", as_model_draft(record.prompt + "\n", author, markdown=True)


def _record_text(problem: Problem, answer: RecordAnswer) -> str:
    """Its id and its files stay as the commit gave them."""
    record = problem.record.model_dump() | answer.model_dump(exclude={"prompt"})
    return tomli_w.dumps(record, multiline_strings=True)
