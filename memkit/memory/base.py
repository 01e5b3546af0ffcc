"""The MemorySystem interface: the whole life of one session's store."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Self

from pydantic import Field, field_validator

from memkit import tree
from memkit.limits import WORK
from memkit.memory.call_log import HelperCall
from memkit.memory.helper.record import HelperError, check_path
from memkit.models.control import Observation
from memkit.models.endpoint import MemoryEndpoint
from memkit.models.entries import SeededStore
from memkit.models.record import Record, Role
from memkit.redact import Redactor
from memkit.sandbox.base import Port, Sandbox
from memkit.sandbox.programs import StartsPrograms
from memkit.sandbox.workspace import Workspace

if TYPE_CHECKING:
    from memkit.memory.mcp.process import ServerProcess
    from memkit.memory.mcp.proxy import Proxy

FILE_BYTES = 4 * 1024 * 1024  # of a store's text that a run keeps
STORE_BYTES = 64 * 1024 * 1024


@dataclass(frozen=True)
class Delivery:
    """How records reach the agent. It is kept out of `git status`, and taken away before the check."""

    files: Mapping[str, str] = field(default_factory=dict)  # by path in the project
    instructions: str = ""  # for the file that the agent loads by itself
    prompt: str = ""  # put before the task


@dataclass(frozen=True)
class Attachment:
    """What a session needs in order to use its store."""

    kit_files: Mapping[str, bytes] = field(default_factory=dict)  # read-only; those in bin/ are on the PATH
    home_files: Mapping[str, str] = field(default_factory=dict)
    env: Mapping[str, str] = field(default_factory=dict)
    mcp_servers: Mapping[str, list[str]] = field(default_factory=dict)  # the command of each, by name


@dataclass(frozen=True)
class NativeMemory:
    """Where an agent keeps its own memory."""

    folder: str  # in the session's HOME
    indexes: tuple[str, ...] = ("MEMORY.md",)  # it loads the first by itself
    notes: str = ""  # the folder below that one for the notes


@dataclass(frozen=True)
class ModelAccess:
    """How a memory server reaches its own model: through the gateway, with a dummy key."""

    url: str
    key: str
    open: Callable[[Workspace], AbstractContextManager[Port]]  # given the server's workspace


@dataclass(frozen=True)
class RunningServer:
    proxy: "Proxy"
    folder: Path  # on this machine: where it keeps its store
    process: "ServerProcess | None"  # None: it runs elsewhere


@dataclass(frozen=True)
class SessionStore:
    """Where one session's store lies. Nothing of it carries over to another session."""

    workspace: Workspace
    sandbox: Sandbox
    protocol_folder: Path
    by_hand: bool = False  # memkit is not running while the agent works
    concurrent_edit: tuple[str, str] | None = None  # in a control: a record's id, and the text added to it
    native: NativeMemory | None = None  # the agent's
    model: ModelAccess | None = None  # if the system has an endpoint
    server: RunningServer | None = None  # once `start_server` has given one
    redactor: Redactor = Redactor({})  # noqa: RUF009 - it has no state that changes

    @property
    def inside(self) -> Workspace:
        """The workspace with the paths that the agent sees."""
        return self.sandbox.inside(self.workspace)


