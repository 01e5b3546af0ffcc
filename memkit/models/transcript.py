"""The one model of what an agent did and used, whichever format it came in."""

from typing import Any, Literal

from pydantic import BaseModel, Field

TOKEN_KEYS = ("input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens", "reasoning_tokens")
ToolOutcome = Literal["ok", "failed", "refused"]


class Usage(BaseModel, frozen=True):
    """Five disjoint token counts. None is unknown, never zero."""

    input_tokens: int | None = None  # neither read from nor written to a cache
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    output_tokens: int | None = None  # holds reasoning only when reasoning_tokens is None
    reasoning_tokens: int | None = None
    cost_usd: float | None = None

    @property
    def total_tokens(self) -> int | None:
        if self.input_tokens is None or self.output_tokens is None:
            return None
        return sum(getattr(self, key) or 0 for key in TOKEN_KEYS)


class ToolCall(BaseModel, frozen=True):
    name: str
    arguments: dict[str, Any]
    outcome: ToolOutcome | None = None  # None: it did not end, or the format does not say
    exit_code: int | None = None
    result: str | None = None  # what the model was shown; None if the format leaves it out
    inner: list["ToolCall"] = Field(
        default_factory=list
    )  # if this call ran a script, the tools that it called
    # Calls that the model asked for in one answer share a turn, and it saw none of their results in between.
    turn: int | None = None
    # In seconds since 1970, by the agent's own clock. The tool ran between the two, though a process that
    # it left in the background may have run on.
    started_at: float | None = None
    ended_at: float | None = None


class Message(BaseModel, frozen=True):
    text: str
    after_calls: int  # how many tool calls came before it


class Transcript(BaseModel, frozen=True):
    session_id: str | None = None
    agent_version: str | None = None
    model: str | None = None
    other_models: list[str] = Field(
        default_factory=list
    )  # further models whose tokens are included in `usage`
    model_calls: int | None = None  # only those that the model answered
    usage: Usage = Usage()
    usage_partial: bool = False
    cost_partial: bool = False  # the cost in `usage` is that of fewer tokens than it has
    from_gateway: bool = False  # the usage is what the gateway saw
    tool_call_count: int | None = None  # as the gateway counted them, with those of sub-agents
    tool_calls: list[ToolCall] = Field(default_factory=list)
    messages: list[Message] = Field(default_factory=list)  # input to the model other than tool results
    spoken: list[Message] = Field(default_factory=list)  # the agent's own messages
    all_calls_recorded: bool = False  # if True, an empty `tool_calls` means that the agent made none
    calls_missing: bool = False  # some calls, such as those of a sub-agent, are known to be left out
    actions_by_program: bool = False  # the agent's program chose the reads, and not its model
    ended: bool | None = None  # whether it has its final event; None if the format has none
    agent_error: str | None = None
    infra_error: str | None = None
    outage_s: float = 0  # how long it was held up by failed requests from which it recovered
    left_waiting: bool = False  # it ended while its model's server had yet to answer
    barred: str | None = None  # the reason, if the agent was launched without permission to edit
    notes: list[str] = Field(default_factory=list)
