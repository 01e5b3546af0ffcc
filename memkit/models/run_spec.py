"""run.json: everything that is decided about a run before it starts."""

import secrets
from typing import Any, Literal

from pydantic import BaseModel, Field

from memkit.models.chain import ChainStep
from memkit.models.control import ControlSpec
from memkit.models.criteria import Criterion
from memkit.models.endpoint import MemoryEndpoint
from memkit.models.record import RECORD_FOLDER, Record

Kind = Literal["task", "control", "capture", "practice"]
IN_CONDITION: tuple[Kind, ...] = ("task", "practice")  # the runs of these belong to a protocol's condition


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
    kind: Kind = "task"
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
    memory_system: str | None = None
    chain: str | None = None  # its series, if memory accumulates in this study
    step: int | None = None


class RunSpec(BaseModel, frozen=True, validate_by_name=True, serialize_by_alias=True):
    """It is written before the session starts, and is all that an executor is sent."""

    identity: Identity
    records: list[Record]  # those that are seeded
    tracked_files: dict[str, list[str]]  # by role, for each of the task's records, seeded or not
    required_tests: list[str]
    control_spec: ControlSpec | None = Field(default=None, alias="situation")
    task_prompt: str | None = None  # without what the agent's launch adds
    expect: list[str] | None = None  # None: selection is not measured
    poison: list[str] = Field(default_factory=list)
    stale_claims: list[str] = Field(default_factory=list)
    criteria: list[Criterion] = Field(default_factory=list)
    store_paths: list[str] = [RECORD_FOLDER]  # where in the project the memory system keeps its store
    memory_endpoint: MemoryEndpoint | None = None
    chain: ChainStep | None = None  # None also in a baseline, which hands nothing on
    store: str | None = None  # in base64, the store.zip that it starts from. run.json leaves it out

    @property
    def concurrent_edit(self) -> tuple[str, str] | None:
        """The id of the record that a control edits during the session, and the text that it adds."""
        addition = self.control_spec.other_change if self.control_spec else None
        return (self.records[0].id, addition) if addition and self.records else None
