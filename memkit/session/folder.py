"""The run folder: its layout, and the facts that a session writes into it."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field

from memkit import tree
from memkit.agents.atif import read_atif
from memkit.agents.transcript import Transcript
from memkit.control.situation import Situation
from memkit.fixture.check import CheckResult
from memkit.fixture.evidence import ProvenRecord
from memkit.memory.tape import HelperCall
from memkit.sandbox.redact import Redactor


class Identity(BaseModel, frozen=True):
    """Which run this is. The same keys open each row of `memkit runs`."""

    run_id: str
    session_id: str
    task: str
    condition: str
    repetition: int
    attempt: int
    sequence: int  # its place among all attempts of the study, in the order they started
    position: int  # its place among the conditions of its task and repetition
    kind: Literal["task", "control", "capture"] = "task"
    control: str | None = None
    variant: str | None = None
    source: Literal["run", "manual", "import"] = "run"
    started_at: str
    agent: str
    agent_version: str | None
    model: str | None
    skill_version: str | None
    settings: dict[str, Any]
    revision: str | None
    sandbox: str | None
    memkit_version: str


class Setup(BaseModel, frozen=True):
    """run.json, written before the session starts."""

    identity: Identity
    records: list[ProvenRecord]  # those that are seeded
    tracked_files: dict[str, list[str]]  # by role, for each of the task's records, seeded or not
    required_tests: list[str]
    situation: Situation | None = None  # of a control


class Fault(BaseModel, frozen=True):
    """Why the kit could not, or may not, grade the run."""

    status: Literal["infra-error", "invalid", "interrupted"]
    reason: str


class FileChange(BaseModel, frozen=True):
    path: str
    change: Literal["created", "modified", "deleted"]
    sha256: str | None = (
        None  # of its copy in files/; None for a link, a deletion, or a file too large to keep
    )
    link: str | None = None
    executable: bool = False


class Outcome(BaseModel):
    """outcome.json, filled in as the session goes and written last."""

    fault: Fault | None = None
    evidence_statuses: dict[str, str] = Field(default_factory=dict)  # at the start, by record id
    exit_code: int | None = None
    timed_out: bool = False
    elapsed_s: float | None = None
    changes: list[FileChange] | None = None
    undone: list[str] = Field(default_factory=list)
    check: CheckResult | None = None
    shortcut_check: CheckResult | None = None
    notes: list[str] = Field(default_factory=list)


@dataclass(frozen=True)
class RunFolder:
    """Whatever comes from the agent is written through `redactor`."""

    root: Path
    redactor: Redactor = Redactor({})  # noqa: RUF009 - it has no state that changes

    SETUP = "run.json"
    PROMPT = "prompt.md"
    STDOUT = "stdout.txt"
    STDERR = "stderr.txt"
    TRAJECTORY = "trajectory.json"
    TAPE = "tape.jsonl"
    MEMORY = "memory.json"
    DIFF = "diff.patch"
    FILES = "files"
    OUTCOME = "outcome.json"

    def create(self, setup: Setup) -> None:
        self.root.mkdir(parents=True)
        for name in (self.PROMPT, self.STDOUT, self.STDERR):
            (self.root / name).touch()
        self._write_model(self.SETUP, setup)

    def write(self, name: str, content: bytes) -> None:
        tree.write_atomically(self.root / name, self.redactor.data(content))

    def write_json(self, name: str, value: Any) -> None:
        text = json.dumps(self.redactor.value(value), indent=1, ensure_ascii=False)
        tree.write_atomically(self.root / name, text.encode() + b"\n")

    def keep_file(self, content: bytes) -> str:
        """Stores a file of the agent's under its hash, since its name is the agent's text too."""
        content = self.redactor.data(content)
        tree.write_files({f"{self.FILES}/{tree.sha256(content)}": content}, self.root)
        return tree.sha256(content)

    def finish(self, outcome: Outcome) -> None:
        self._write_model(self.OUTCOME, outcome)

    def _write_model(self, name: str, model: BaseModel) -> None:
        # Not redacted as a whole: a passed value such as "task" would garble the kit's own words.
        tree.write_atomically(self.root / name, model.model_dump_json(indent=1).encode() + b"\n")

    def setup(self) -> Setup:
        return Setup.model_validate_json((self.root / self.SETUP).read_bytes())

    def outcome(self) -> Outcome | None:
        path = self.root / self.OUTCOME
        return Outcome.model_validate_json(path.read_bytes()) if path.exists() else None

    def text(self, name: str) -> str:
        path = self.root / name
        return path.read_bytes().decode(errors="replace") if path.exists() else ""

    def store(self) -> dict[str, str]:
        """The store's files as the agent left them, by path."""
        return dict(json.loads(self.text(self.MEMORY) or "{}").get("after", {}))

    def tape(self) -> list[HelperCall]:
        # What follows the last line end is a line that a killed runner did not finish.
        return [HelperCall.model_validate_json(line) for line in self.text(self.TAPE).split("\n")[:-1]]

    def transcript(self) -> Transcript | None:
        """None if the agent left none, or one that is not ATIF."""
        try:
            return read_atif((self.root / self.TRAJECTORY).read_bytes())
        except (FileNotFoundError, ValueError):
            return None
