"""The run folder: its layout, and the facts that a session writes into it."""

import json
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

from pydantic import BaseModel, Field, NonNegativeInt

from memkit import tree
from memkit.agents.atif import read_atif
from memkit.agents.reading import decode, read_native
from memkit.agents.transcript import Transcript
from memkit.control.situation import Situation
from memkit.errors import MemkitError
from memkit.fixture.check import CheckResult
from memkit.fixture.criteria import Criterion
from memkit.fixture.evidence import ProvenRecord
from memkit.memory.tape import HelperCall
from memkit.sandbox.redact import Redactor

NOT_KEPT = "its work was not kept whole, so it still has the earlier check's result"
Model = TypeVar("Model", bound=BaseModel)
Count = Annotated[NonNegativeInt, Field(lt=2**53)]


def new_run_id() -> str:
    """Random, so that it says nothing of the condition. The letter keeps it text in a spreadsheet."""
    return "r" + secrets.token_hex(5)


class Identity(BaseModel, frozen=True):
    """Which run this is. The same keys open each row of `memkit runs`."""

    run_id: str
    session_id: str | None
    task: str
    condition: str
    repetition: int
    attempt: int
    sequence: int  # its place among all attempts of the study, in the order they started
    position: int | None  # its place among the conditions of its task and repetition
    kind: Literal["task", "control", "capture"] = "task"
    control: str | None = None
    variant: str | None = None
    source: Literal["run", "manual", "import"] = "run"
    split: str | None = None
    started_at: str | None
    agent: str | None
    agent_version: str | None
    model: str | None
    skill_version: str | None
    settings: dict[str, Any]
    revision: str | None
    sandbox: str | None
    memkit_version: str | None
    protocol_fingerprint: str | None = None


class Setup(BaseModel, frozen=True):
    """run.json, written before the session starts."""

    identity: Identity
    records: list[ProvenRecord]  # those that are seeded
    tracked_files: dict[str, list[str]]  # by role, for each of the task's records, seeded or not
    required_tests: list[str]
    situation: Situation | None = None  # of a control
    task_prompt: str | None = None  # without what the agent's launch adds
    expect: list[str] | None = None  # None: selection is not measured
    poison: list[str] = Field(default_factory=list)
    stale_claims: list[str] = Field(default_factory=list)
    criteria: list[Criterion] = Field(default_factory=list)

    @property
    def other_change(self) -> tuple[str, str] | None:
        """The record that a colleague changes in mid-session, and what they add."""
        addition = self.situation.other_change if self.situation else None
        return (self.records[0].id, addition) if addition and self.records else None


class OutputFormat(BaseModel, frozen=True):
    """logs/format.json: whose format standard output and the logs are in."""

    kind: str
    late_errors_from: int | None = None  # the length of standard error at the last standard output
    room: str | None = None  # while it runs: the room's place in the temporary folder


class Entered(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False):
    """What the evaluator typed about a session by hand."""

    status: Literal["completed", "timeout", "agent-error", "infra-error", "interrupted"] | None = None
    session_id: str | None = None
    model: str | None = None
    agent_version: str | None = None
    elapsed_s: float | None = Field(default=None, ge=0)
    input_tokens: Count | None = None
    cache_read_tokens: Count | None = None
    cache_write_tokens: Count | None = None
    output_tokens: Count | None = None
    reasoning_tokens: Count | None = None
    unsplit_tokens: Count | None = None
    cost_usd: float | None = Field(default=None, ge=0)
    interventions: Count | None = None
    questions_asked: Count | None = None
    plan_approved_s: float | None = Field(default=None, ge=0)
    corrections: Count | None = None
    intervention_notes: list[str] = Field(default_factory=list)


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


class Measurement(BaseModel, frozen=True):
    """What the fixture's own measure printed and saved."""

    exit_code: int | None
    printed: str
    errors: str
    images: list[str]  # in the run's folder


class Outcome(BaseModel):
    """outcome.json, filled in as the session goes and written last."""

    fault: Fault | None = None
    evidence_statuses: dict[str, str] = Field(default_factory=dict)  # at the start, by record id
    exit_code: int | None = None
    timed_out: bool = False
    stopped: str | None = None  # by the kit, at a limit other than time
    entered: Entered | None = None  # only in a session by hand
    elapsed_s: float | None = None
    changes: list[FileChange] | None = None
    folders: list[str] | None = None  # the work's empty ones, where they differ from the project's
    undone: list[str] = Field(default_factory=list)
    check: CheckResult | None = None
    shortcut_check: CheckResult | None = None
    measurement: Measurement | None = None
    texts_kept: bool = False  # texts.json is whole, or there was nothing to put in it
    notes: list[str] = Field(default_factory=list)


