"""`chat`: a small built-in agent for any OpenAI-compatible endpoint."""

from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import Field, JsonValue, field_validator, model_validator

from memkit.agents.base import Agent, Brief, Launch, ModelEndpoint, likely_keys
from memkit.agents.built_in import Program
from memkit.models.endpoint import BaseUrl
from memkit.transcripts.partial import CONTEXT_OVERFLOW
from memkit.userfiles import AnyCase

PROGRAM = Program(("chat", "endpoint", "replies", "tools", "mcp_client", "rewrite"))


class ChatAgent(Agent):
    built_in: ClassVar[bool] = True
    reports_cost: ClassVar[bool] = False
    loads_instructions: ClassVar[bool | None] = False

    model: str
    base_url: BaseUrl
    mode: Annotated[Literal["tools", "rewrite"], AnyCase] = "tools"
    api_key_env: str | None = None  # default: the entry of pass_env that ends in KEY or TOKEN
    max_turns: int = Field(default=30, ge=1)
    retries: int = Field(default=2, ge=0)
    temperature: float | None = Field(default=None, ge=0)
    max_tokens: int | None = Field(default=None, ge=1)
    seed: int | None = None
    request: dict[str, JsonValue] = Field(default_factory=dict)  # more fields for each request's body

    @model_validator(mode="after")
    def _key_is_passed(self) -> Self:
        if self.api_key_env and self.api_key_env not in self.pass_env:
            raise ValueError(f"api_key_env names {self.api_key_env}; list it in pass_env too")
        if len(self._key_names()) > 1:
            raise ValueError("pass_env holds several keys; name the endpoint's with api_key_env")
        return self

    def version(self, protocol_folder: Path) -> str:
        return PROGRAM.version

    def model_endpoint(self) -> ModelEndpoint:
        return ModelEndpoint(self.base_url, tuple(self._key_names()))

    def speaks_mcp(self) -> bool:
        return self.mode == "tools"

    def launch(self, brief: Brief) -> Launch:
        # One seed for all repetitions would replay one answer. The conditions of a repetition share theirs.
        seed = None if self.seed is None else self.seed + brief.repetition
        sampling = {"temperature": self.temperature, "max_tokens": self.max_tokens, "seed": seed}
        settings: dict[str, Any] = self.model_dump(include={"model", "mode", "max_turns", "retries"})
        settings["request"] = {
            **self.request,
            **{key: value for key, value in sampling.items() if value is not None},
        }
        settings["api_key_env"] = next(iter(self._key_names()), None)
        settings["base_url"] = brief.model_url or self.base_url
        settings["mcp_servers"] = dict(brief.mcp_servers)
        settings["overflow"] = CONTEXT_OVERFLOW.pattern
        return PROGRAM.launch(brief, settings)

    @field_validator("request")
    @classmethod
    def _no_fixed_seed(cls, request: dict[str, JsonValue]) -> dict[str, JsonValue]:
        if "seed" in request:
            raise ValueError(
                "a seed here would replay one answer in every repetition; set 'agent.seed' instead"
            )
        return request

    def _key_names(self) -> list[str]:
        return [self.api_key_env] if self.api_key_env else likely_keys(self.pass_env)
