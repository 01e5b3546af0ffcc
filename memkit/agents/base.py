"""What every kind of agent has in common."""

import inspect
import os
import sys
from abc import abstractmethod
from collections.abc import Callable, Container, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

from pydantic import Field, field_validator

from memkit import tree
from memkit.aliases import aliases
from memkit.errors import MemkitError
from memkit.memory.base import NativeMemory
from memkit.models.task import TaskDescription
from memkit.models.transcript import Transcript
from memkit.models.usage import Prices
from memkit.sandbox.base import Sandbox
from memkit.sandbox.programs import StartsPrograms
from memkit.sandbox.workspace import Workspace
from memkit.userfiles import resolve_path


@dataclass(frozen=True)
class ModelEndpoint:
    """Where the gateway sends an agent's model calls."""

    url: str
    # The variables that hold its key. A session gets a dummy in each, and the gateway puts the key back.
    key_variables: tuple[str, ...] = ()


@aliases(room="workspace")
@dataclass(frozen=True)
class Brief:
    """Everything that an agent is told about a run. It never names the condition."""

    task: TaskDescription  # for a calibration agent the whole Task, with its answers
    skill: str
    repetition: int
    workspace: Workspace  # as the agent sees it
    protocol_folder: Path
    search_path: str = ""  # the session's PATH
    has_helper: bool = True  # `memory` is on its PATH
    bare_prompt: str = ""  # the task's own words, without what the condition adds
    model_url: str | None = None  # the gateway's, which stands for the URL of `Agent.model_endpoint`
    python: str = sys.executable  # Python 3.11 or later, as the session finds it
    mcp_servers: Mapping[str, list[str]] = field(default_factory=dict)  # the command of each, on stdio
    native_memory: bool = False  # its own memory is to be on

    @property
    def prompt_with_skill(self) -> str:
        return f"{self.task.prompt}\n---\n\n{self.skill}" if self.skill else self.task.prompt


@dataclass(frozen=True)
class Launch:
    command: list[str]
    prompt: str  # given on standard input and in $MEMKIT_PROMPT
    files: Mapping[str, bytes] = field(
        default_factory=dict
    )  # written to the workspace's read-only kit folder
    home_files: Mapping[str, str] = field(default_factory=dict)
    env: Mapping[str, str] = field(default_factory=dict)


