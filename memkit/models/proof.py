"""What a proof keeps: each step with its output, the records, and the tools' versions."""

from collections import Counter
from collections.abc import Sequence

from pydantic import BaseModel, Field

from memkit.models.record import Record


class CheckResult(BaseModel, frozen=True):
    command: str
    exit_code: int | None  # None: it timed out
    output: str
    passed_tests: list[str] | None  # None: it wrote no JUnit XML that can be read

    def lacking(self, required_tests: Sequence[str]) -> list[str]:
        return sorted(Counter(required_tests) - Counter(self.passed_tests or []))

    def passes(self, required_tests: Sequence[str] = ()) -> bool:
        return self.exit_code == 0 and not self.lacking(required_tests)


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
