"""Reads a trajectory in ATIF, Harbor's format."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field, NonNegativeFloat, NonNegativeInt, WrapValidator

from memkit.models.transcript import Message, ToolCall, ToolOutcome, Transcript, Usage
from memkit.transcripts.events import decode, parse_json


def _flatten(content: Any) -> Any:
    if isinstance(content, list):
        return "\n".join(str(part.get("text") or "") for part in content if isinstance(part, dict))
    return content


def _reject_bool(value: Any) -> Any:
    if isinstance(value, bool):  # pydantic would count it as 0 or 1
        raise ValueError("a boolean is not a number")
    return value


def _cost(value: Any, parse: Callable[[Any], Any]) -> Any:
    """A model without a price may cost NaN. That is unknown, and the rest is still read."""
    try:
        return parse(_reject_bool(value))
    except ValueError:
        return None


Text = Annotated[str | None, BeforeValidator(_flatten)]
Count = Annotated[Annotated[NonNegativeInt, Field(lt=2**53)] | None, BeforeValidator(_reject_bool)]
Dollars = Annotated[Annotated[NonNegativeFloat, Field(lt=2**53)] | None, WrapValidator(_cost)]


class _MoreTokens(BaseModel):
    """ATIF has no field for these, so they travel in `extra`."""

    cache_creation_input_tokens: Count = None
    reasoning_tokens: Count = None


class _Metrics(BaseModel):
    prompt_tokens: Count = None  # includes the cached ones
    completion_tokens: Count = None
    cached_tokens: Count = None
    cost_usd: Dollars = None
    extra: _MoreTokens | None = None

    def figures(self) -> dict[str, Any]:
        return {**self.model_dump(exclude={"extra"}), **(self.extra or _MoreTokens()).model_dump()}


def _drop_total_prefix(totals: Any) -> Any:
    if not isinstance(totals, dict):
        return totals
    return {key.removeprefix("total_"): _drop_total_prefix(value) for key, value in totals.items()}


class _CallRemarks(BaseModel):
    outcome: ToolOutcome | None = None
    exit_code: int | None = None
    inner: list[ToolCall] = Field(default_factory=list)


def _own_remarks(extra: Any, parse: Callable[[Any], Any]) -> Any:
    """Another writer may use the same keys of `extra` for something else."""
    try:
        return parse(extra)
    except ValueError:
        return _CallRemarks()


class _Call(BaseModel):
    extra: Annotated[_CallRemarks, WrapValidator(_own_remarks)] = _CallRemarks()
    tool_call_id: str | None = None
    function_name: str
    arguments: dict[str, Any] = Field(default_factory=dict)


class _Result(BaseModel):
    source_call_id: str | None = None
    content: Text = None


class _Observation(BaseModel):
    results: list[_Result] = Field(default_factory=list)


class _Step(BaseModel):
    source: str
    message: Text = None
    tool_calls: list[_Call] | None = None
    observation: _Observation | None = None
    metrics: _Metrics | None = None
    llm_call_count: int | None = None
    is_copied_context: bool | None = None

    @property
    def by_agent(self) -> bool:
        return self.source == "agent" or bool(self.tool_calls or self.metrics)


class _Agent(BaseModel):
    version: str | None = None
    model_name: str | None = None


class _Remarks(BaseModel):
    all_calls_recorded: bool = False
    actions_by_program: bool = False
    usage_partial: bool = False
    infra_error: str | None = None
    note: str | None = None


class _Trajectory(BaseModel):
    session_id: str | None = None
    agent: _Agent = _Agent()
    steps: list[_Step]
    final_metrics: Annotated[_Metrics | None, BeforeValidator(_drop_total_prefix)] = None
    extra: _Remarks | None = None


def read_atif(data: bytes) -> Transcript:
    """Raises ValueError if the data is not ATIF."""
    trajectory = _Trajectory.model_validate(parse_json(decode(data)).value)
    steps = [step for step in trajectory.steps if not step.is_copied_context]
    calls: list[ToolCall] = []
    messages: list[Message] = []
    spoken: list[Message] = []
    for step in steps:
        if step.message:
            (spoken if step.by_agent else messages).append(Message(text=step.message, after_calls=len(calls)))
        results = list(step.observation.results) if step.observation else []
        for call in step.tool_calls or []:
            alone = len(step.tool_calls or []) == 1
            own = [result for result in results if alone or result.source_call_id == call.tool_call_id]
            results = [result for result in results if result not in own]
            texts = [result.content for result in own if result.content is not None]
            result = "\n".join(texts) if texts else None
            calls.append(
                ToolCall(name=call.function_name, arguments=call.arguments, result=result, **dict(call.extra))
            )
        messages += [
            Message(text=other.content, after_calls=len(calls)) for other in results if other.content
        ]
    remarks = trajectory.extra or _Remarks()
    usage, usage_notes = _usage(trajectory.final_metrics, steps)
    return Transcript(
        session_id=trajectory.session_id,
        agent_version=trajectory.agent.version,
        model=trajectory.agent.model_name,
        usage=usage,
        usage_partial=remarks.usage_partial,
        tool_calls=calls,
        messages=messages,
        spoken=spoken,
        all_calls_recorded=remarks.all_calls_recorded,
        actions_by_program=remarks.actions_by_program,
        infra_error=remarks.infra_error,
        notes=[*([remarks.note] if remarks.note else []), *usage_notes],
    )


def _usage(totals: _Metrics | None, steps: Sequence[_Step]) -> tuple[Usage, list[str]]:
    """The trajectory's own totals; where it has none, the sum over its model calls."""
    model_calls = [
        (step.metrics or _Metrics()).figures() for step in steps if step.by_agent and step.llm_call_count != 0
    ]
    figures = (totals or _Metrics()).figures()
    for key in (key for key, total in figures.items() if total is None):
        parts = [call[key] for call in model_calls if call[key] is not None]
        # Cache and reasoning counts are only parts of the others, and servers omit them when they are zero.
        whole = len(parts) == len(model_calls) or key not in (
            "prompt_tokens",
            "completion_tokens",
            "cost_usd",
        )
        figures[key] = sum(parts) if parts and whole else None
    prompt, completion = figures["prompt_tokens"], figures["completion_tokens"]
    read, written, reasoning = (
        figures[key] for key in ("cached_tokens", "cache_creation_input_tokens", "reasoning_tokens")
    )
    uncached = None if prompt is None else prompt - (read or 0) - (written or 0)
    output = None if completion is None else completion - (reasoning or 0)
    if min(uncached or 0, output or 0) < 0:
        return Usage(cost_usd=figures["cost_usd"]), [
            "its token counts contradict each other and are not used"
        ]
    usage = Usage(
        input_tokens=uncached,
        cache_read_tokens=read,
        cache_write_tokens=written,
        output_tokens=output,
        reasoning_tokens=reasoning,
        cost_usd=figures["cost_usd"],
    )
    return usage, []