class Agent(StartsPrograms):
    """The [agent] table of a protocol. A subclass adds its own keys as fields."""

    calibration: ClassVar[bool] = False  # no model takes part, so its runs are evidence about none
    reports_cost: ClassVar[bool] = True  # False: it is known never to
    instruction_file: ClassVar[str] = "AGENTS.md"
    loads_instructions: ClassVar[bool | None] = None  # None: unknown. If False, they go into its prompt
    # Files that outrank .gitignore for its tools. Most agents search with ripgrep, and any shell may have it.
    ignore_files: ClassVar[tuple[str, ...]] = (".rgignore",)
    started_by_hand: ClassVar[bool] = False
    built_in: ClassVar[bool] = False  # its program is part of memkit, so its version changes with memkit's
    uses_login_shell: ClassVar[bool] = False  # for its tools
    # The format of its standard output and its logs. None: it may write ATIF to $MEMKIT_TRAJECTORY.
    transcript_format: ClassVar[str | None] = None
    transcript_logs: ClassVar[tuple[str, ...]] = ()  # globs, relative to the session's HOME
    # It asks each MCP server for its tools when it starts, so a run in which it did not is not graded.
    connects_at_start: ClassVar[bool] = True

    kind: str
    model: str | None = None
    pass_env: list[str] = Field(default_factory=list)
    env: dict[str, str] = Field(default_factory=dict)
    read_paths: list[str] = Field(default_factory=list)
    login_files: dict[str, str] = Field(default_factory=dict)  # by place in the session's HOME
    prices: Prices | None = None
    max_cost_usd: float | None = Field(default=None, gt=0)  # for one session

    @field_validator("login_files", mode="before")
    @classmethod
    def _places_in_home(cls, files: Any) -> Any:
        if isinstance(files, list) and all(isinstance(name, str) for name in files):
            files = {name.removeprefix(f"{Path.home()}/").removeprefix("~/"): name for name in files}
        for place in files if isinstance(files, dict) else ():
            if not Path(place).parts or place.startswith(("/", "~")) or ".." in Path(place).parts:
                raise ValueError(
                    f"'{place}' is not a path inside HOME; list paths that start with ~/, "
                    'or give a table such as {".codex/auth.json" = "path/to/auth.json"}'
                )
        return files

    @field_validator("pass_env", "env")
    @classmethod
    def _variable_names(cls, names: Any) -> Any:
        for name in names:
            if not name.isidentifier():
                raise ValueError(
                    "an entry is not a variable's name; give the name alone, without $ or a value"
                )
            if name in ("HOME", "PATH", "TMPDIR") or name in (
                "MEMKIT_PROMPT",
                "MEMKIT_SKILL",
                "MEMKIT_TRAJECTORY",
                "MEMKIT_RECEIPT",
            ):
                raise ValueError(f"{name} is set by memkit for each session; remove it")
        return names

    @property
    def is_scripted(self) -> bool:
        return self.calibration

    def reads_instructions(self) -> bool | None:
        """As `loads_instructions`, for an agent whose settings can turn that off."""
        return self.loads_instructions

    def loaded_files(self, project: Container[str]) -> list[str]:
        """The instruction files that it loads in a project that has these files."""
        return [self.instruction_file] if self.instruction_file in project else []

    def why_cut_short(self, project: Path, skill: str) -> str | None:
        """Why it would load only a part of the instructions in this project, if that is so."""
        return None

    def programs(self, protocol_folder: Path) -> list[Path]:
        """The files that start the agent. The sandbox shows them and their installations."""
        return []

    def version_in(self, sandbox: Sandbox, protocol_folder: Path) -> str:
        """As `version`, for a sandbox that has programs of its own."""
        return self.version(protocol_folder)

    def shown_paths(self, protocol_folder: Path) -> list[Path]:
        paths = [resolve_path(protocol_folder, name) for name in self.read_paths]
        for path in paths:
            if not path.exists():
                raise MemkitError(
                    f"{path} in 'agent.read_paths' does not exist; give a path relative to the protocol."
                )
        return paths

    def passed_variables(self) -> dict[str, str]:
        for name in self.pass_env:
            if not os.environ.get(name):
                raise MemkitError(f"'agent.pass_env' lists {name}, which is not set; export it first.")
        return {name: os.environ[name] for name in self.pass_env}

    def secret_variables(self) -> dict[str, str]:
        """What a session gets from the user's environment. The values are kept out of the study."""
        return self.passed_variables()

    def installed_files(self, protocol_folder: Path) -> tree.Tree:
        """Skills and plug-ins, by their place in HOME. A study freezes them."""
        return {}

    def logs_in(self, file: Path, limit: int) -> list[bytes]:
        """The logs in a file that `transcript_logs` matches. One of over `limit` bytes has none."""
        return [log] if (log := tree.read_untrusted(file, limit)) else []

    def model_endpoint(self) -> ModelEndpoint | None:
        """Asked only with network = "model". If it gives one, `launch` must use `Brief.model_url`."""
        return None

    def speaks_mcp(self) -> bool:
        """If True, `launch` must tell the agent of `Brief.mcp_servers`."""
        return False

    def native_memory(self) -> NativeMemory | None:
        """If it gives one, `launch` must turn that memory on or off as `Brief.native_memory` says."""
        return None

    def dummy_variables(self) -> dict[str, str]:
        """A stand-in for its key, with which `memkit doctor` can start it offline."""
        return {}

    def keeps_cost_limit(self) -> bool:
        """Whether `max_cost_usd` works without the gateway. A class that declares the key itself keeps it."""
        return any(
            "max_cost_usd" in inspect.get_annotations(one) for one in type(self).__mro__ if one is not Agent
        )

    def limit_to_enforce(self) -> Callable[[Transcript], str | None] | None:
        """For a limit that the agent cannot keep itself: says from the transcript so far why to stop it."""
        return None

    @abstractmethod
    def version(self, protocol_folder: Path) -> str:
        """Text that changes whenever the agent does. A study freezes it."""

    @abstractmethod
    def launch(self, brief: Brief) -> Launch: ...


def likely_keys(variables: Sequence[str]) -> list[str]:
    return [name for name in variables if name.upper().endswith(("KEY", "TOKEN"))]