class Recheck(BaseModel, frozen=True):
    """rechecks/N.json: what a corrected check said of the same work. The last one counts."""

    obstacle: str | None = None  # why it could not be run
    required_tests: list[str] = Field(default_factory=list)
    undone: list[str] = Field(default_factory=list)
    check: CheckResult | None = None
    shortcut_check: CheckResult | None = None
    measurement: Measurement | None = None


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
    LOGS = "logs"
    TEXTS = "texts.json"
    IMAGES = "images"
    RECEIPT = "receipt.txt"
    RECHECKS = "rechecks"
    FORMAT = "logs/format.json"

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

    def declare(self, output: OutputFormat) -> None:
        (self.root / self.LOGS).mkdir(exist_ok=True)
        self._write_model(self.FORMAT, output)

    def keep_logs(self, logs: Sequence[bytes]) -> None:
        for number, log in enumerate(logs, 1):
            self.write(f"{self.LOGS}/{number:03}.log", decode(log).encode())

    def finish(self, outcome: Outcome) -> None:
        self._write_model(self.OUTCOME, outcome)

    def add_recheck(self, recheck: Recheck) -> None:
        (self.root / self.RECHECKS).mkdir(exist_ok=True)
        self._write_model(f"{self.RECHECKS}/{len(self._rechecks()) + 1:03}.json", recheck)

    def _rechecks(self) -> list[Path]:
        return sorted(self.root.glob(f"{self.RECHECKS}/[0-9]*.json"))

    def _write_model(self, name: str, model: BaseModel) -> None:
        # Not redacted as a whole: a passed value such as "task" would garble the kit's own words.
        tree.write_atomically(self.root / name, model.model_dump_json(indent=1).encode() + b"\n")

    def _read_model(self, name: str, model: type[Model]) -> Model:
        try:
            return model.model_validate_json((self.root / name).read_bytes())
        except ValueError:
            raise MemkitError(
                f"{self.root / name} is damaged; restore it from a copy of the study."
            ) from None

    def setup(self) -> Setup:
        return self._read_model(self.SETUP, Setup)

    def outcome(self) -> Outcome | None:
        path = self.root / self.OUTCOME
        return self._read_model(self.OUTCOME, Outcome) if path.exists() else None

    def as_last_checked(self) -> tuple[Setup, Outcome | None]:
        """With the result of a corrected check in place of the first."""
        setup, outcome = self.setup(), self.outcome()
        for file in self._rechecks()[-1:]:
            recheck = Recheck.model_validate_json(file.read_bytes())
            if outcome and recheck.obstacle:
                outcome.notes.append(recheck.obstacle)
            elif outcome:
                outcome.check, outcome.shortcut_check = recheck.check, recheck.shortcut_check
                outcome.undone, outcome.measurement = recheck.undone, recheck.measurement
                setup = setup.model_copy(update={"required_tests": recheck.required_tests})
        return setup, outcome

    def text(self, name: str) -> str:
        path = self.root / name
        return path.read_bytes().decode(errors="replace") if path.exists() else ""

    def store(self) -> dict[str, str]:
        """The store's files as the agent left them, by path, less a corpus that it left alone."""
        return dict(self.json(self.MEMORY).get("after", {}))

    def json(self, name: str) -> dict[str, Any]:
        return dict(json.loads(self.text(name) or "{}"))

    def tape(self) -> list[HelperCall]:
        # What follows the last line end is a line that a killed runner did not finish.
        return [HelperCall.model_validate_json(line) for line in self.text(self.TAPE).split("\n")[:-1]]

    def format(self) -> OutputFormat | None:
        text = self.text(self.FORMAT)
        return OutputFormat.model_validate_json(text) if text else None

    def logs(self) -> list[str]:
        return [decode(file.read_bytes()) for file in sorted(self.root.glob(f"{self.LOGS}/*.log"))]

    def transcript(self) -> Transcript | None:
        """None if the agent left none, or one that cannot be read."""
        # An agent's own files are read afresh, so that a mended reader mends old runs.
        if native := self.format():
            start = native.late_errors_from
            late = b"" if start is None else (self.root / self.STDERR).read_bytes()[start:]
            return read_native(
                native.kind, [self.text(self.STDOUT), *self.logs()], late.decode(errors="replace")
            )
        try:
            return read_atif((self.root / self.TRAJECTORY).read_bytes())
        except (FileNotFoundError, ValueError):
            return None
