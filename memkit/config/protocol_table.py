"""The keys of a protocol file."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from memkit.config.comparison import compared_conditions
from memkit.config.filler import MOST_RECORDS
from memkit.config.rubric import ReviewTable
from memkit.config.screened import ScreenedTable
from memkit.gateway.route import ALLOWED_HOST
from memkit.models.condition import BUILT_IN, STANDARD, ConditionTable
from memkit.models.deciding import DEFAULT_MARGIN, DecideOn
from memkit.sandbox import SANDBOXES
from memkit.sandbox.container.table import ContainerTable
from memkit.userfiles import AnyCase, Table, suggest


class ProtocolTable(Table):
    name: str | None = None
    fixtures: list[str] = Field(min_length=1)
    conditions: list[Annotated[str, AnyCase]] = Field(default=list(STANDARD), min_length=1)
    repetitions: int = Field(default=3, ge=1)
    margin: float = Field(default=DEFAULT_MARGIN, gt=0, lt=1)
    decide_on: Annotated[DecideOn, AnyCase] = "pass-rate"
    stopping: Annotated[Literal["fixed", "early"], AnyCase] = "fixed"
    timeout: float = Field(default=600, gt=0)  # seconds a session
    sandbox: str = "auto"
    container: ContainerTable = ContainerTable()
    network: Annotated[Literal["open", "model", "none"], AnyCase] = "open"
    allow_hosts: list[str] = Field(default_factory=list)
    max_cost_usd: float | None = Field(default=None, gt=0)
    records: Annotated[Literal["authored", "captured", "accumulated"], AnyCase] = "authored"
    controls: list[str] = Field(default=["all"], min_length=1)
    agent: dict[str, Any]
    memory: dict[str, Any] = Field(default_factory=dict)
    condition: dict[str, ConditionTable] = Field(default_factory=dict)
    ballast: str | None = None
    corpora: list[str] = Field(default_factory=list)
    review: ReviewTable = ReviewTable()
    systems: list[Any] = Field(default_factory=list)  # each is a kind, or a [memory] table
    empty_store: bool = False
    filler: int = Field(default=0, ge=0, le=MOST_RECORDS)
    screened: ScreenedTable | None = None

    @model_validator(mode="before")
    @classmethod
    def _conditions_of_systems(cls, data: Any) -> Any:
        """They come first. The protocol's own `conditions` follow them."""
        keys = {key.lower(): key for key in data} if isinstance(data, dict) else {}
        systems = data[keys["systems"]] if "systems" in keys else None
        listed = data[keys["conditions"]] if "conditions" in keys else []
        # A chain goes through the stale problems anyway, so it needs no stale condition unless one is listed.
        accumulates = "records" in keys and str(data[keys["records"]]).strip().lower() == "accumulated"
        if not (systems and isinstance(systems, list) and isinstance(listed, list)):
            return (
                {"conditions": list(STANDARD[:2]), **data}
                if accumulates and "conditions" not in keys
                else data
            )
        tables = compared_conditions(systems, data.get(keys.get("empty_store")) is True, has_filler=False)
        built = [name for name, table in tables.items() if not (accumulates and "stale" in table.records)]
        others = [name for name in listed if str(name).strip().lower() not in built]
        return data | {keys.get("conditions", "conditions"): [*built, *others]}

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
        if self.stopping == "early" and self.repetitions < 2:
            raise ValueError(
                "stopping = \"early\" looks after each round of repetitions; set 'repetitions' to the most "
                "that you would pay for, such as 5"
            )
        kind = SANDBOXES.get(self.sandbox)
        if self.container != ContainerTable() and kind and not kind.has_own_programs:
            raise ValueError(
                '[container] works only with sandbox = "container"; set that, or remove the table'
            )
        if self.empty_store and not self.systems:
            raise ValueError("'empty_store' works only with 'systems'; list some, or remove it")
        if self.systems and self.memory:
            raise ValueError("with 'systems', [memory] would not be compared; move it into that list")
        for name in self._compared.keys() & {*self.condition, "control"}:
            raise ValueError(
                f"'systems' makes the condition {name}, and that name is taken; change one of them"
            )
        known = BUILT_IN | self._compared | self.condition
        for name in self.conditions:
            if name not in known:
                raise ValueError(f"in 'conditions', '{name}' is not a condition; {suggest(name, known)}")
            if self.conditions.count(name) > 1:
                raise ValueError(f"in 'conditions', '{name}' is listed twice; remove one")
        if unused := [name for name in self.condition if name not in self.conditions]:
            raise ValueError(
                f"the condition {unused[0]} is defined but would not run; list it in 'conditions'"
            )
        if bool(self.filler) != any("filler" in table.records for table in self.chosen.values()):
            raise ValueError(
                "no condition would get the 'filler'; list \"filler\" in its 'records', or use 'systems'"
                if self.filler
                else 'a condition has the records "filler"; say how many, as in filler = 100'
            )
        return self

    @property
    def chosen(self) -> dict[str, ConditionTable]:
        known = BUILT_IN | self._compared | self.condition
        return {name: known[name] for name in self.conditions}

    @property
    def _compared(self) -> dict[str, ConditionTable]:
        return compared_conditions(self.systems, self.empty_store, bool(self.filler)) if self.systems else {}
