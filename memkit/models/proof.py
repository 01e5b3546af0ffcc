"""What a proof keeps: each step with its output, the records, and the tools' versions."""

from collections.abc import Sequence

from pydantic import BaseModel, Field

from memkit.models import test_names
from memkit.models.record import Record
from memkit.words import few


class CheckResult(BaseModel, frozen=True):
    command: str
    exit_code: int | None  # None: it timed out
    output: str
    passed_tests: list[str] | None  # None: it wrote no JUnit XML that can be read
    failed_tests: list[str] = Field(default_factory=list)
    finished_scripts: list[str] = Field(default_factory=list)  # see fixtures/scripts.py
    cut_short_scripts: list[str] = Field(default_factory=list)
    objections: list[str] = Field(default_factory=list)  # why it fails although it exited 0

    def lacking(self, required_tests: Sequence[str]) -> list[str]:
        return test_names.lacking(required_tests, self.passed_tests or [])

    def passes(self, required_tests: Sequence[str] = ()) -> bool:
        return self.exit_code == 0 and not self.objections and not self.lacking(required_tests)


class Standard(BaseModel, frozen=True):
    """What the check did on the solution. Other work must do as well, even if the check exits 0."""

    scripts: list[str] = Field(default_factory=list)  # that ran to their end
    has_branches: bool = False  # so that other work may fail one of those scripts, or never start it
    failures: int | None = None  # in its JUnit XML, if it wrote any
    last_words: str | None = None  # that it prints once everything has passed

    def applied_to(self, result: CheckResult) -> CheckResult:
        if result.exit_code != 0:
            return result
        objections = []
        unfinished = [
            name
            for name in self.scripts
            if name in result.cut_short_scripts or not (self.has_branches or name in result.finished_scripts)
        ]
        if unfinished:
            objections.append(f"the work kept {few(unfinished)} from running to its end")
        elif self.last_words and not any(
            line.endswith(self.last_words) for line in result.output.splitlines()
        ):
            objections.append(f"it ended before printing '{self.last_words}'")
        if self.failures is not None and len(result.failed_tests) > self.failures:
            objections.append("its JUnit XML has more failures than with the solution")
        return result.model_copy(update={"objections": objections})


class Step(BaseModel, frozen=True):
    name: str
    expected: str
    observed: str
    ok: bool
    state: str | None = None  # SHA-256 of the files that were checked
    check: CheckResult | None = None


class Proof(BaseModel, frozen=True):
    task: str
    fingerprint: str
    revision: str  # the commit that every session starts from
    proved_at: str
    sandbox: str
    tools: dict[str, str]
    steps: list[Step]
    records: list[Record]
    required_tests: list[str]  # those that passed with the solution
    leaks: dict[str, str]  # by record id: the place that gives the record away
    warnings: list[str]
    doubts: list[str] = Field(default_factory=list)  # heuristic; `check_fixture` counts them as warnings

    @property
    def ok(self) -> bool:
        return all(step.ok for step in self.steps)

    def explain_failure(self) -> str:
        """Each failed step with the end of its output."""
        parts = []
        for step in self.steps:
            if not step.ok:
                parts.append(f"Step '{step.name}': expected {step.expected}, but observed {step.observed}.")
                if step.check:
                    lines = step.check.output.strip().splitlines()[-40:] or ["(no output)"]
                    parts += [f"    $ {step.check.command}", *(f"    {line[:400]}" for line in lines)]
        return "\n".join(parts)
