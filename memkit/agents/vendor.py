"""What the adapters of the vendors' command-line agents share."""

import os
import re
import shlex
from abc import abstractmethod
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, ClassVar, Self
from urllib.parse import urlsplit

from pydantic import Field, JsonValue, model_validator

from memkit import tree
from memkit.agents.base import Agent, Brief, Launch, ModelEndpoint
from memkit.errors import MemkitError
from memkit.models.endpoint import BaseUrl
from memkit.models.transcript import Transcript
from memkit.models.usage import cost_of
from memkit.sandbox import sandbox_if_available
from memkit.sandbox.base import Sandbox
from memkit.sandbox.process import run_for_output
from memkit.sandbox.programs import find_program, is_images_program
from memkit.sandbox.view import build_view
from memkit.sandbox.workspace import new_workspace, scratch
from memkit.userfiles import resolve_path

VERSION = re.compile(r"(?<![\d.])\d+\.\d+\.\d+(-[\w.]+)?(?![\d.]\d)")
VERSION_S = 30
INSTRUCTION_BYTES = 64 * 1024 * 1024  # for an agent that would cut its instruction files short
SIGN_IN = re.compile(r"(_API_KEY|AUTH_TOKEN|_ACCESS_KEY|_CREDENTIALS|_TOKEN_BEDROCK)$")
MODEL_ADDRESS = re.compile(r"(ANTHROPIC|OPENAI|GOOGLE_GEMINI|GEMINI|DEEPSEEK)_(BASE_URL|API_BASE)")
# Of the agents that work with many providers, by the provider's name in the model's.
PROVIDER_URLS = {
    "anthropic": "https://api.anthropic.com/v1",
    "openai": "https://api.openai.com/v1",
    "google": "https://generativelanguage.googleapis.com/v1beta",
    "gemini": "https://generativelanguage.googleapis.com/v1beta",
    "deepseek": "https://api.deepseek.com/v1",
    "openrouter": "https://openrouter.ai/api/v1",
}


