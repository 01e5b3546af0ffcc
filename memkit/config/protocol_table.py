"""The keys of a protocol file."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from memkit.config.rubric import ReviewTable
from memkit.gateway.route import ALLOWED_HOST
from memkit.models.condition import BUILT_IN, STANDARD, ConditionTable
from memkit.sandbox import SANDBOXES
from memkit.sandbox.container.table import ContainerTable
from memkit.userfiles import AnyCase, Table, suggest

DEFAULT_MARGIN = 0.15


class ProtocolTable(Table):
    name: str | None = None
    fixtures: list[str] = Field(min_length=1)
    conditions: list[Annotated[str, AnyCase]] = Field(default=list(STANDARD), min_length=1)
    repetitions: int = Field(default=3, ge=1)
    margin: float = Field(default=DEFAULT_MARGIN, gt=0, lt=1)
    timeout: float = Field(default=600, gt=0)  # seconds a session
    sandbox: str = "auto"
    container: ContainerTable = ContainerTable()
    network: Annotated[Literal["open", "model", "none"], AnyCase] = "open"
    allow_hosts: list[str] = Field(default_factory=list)
    max_cost_usd: float | None = Field(default=None, gt=0)
    records: Annotated[Literal["authored", "captured"], AnyCase] = "authored"
    controls: list[str] = Field(default=["all"], min_length=1)
    agent: dict[str, Any]
    memory: dict[str, Any] = Field(default_factory=dict)
    condition: dict[str, ConditionTable] = Field(default_factory=dict)
    ballast: str | None = None
    corpora: list[str] = Field(default_factory=list)
    review: ReviewTable = ReviewTable()

    @field_validator("sandbox")
    @classmethod
    def _known_sandbox(cls, name: str) -> str:
        name = name.strip() if ":" in name else name.strip().lower()
        if ":" not in name and name not in SANDBOXES:
            raise ValueError(f"'{name}' is not a sandbox; {suggest(name, SANDBOXES)}")
        return name

    @field_validator("allow_hosts")
    @classmethod
    def _host_names(cls, entries: list[str]) -> list[str]:
        hosts = [entry.strip().lower() for entry in entries]
        for host in hosts:
            if not ALLOWED_HOST.fullmatch(host):
                raise ValueError(
                    f"'{host}' is not a host; write it without a scheme or a path, as in example.org, "
                    "example.org:8443 or *.example.org"
                )
        return hosts

    @field_validator("condition", mode="before")
    @classmethod
    def _own_names(cls, tables: Any) -> Any:
        for name in tables if isinstance(tables, dict) else ():
            if name.lower() in (*BUILT_IN, "control") or not re.fullmatch(r"[\w-]+", name):
                raise ValueError(f"'{name}' is built in, or is not one word; give the condition another name")
        return {name.lower(): table for name, table in tables.items()} if isinstance(tables, dict) else tables

    @model_validator(mode="after")
    def _known_and_distinct(self) -> Self:
        if self.allow_hosts and self.network != "model":
            raise ValueError(
                "'allow_hosts' works only with network = \"model\"; set that, or remove the list"
            )
        kind = SANDBOXES.get(self.sandbox)
        if self.container != ContainerTable() and kind and not kind.has_own_programs:
            raise ValueError(
                '[container] works only with sandbox = "container"; set that, or remove the table'
            )
        known = BUILT_IN | self.condition
        for name in self.conditions:
            if name not in known:
                raise ValueError(f"in 'conditions', '{name}' is not a condition; {suggest(name, known)}")
            if self.conditions.count(name) > 1:
                raise ValueError(f"in 'conditions', '{name}' is listed twice; remove one")
        if unused := [name for name in self.condition if name not in self.conditions]:
            raise ValueError(
                f"the condition {unused[0]} is defined but would not run; list it in 'conditions'"
            )
        return self

    @property
    def chosen(self) -> dict[str, ConditionTable]:
        return {name: (BUILT_IN | self.condition)[name] for name in self.conditions}
