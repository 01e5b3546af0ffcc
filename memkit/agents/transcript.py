"""The one model of what an agent did and used, whichever format it came in."""

from typing import Any

from pydantic import BaseModel, Field


class Usage(BaseModel, frozen=True):
    """Five disjoint token counts. None is unknown, never zero."""

    input_tokens: int | None = None  # neither read from nor written to a cache
    cache_read_tokens: int | None = None
    cache_write_tokens: int | None = None
    output_tokens: int | None = None  # holds reasoning only when reasoning_tokens is None
    reasoning_tokens: int | None = None
    cost_usd: float | None = None


class ToolCall(BaseModel, frozen=True):
    name: str
    arguments: dict[str, Any]
    result: str | None = None


class Message(BaseModel, frozen=True):
    """Text that was put before the model other than as the result of a known call."""

    text: str
    after_calls: int  # how many tool calls came before it


class Transcript(BaseModel, frozen=True):
    agent_version: str | None = None
    model: str | None = None
    usage: Usage = Usage()
    tool_calls: list[ToolCall] = Field(default_factory=list)
    messages: list[Message] = Field(default_factory=list)
    spoken: list[str] = Field(default_factory=list)  # the agent's own messages
    all_calls_recorded: bool = False  # so no tool call means that there was none
    actions_by_program: bool = False  # the agent's program chose the reads, and not its model
    infra_error: str | None = None
    notes: list[str] = Field(default_factory=list)
