"""activity.json: what scoring needs to tell which files an agent looked at, and when it edited."""

from pydantic import BaseModel, Field

Period = tuple[float, float]  # the earliest and the latest that it can have been, in seconds since 1970


class TrackedFile(BaseModel, frozen=True):
    """A file that a record is about, as the session found it."""

    exists: bool = True
    lines: list[str] = Field(default_factory=list)  # the words of each line; none if it holds no text
    shared: list[str] = Field(default_factory=list)  # those of its lines that another file has too
    # Of a file that has vanished: the names in the nearest folder above it that is still there.
    beside: list[str] = Field(default_factory=list)


class FileEdit(BaseModel, frozen=True):
    """A file that the agent changed, even if it later undid that."""

    path: str
    created: bool = False
    in_solution: bool = False  # the fixture's own solution creates this file too
    first: Period | None = None  # None: the filesystem was not watched
    last: Period | None = None
    new_words: list[str] = Field(default_factory=list)  # some of those that the first change brought in


class Activity(BaseModel, frozen=True):
    session: Period | None = None  # when the agent was started, and when it had ended
    edits: list[FileEdit] = Field(default_factory=list)
    tracked: dict[str, TrackedFile] = Field(default_factory=dict)
