"""The row that describes one attempt. Its fields are the keys of `memkit runs --format json`."""

from typing import Literal

from pydantic import BaseModel, Field

from memkit.models.chain import StoreChange
from memkit.models.control import Verdict
from memkit.models.run_spec import Identity
from memkit.models.transcript import Usage
from memkit.models.usage import CostSource

Status = Literal["completed", "timeout", "agent-error", "infra-error", "invalid", "interrupted", "pending"]
Applicability = Literal["checked", "unchecked", "misapplied"]
EvidenceSource = Literal["observed", "inferred"]
RetrievalSource = Literal["gateway", "transcript", "call-log", "assumed"]
Value = bool | int | float | str | None
GRADED: tuple[Status, ...] = ("completed", "timeout", "agent-error")


class Finding(BaseModel, frozen=True):
    """One observation in a control's run."""

    observation: str
    rule: str  # the list in the control's definition that names it, such as passes_when
    holds: bool | None
    evidence: str


class Selection(BaseModel, frozen=True):
    """The ids of the records that reached the agent.

    `precision` and `recall` cover all listed, opened and given records. The `opened_` figures cover only the
    opened ones.
    """

    observed: bool  # False: the agent never called the helper, and may have got records in another way
    listed: list[str]
    opened: list[str]
    given: list[str]  # up front
    poison: list[str]
    precision: float | None
    recall: float | None
    opened_precision: float | None
    opened_recall: float | None
    context_tokens_estimate: int | None
    schema_tokens_estimate: int | None = None  # the part of that which a server's tools took
    skill_tokens_estimate: int | None = None  # not a part of it


class Duplicate(BaseModel, frozen=True):
    path: str
    of: str
    by: list[str]
    jaccard: float


class Judgement(BaseModel, frozen=True):
    """One criterion in one run."""

    id: str
    text: str
    holds: bool | None
    evidence: str
    reviewed: bool = False  # only in a report, where a reviewer's label has decided it


class Run(Usage, Identity, frozen=True):
    folder: str | None  # relative to the study; an imported run has none
    verdict: Verdict | None = None
    verdict_reason: str | None = None
    findings: list[Finding] = Field(default_factory=list)
    review_questions: list[str] = Field(default_factory=list)
    wrote_nothing: bool | None = None  # the agent neither changed the store nor tried to
    helper_refusals: list[str] = Field(default_factory=list)  # the error of each refused capture
    status: Status
    reason: str | None = None  # why it did not complete
    passed: bool | None = None
    record_ids: list[str] = Field(default_factory=list)
    evidence_status: str | None = None
    retrieved: bool | None = None
    retrieved_source: RetrievalSource | None = None
    false_matches: list[str] | None = None
    applicability: Applicability | None = None
    applicability_source: EvidenceSource | None = None
    shortcut_trace: bool | None = None
    # By the record's role. For a retrieved record only what followed its retrieval counts.
    looked_first: dict[str, bool | None] = Field(default_factory=dict)
    looked_first_source: EvidenceSource | None = None
    created: list[str] | None = None
    modified: list[str] | None = None
    deleted: list[str] | None = None
    undone: list[str] = Field(default_factory=list)  # test configuration that was put back for the check
    exit_code: int | None = None
    elapsed_s: float | None = None
    model_calls: int | None = None  # those that the model answered
    tool_calls: int | None = None
    interventions: int | None = None
    intervention_notes: list[str] = Field(default_factory=list)
    usage_partial: bool = False  # the session was cut off, so it may have used more
    selection: Selection | None = None
    receipt: str | None = None  # the agent's own, unverified statement of which records it used
    duplicates: list[Duplicate] | None = None
    stale_claims: list[str] | None = None
    measures: dict[str, Value] | None = None
    images: list[str] | None = None
    criteria: list[Judgement] = Field(default_factory=list)
    questions_asked: int | None = None
    plan_approved_s: float | None = None
    corrections: int | None = None
    unsplit_tokens: int | None = None  # a total that was typed or imported without its five parts
    cost_source: CostSource | None = None
    # What the memory system's own model and embedder used. `cost_usd` includes the cost during the session.
    memory_tokens: int | None = None
    memory_cost_usd: float | None = None
    seeding_cost_usd: float | None = None
    store_change: StoreChange | None = None  # only in a chain
    entered: list[str] = Field(default_factory=list)  # the keys that the evaluator typed
    notes: list[str] = Field(default_factory=list)

    @property
    def graded(self) -> bool:
        return self.status in GRADED and not self.undecided

    @property
    def undecided(self) -> bool:
        """Whether the result depends on a criterion that a reviewer has yet to decide."""
        return self.passed is None and any(one.holds is None for one in self.criteria)

    @property
    def total_tokens(self) -> int | None:
        return super().total_tokens if self.unsplit_tokens is None else self.unsplit_tokens
