"""What a session observed, as it is written into the run folder."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field, NonNegativeInt

from memkit.models.proof import CheckResult

NOT_KEPT = "its work was not kept whole, so it still has the earlier check's result"
Count = Annotated[NonNegativeInt, Field(lt=2**53)]


class OutputFormat(BaseModel, frozen=True, validate_by_name=True, serialize_by_alias=True):
    """logs/format.json: whose format standard output and the logs are in."""

    kind: str
    late_errors_from: int | None = None  # the length of standard error at the last standard output
    # While the agent runs: the place of its workspace in the temporary folder.
    workspace: str | None = Field(default=None, alias="room")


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
    left_out: bool = False  # of the checks, as build output or an installed package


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
    written: dict[str, int] | None = None  # the order in which the agent last wrote each file, from 1
    undone: list[str] = Field(default_factory=list)
    check: CheckResult | None = None
    shortcut_check: CheckResult | None = None
    measurement: Measurement | None = None
    worker: str | None = None  # on a cluster: its address
    store_sha256: str | None = None  # of store.zip, in a step of a chain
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