class VendorAgent(Agent):
    loads_instructions: ClassVar[bool | None] = True
    uses_login_shell: ClassVar[bool] = True
    executable: ClassVar[str]
    package: ClassVar[str]  # the command that installs it
    version_arguments: ClassVar[tuple[str, ...]] = ("--version",)
    token_variables: ClassVar[tuple[str, ...]] = ()  # those that it sends in place of a key
    # These are relative to the session's HOME.
    skill_folder: ClassVar[str | None] = None
    plugin_folder: ClassVar[str | None] = None

    model: str = Field(min_length=1)
    program: str | None = None
    args: list[str] = Field(default_factory=list)
    config: dict[str, JsonValue] = Field(default_factory=dict)
    base_url: BaseUrl | None = None
    api_key_env: str | None = None
    skills: list[str] = Field(default_factory=list)
    plugins: list[str] = Field(default_factory=list)
    max_turns: int | None = Field(default=None, ge=1)

    @model_validator(mode="after")
    def _supported(self) -> Self:
        for key, folder in (("skills", self.skill_folder), ("plugins", self.plugin_folder)):
            if getattr(self, key) and not folder:
                raise ValueError(f"memkit cannot install {key} for {self.kind}; remove '{key}'")
        if stored := [name for name in self.env if name in self.key_variables() or SIGN_IN.search(name)]:
            raise ValueError(
                f"'env' is stored in the study, so {stored[0]} may not be in it; export it instead"
            )
        if self.max_cost_usd and not (self.reports_cost or self.prices):
            raise ValueError(f"{self.kind} reports no cost, which 'max_cost_usd' needs; add [agent.prices]")
        return self

    @abstractmethod
    def key_variables(self) -> list[str]:
        """Where users keep its key. The agent is given it under the first name."""

    @abstractmethod
    def default_url(self) -> str | None:
        """The base URL that it uses unless it is given one. None if memkit does not know it."""

    @abstractmethod
    def start(self, brief: Brief) -> Launch:
        """As `launch`, but its command lacks the program."""

    def launch(self, brief: Brief) -> Launch:
        own = self.start(brief)
        # Tools run in login shells, and Debian's /etc/profile would take the helper off their PATH.
        profile = f"export PATH={shlex.quote(brief.search_path)}\n"
        return Launch(
            command=[self._first_word(brief.protocol_folder), *own.command],
            prompt=own.prompt,
            files=own.files,
            home_files={".profile": profile, ".zprofile": profile, **own.home_files},
            env=own.env,
        )

    def programs(self, protocol_folder: Path) -> list[Path]:
        if self.in_image and is_images_program(self.program or self.executable):
            return []
        hint = f"install it with `{self.package}`, or give its path as 'agent.program'"
        return [
            find_program(self.program or self.executable, protocol_folder, "'agent'", hint, self.in_image)
        ]

    def version(self, protocol_folder: Path) -> str:
        programs = self.programs(protocol_folder)
        sandbox = sandbox_if_available()(build_view((), programs, self.shown_paths(protocol_folder)))
        return (
            self._stated_version(sandbox, protocol_folder)[0] or f"sha256:{tree.hash_file(programs[0])[:12]}"
        )

    def version_in(self, sandbox: Sandbox, protocol_folder: Path) -> str:
        version, errors = self._stated_version(sandbox, protocol_folder)
        if not version:
            raise MemkitError(
                f"{self._first_word(protocol_folder)} does not state its version ({errors}). Install it in "
                f"the image with `{self.package}`, or give its path there as 'agent.program'."
            )
        return version

    def _first_word(self, protocol_folder: Path) -> str:
        return next(map(str, self.programs(protocol_folder)), self.program or self.executable)

    def _stated_version(self, sandbox: Sandbox, protocol_folder: Path) -> tuple[str | None, str]:
        """With the last line of its errors."""
        with scratch() as space, new_workspace(space) as workspace:
            env = {"DSH_HOME": str(sandbox.inside(workspace).home)}  # dsh does nothing without it
            command = [self._first_word(protocol_folder), *self.version_arguments]
            ending, output, errors = run_for_output(sandbox, command, workspace, VERSION_S, env)
        found = VERSION.search(output.decode(errors="replace")) if ending.code == 0 else None
        last_line = errors.decode(errors="replace").strip().rpartition("\n")[2]
        return found[0] if found else None, last_line or "it printed no error"

    def secret_variables(self) -> dict[str, str]:
        passed, names = super().secret_variables(), self.key_variables()
        if self.api_key_env:
            names, wanted = [names[0]], [self.api_key_env]
        elif self.login_files or names[0] in passed:
            return passed  # a key that was not asked for would be billed instead of the subscription
        else:
            wanted = names
        if key := next((os.environ[name] for name in wanted if os.environ.get(name)), None):
            return {**passed, names[0]: key}
        if not self.api_key_env and any(map(SIGN_IN.search, passed)):
            return passed  # another way to sign in, such as a cloud's
        raise MemkitError(
            f"{' or '.join(wanted)} is not set; export your key in it, "
            "or name a login in 'agent.login_files'."
        )

    def installed_files(self, protocol_folder: Path) -> tree.Tree:
        files: dict[str, tree.FileEntry] = {}
        for key, folder in (("skills", self.skill_folder), ("plugins", self.plugin_folder)):
            for source in (resolve_path(protocol_folder, name) for name in getattr(self, key)):
                target = f"{folder}/{source.name}"
                if not (source / "SKILL.md" if key == "skills" else source).exists():
                    fix = "a folder that holds SKILL.md" if key == "skills" else "a path"
                    raise MemkitError(
                        f"{source} in 'agent.{key}' was not found; give {fix}, relative to the protocol."
                    )
                if any(tree.is_under(name, target) for name in files):
                    raise MemkitError(f"two entries of 'agent.{key}' are called {source.name}; rename one.")
                if source.is_file():
                    files[target] = tree.FileEntry("file", str(source), tree.hash_file(source))
                files |= {f"{target}/{name}": entry for name, entry in tree.scan(source).items()}
        return files

    def plugin_paths(self, brief: Brief) -> list[str]:
        names = (resolve_path(brief.protocol_folder, name).name for name in self.plugins)
        return [str(brief.workspace.home / str(self.plugin_folder) / name) for name in names]

    def configured(self, defaults: Mapping[str, Any]) -> dict[str, Any]:
        return _merged(defaults, self.config)

    def is_switched_on(self, *variables: str) -> bool:
        given = self.env | {name: os.environ.get(name, "") for name in self.pass_env}
        return any(given.get(name, "").lower() in ("1", "true", "yes", "on") for name in variables)

    def model_endpoint(self) -> ModelEndpoint | None:
        if moved := [name for name in (*self.env, *self.pass_env) if MODEL_ADDRESS.fullmatch(name)]:
            raise MemkitError(
                f"{moved[0]} would send the agent past the gateway; give that address as 'agent.base_url'."
            )
        if not (url := self.base_url or self.default_url()):
            raise MemkitError(
                f"memkit does not know where {self.kind} finds {self.model}, so the gateway cannot forward "
                "its calls; give that address as 'agent.base_url', or set network = \"open\"."
            )
        return ModelEndpoint(
            url, (*self.key_variables(), *self.token_variables, *filter(None, [self.api_key_env]))
        )

    @property
    def own_limits(self) -> tuple[str, ...]:
        """Those that the agent enforces itself. memkit enforces the others from outside."""
        return ()

    def dummy_variables(self) -> dict[str, str]:
        return {self.key_variables()[0]: "placeholder-key"}

    def keeps_cost_limit(self) -> bool:
        return True

    def limit_to_enforce(self) -> Callable[[Transcript], str | None] | None:
        left_to_us = (key for key in ("max_turns", "max_cost_usd") if key not in self.own_limits)
        return self._limit_reached if any(getattr(self, key) for key in left_to_us) else None

    def _limit_reached(self, transcript: Transcript) -> str | None:
        if transcript.ended:
            return None
        if (
            self.max_turns
            and "max_turns" not in self.own_limits
            and (transcript.model_calls or 0) > self.max_turns
        ):
            return "it was stopped at its limit of turns"
        if self.max_cost_usd and (cost_of(transcript, self.prices)[0] or 0) >= self.max_cost_usd:
            return "it was stopped at its limit of cost"
        return None


def versioned(url: str) -> str:
    """A base URL for a client that does not add /v1 itself."""
    return url if urlsplit(url).path else f"{url}/v1"


def _merged(base: Mapping[str, Any], top: Mapping[str, Any]) -> dict[str, Any]:
    both = {key for key in top if isinstance(top[key], dict) and isinstance(base.get(key), dict)}
    return {**base, **top, **{key: _merged(base[key], top[key]) for key in both}}
