"""The parts of ATIF, Harbor's format for trajectories, that memkit reads."""

import re
from collections.abc import Callable
from typing import Annotated, Any, Self

from pydantic import (
    AliasChoices,
    AliasPath,
    BaseModel,
    BeforeValidator,
    Field,
    FiniteFloat,
    NonNegativeFloat,
    NonNegativeInt,
    WrapValidator,
    model_validator,
)

from memkit.models.transcript import ToolCall, ToolOutcome
from memkit.transcripts.events import Node

NEWEST_MINOR_VERSION = 8
# The keys of a trajectory and of a step that say nothing about tokens or tool calls.
UNUSED_KEYS = {"notes", "step_id", "reasoning_effort", "reasoning_content"}


def _flatten(content: Any) -> Any:
    if isinstance(content, list):
        return "\n".join(str(part.get("text") or "") for part in content if isinstance(part, dict))
    return content


def _reject_bool(value: Any) -> Any:
    if isinstance(value, bool):  # pydantic would count it as 0 or 1
        raise ValueError("a boolean is not a number")
    return value


def _amount(value: Any, parse: Callable[[Any], Any]) -> Any:
    """A model without a price may cost NaN. That is unknown, and the rest is still read."""
    try:
        return parse(_reject_bool(value))
    except ValueError:
        return None


Text = Annotated[str | None, BeforeValidator(_flatten)]
Count = Annotated[Annotated[NonNegativeInt, Field(lt=2**53)] | None, BeforeValidator(_reject_bool)]
Amount = Annotated[Annotated[NonNegativeFloat, Field(lt=2**53)] | None, WrapValidator(_amount)]


class _MoreTokens(BaseModel):
    """ATIF has no field for these, so they travel in `extra`, under the name that each writer likes."""

    written: Count = Field(
        None,
        validation_alias=AliasChoices(
            "cache_creation_input_tokens",
            "cache_write_input_tokens",
            "cache_write_tokens",
            "input_cache_creation",
            AliasPath("usage_totals", "cacheWriteTokens"),
        ),
    )
    reasoning: Count = Field(
        None, validation_alias=AliasChoices("reasoning_tokens", "reasoning_output_tokens", "thoughts_tokens")
    )


class Metrics(BaseModel):
    prompt_tokens: Count = None  # includes the cached ones
    completion_tokens: Count = None
    cached_tokens: Count = None
    cost_usd: Amount = None
    extra: _MoreTokens | None = None

    def figures(self) -> dict[str, Any]:
        more = self.extra or _MoreTokens.model_validate({})
        return {**self.model_dump(exclude={"extra"}), **more.model_dump()}


def _drop_total_prefix(totals: Any) -> Any:
    if not isinstance(totals, dict):
        return totals
    return {key.removeprefix("total_"): _drop_total_prefix(value) for key, value in totals.items()}


class _CallRemarks(BaseModel):
    outcome: ToolOutcome | None = None
    exit_code: int | None = None
    inner: list[ToolCall] = Field(default_factory=list)
    turn: int | None = None
    started_at: FiniteFloat | None = None
    ended_at: FiniteFloat | None = None


def _own_remarks(extra: Any, parse: Callable[[Any], Any]) -> Any:
    """Another writer may use the same keys of `extra` for something else."""
    try:
        return parse(extra)
    except ValueError:
        return _CallRemarks()


class Call(BaseModel):
    extra: Annotated[_CallRemarks, WrapValidator(_own_remarks)] = _CallRemarks()
    tool_call_id: str | None = None
    function_name: str
    arguments: dict[str, Any] = Field(default_factory=dict)


class Reference(BaseModel):
    trajectory_id: str | None = None
    trajectory_path: str | None = None


class Result(BaseModel):
    source_call_id: str | None = None
    content: Text = None
    subagent_trajectory_ref: list[Reference] | None = None
    extra: Any = None

    @property
    def shown(self) -> str | None:
        """Harbor adds to Claude Code's results what the model never saw, such as all of an edited file."""
        original = Node(self.extra)["tool_result_metadata"]["raw_tool_result"]["content"].given_text
        return self.content if original is None else original

    @property
    def failed(self) -> bool:
        """ATIF has no field for this, so Harbor's writers each have a key in `extra`."""
        return any(Node(self.extra)[key] for key in ("tool_result_is_error", "is_error", "error"))


class _Observation(BaseModel):
    results: list[Result] = Field(default_factory=list)


class Step(BaseModel, extra="allow"):
    source: str
    timestamp: Any = None
    model_name: str | None = None
    extra: Any = None
    message: Text = None
    tool_calls: list[Call] | None = None
    observation: _Observation | None = None
    metrics: Metrics | None = None
    llm_call_count: int | None = None
    is_copied_context: bool | None = None

    @property
    def by_agent(self) -> bool:
        return self.source == "agent" or bool(self.tool_calls or self.metrics)


class _Agent(BaseModel):
    name: str | None = None
    version: str | None = None
    model_name: str | None = None


class Remarks(BaseModel):
    all_calls_recorded: bool = False
    actions_by_program: bool = False
    usage_partial: bool = False
    infra_error: str | None = None
    outage_s: Amount = None
    note: str | None = None


class Trajectory(BaseModel, extra="allow"):
    schema_version: str = "ATIF-v1.0"
    session_id: str | None = None
    trajectory_id: str | None = None
    agent: _Agent = _Agent()
    steps: list[Step]
    final_metrics: Annotated[Metrics | None, BeforeValidator(_drop_total_prefix)] = None
    extra: Remarks | None = None
    subagent_trajectories: list["Trajectory"] | None = None
    continued_trajectory_ref: str | None = None

    @model_validator(mode="after")
    def _is_understood(self) -> Self:
        """A newer version is read only if it uses nothing new, since that may hold tokens or calls."""
        version = re.fullmatch(r"(?i)(?:ATIF-)?v?1(?:\.(\d{1,4}))?(?:\.\d+)?", self.schema_version.strip())
        parts: list[BaseModel] = [self, *self.steps]
        new_keys = {key for part in parts for key in part.model_extra or ()} - UNUSED_KEYS
        if not version or (int(version[1] or 0) > NEWEST_MINOR_VERSION and new_keys):
            raise ValueError(f"memkit cannot read {self.schema_version}")
        return self

    @property
    def own_steps(self) -> list[Step]:
        return [step for step in self.steps if not step.is_copied_context]

    @property
    def is_converted(self) -> bool:
        """Whether memkit wrote it from an agent's own format, with one step for each tool call."""
        keys = {"all_calls_recorded", "infra_error", "usage_partial"}
        return self.extra is not None and self.extra.model_fields_set == keys

    @property
    def lacks_a_part(self) -> bool:
        """Whether it refers to a sub-agent or a continuation that it does not hold."""
        held = {one.trajectory_id for one in self.subagent_trajectories or []}
        results = (one for step in self.own_steps if step.observation for one in step.observation.results)
        wanted = {ref.trajectory_id for one in results for ref in one.subagent_trajectory_ref or []}
        return bool(self.continued_trajectory_ref or wanted - held)
