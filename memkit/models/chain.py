"""Chains: sessions that follow one another, and hand on nothing but their memory."""

from typing import Literal

from pydantic import BaseModel, Field

from memkit.models.record import Role

FOLLOW_UP = "-follow-up"  # a practice run's `variant` is its problem's role, with or without this


def role_of_practice(variant: str | None) -> Role:
    return "stale" if (variant or "").startswith("stale") else "lesson"


def is_follow_up(variant: str | None) -> bool:
    return (variant or "").endswith(FOLLOW_UP)


class ChainMember(BaseModel, frozen=True):
    """A fixture's part in its chain."""

    series: str
    problems: dict[Role, str]  # a name for each; fixtures that were mined from one commit share it
    # If it was mined: for the task and each problem, the place in the history of the code that it shows.
    places: dict[Role | Literal["task"], int] | None = None


class ChainStep(BaseModel, frozen=True):
    """What a run needs to know of the chain whose memory it takes over and hands on."""

    role: Role | None  # of the notes whose retrieval is measured; None in a practice run
    continues: str | None = None  # the run whose store it starts from; None in the first step
    instructions: str | None = None  # what that run left of a memory that is kept in the instruction file


class Note(BaseModel, frozen=True):
    """One record or entry of a store, or one paragraph of a file that holds many."""

    entry: str  # the system's name for it, or for that file
    text: str
    readable: str  # without what the system has put around it


class StoreChange(BaseModel, frozen=True):
    """What one step did to the store. A note keeps its name for as long as its system does."""

    notes: int  # afterwards, with any that memkit seeded
    tokens_estimate: int
    added: list[str] = Field(default_factory=list)
    edited: list[str] = Field(default_factory=list)
    rewritten: list[str] = Field(default_factory=list)  # the edited ones that lost some of their text
    removed: list[str] = Field(default_factory=list)
    renamed: dict[str, str] = Field(default_factory=dict)  # the note that has taken each one's place
    duplicates: dict[str, str] = Field(
        default_factory=dict
    )  # for a note it wrote, one with much the same words

    @property
    def written(self) -> list[str]:
        """By the names that they have afterwards."""
        return list(dict.fromkeys([*self.added, *(self.renamed.get(name, name) for name in self.edited)]))