class MemorySystem(StartsPrograms):
    """A [memory] table. A subclass adds its own keys as fields, and overrides the steps that it needs.

    The methods stand in the order in which they are called. This class itself is `none`: it delivers nothing.
    """

    # The agent can search and write the store, and its calls are logged. Controls and captures need that.
    writable: ClassVar[bool] = False
    recall_reminder: ClassVar[str] = ""  # the line that a condition with `names_helper` adds to the prompt
    trial_command: ClassVar[str] = ""  # `memkit doctor` runs it in a session, and expects a logged call
    has_helper: ClassVar[bool] = False  # a subclass that sets it gets memkit's `memory` command
    # Its store lies outside the project, and `seed_store` fills it. See EntryStore.
    has_entries: ClassVar[bool] = False
    uses_mcp: ClassVar[bool] = False
    uses_native: ClassVar[bool] = False  # the agent's own memory is turned on
    cannot_observe: ClassVar[Mapping[Observation, str]] = {}  # in a control, each with the reason

    kind: str
    label: str | None = Field(default=None, pattern=r"^[\w-]+$")  # its name in a report; by default its kind
    skill: str | None = None
    file: str | None = Field(default=None, min_length=1)  # for instructions; by default the agent's own

    @field_validator("file")
    @classmethod
    def _inside(cls, name: str) -> str:
        try:
            return check_path(name)
        except HelperError as error:
            raise ValueError(str(error)) from None

    def default_skill(self) -> str:
        """The text that tells the agent how to use this system, unless the protocol names another."""
        return ""

    def own_endpoint(self) -> MemoryEndpoint | None:
        """The model or embedder that the system itself calls."""
        return None

    def without_endpoint(self) -> Self | None:
        """As near to this system as works at no cost, for `memkit doctor`. None if nothing does."""
        return None if self.own_endpoint() else self

    def secret_names(self) -> list[str]:
        """The user's variables that it needs. The agent does not get them, and the study masks them."""
        endpoint = self.own_endpoint()
        return [endpoint.api_key_env] if endpoint and endpoint.api_key_env else []

    def install_system(self, say: Callable[[str], None]) -> None:
        """Installs what is missing from memkit's cache, and says how that is going."""

    def install_programs(self, protocol_folder: Path) -> list[Path]:
        """Finds or installs the programs that it needs. The sandbox shows them."""
        return []

    def system_version(self, protocol_folder: Path) -> str:
        """Text that changes whenever the system does. A study freezes it."""
        return ""

    def frozen_name(self, protocol_folder: Path) -> str:
        """Its kind, settings and version, as a study freezes them and a report shows them."""
        settings = self.model_dump(exclude={"kind", "skill"}, exclude_defaults=True)
        details = [f"{key} = {value}" for key, value in settings.items()]
        if version := self.system_version(protocol_folder):
            details.append(version)
        return f"{self.kind} ({', '.join(details)})" if details else self.kind

    def owned_paths(self) -> list[str]:
        """The folders of the project that are its store. What the agent writes there is memory, not work.

        With none, memkit goes by where `deliver` puts the records.
        """
        return []

    def convert_record(
        self, record: Record, origin: tree.Tree | None, sandbox: Sandbox, protocol_folder: Path
    ) -> Record:
        """The record with the `path` and `stored` text that it has here. `origin` is the code it is about."""
        return record

    def start_server(self, store: SessionStore) -> AbstractContextManager[RunningServer | None]:
        """It runs from here until the agent has ended and the store has been listed."""
        return nullcontext()

    def create_store(self, store: SessionStore) -> None:
        """Makes an empty store."""
        for path in self.owned_paths():
            (store.workspace.project / path).mkdir(parents=True, exist_ok=True)

    def deliver(self, records: Sequence[Record]) -> Delivery:
        """Seeds the store. It is also called with no records."""
        return Delivery()

    def seed_store(self, store: SessionStore, records: Sequence[Record]) -> SeededStore | None:
        """For a store that `deliver` cannot fill: writes the records, and reads the store back."""
        return None

    def search_store(self, store: SessionStore, query: str) -> str | None:
        """What an agent would be shown for this query. None if it has no search that memkit can call."""
        return None

    def attach_store(self, store: SessionStore) -> Attachment:
        return Attachment()

    def verify_store(self, store: SessionStore, records: Sequence[Record], delivery: Delivery) -> str | None:
        """Why the store does not hold these records, if it does not. The run is then invalid."""
        if records and not (delivery.files or delivery.instructions or delivery.prompt):
            return "the memory system delivered nothing"
        if records and delivery == self.deliver([]):
            return (
                "the memory system delivered nothing but what it delivers with no records (a class that "
                "seeds its store in another way must define verify_store)"
            )
        return None

    def edit_concurrently(self, store: SessionStore, call: HelperCall) -> HelperCall | None:
        """Makes the store's `concurrent_edit` if the agent's `call` is about to replace that record."""
        return None

    def list_contents(self, store: SessionStore) -> dict[str, str]:
        """The text of everything in the store, by name. The run folder keeps it."""
        return read_store(store.workspace.project, self.owned_paths())

    def save_store(self, store: SessionStore, folder: Path) -> None:
        """Copies the store into a new folder, from which `restore_store` can fill another session's."""
        tree.write_tree(store_files(store.workspace.project, self.owned_paths()), folder)

    def restore_store(self, store: SessionStore, folder: Path) -> None:
        """Fills a new, empty store."""
        tree.write_tree(tree.scan(folder, WORK), store.workspace.project)

    def captured_records(
        self, contents: Mapping[str, str], calls: Sequence[HelperCall], role: Role, project: tree.Tree
    ) -> list[Record]:
        """The valid records in what a capture session left, with their hash status in `project`."""
        return []


def store_files(project: Path, paths: Sequence[str]) -> dict[str, tree.FileEntry]:
    """The files and links under these paths. A link in a folder's place is not followed."""
    root = project.parent.resolve() / project.name
    real = (path for path in paths if os.path.realpath(project / path) == str(root / path))
    return {
        f"{path}/{name}": entry
        for path in real
        for name, entry in tree.scan(project / path, WORK).items()
        if entry.kind != "folder"
    }


def read_store(project: Path, paths: Sequence[str]) -> dict[str, str]:
    return texts_in(store_files(project, paths))


def texts_in(files: tree.Tree) -> dict[str, str]:
    """A file that is too large, or is no text, is given by its hash, so that a change to it still shows."""
    texts, bytes_left = {}, STORE_BYTES
    for name, entry in files.items():
        content = tree.read_untrusted(entry.source, min(FILE_BYTES, bytes_left))
        if entry.kind == "link":
            texts[name] = ""
        elif content is None or b"\0" in content:
            texts[name] = f"(not kept: {'size ' if entry.large else 'sha256:'}{entry.content})"
        else:
            texts[name] = content.decode(errors="replace")
            bytes_left -= len(content)
    return texts
