"""What a run keeps of a store that lies outside the project. Such a store is a set of named entries."""

from pydantic import BaseModel, Field


class SeededStore(BaseModel, frozen=True):
    """The store as it was read back before the agent started."""

    entries: dict[str, str] = Field(default_factory=dict, exclude=True)  # memory.json has them as `before`
    ids: dict[str, list[str]] = Field(default_factory=dict)  # for each record, the system's own names for it
    unmatched: list[str] = Field(default_factory=list)  # entries that could be traced to no record
    indexes: list[str] = Field(default_factory=list)  # entries that only point to others
    loaded: str = ""  # what the agent is given of the store unasked
    no_results: str | None = None  # a search's answer when nothing fits, if the system may paraphrase
    problem: str | None = Field(default=None, exclude=True)  # why it is not the store that was intended


class ServerUse(BaseModel, frozen=True):
    """What a memory server offered the agent."""

    tools: dict[str, str]  # the schema of each, as JSON
    instructions: str
    never_connected: bool  # although this agent always connects when it starts
    agent_began_at: float  # the system's earlier model calls were for seeding
