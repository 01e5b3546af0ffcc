"""The [screened] table of a protocol, in which `memkit fixture screen` says how it chose the tasks."""

from pydantic import Field

from memkit.userfiles import Table


class ScreenedTable(Table):
    chosen: list[str] = Field(min_length=1)
    screened: int = Field(ge=1)  # how many tasks they were chosen from
    effort_only: int = Field(default=0, ge=0)  # chosen tasks on which no run failed
    unjudged: int = Field(default=0, ge=0)  # tasks that had no run that counts
    rule: str
    agent: str
    model: str | None = None
