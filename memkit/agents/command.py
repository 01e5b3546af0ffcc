"""`command`: any program that takes a prompt and edits the folder that it starts in."""

import json
import os
from pathlib import Path
from typing import ClassVar, Self

from pydantic import Field, model_validator

from memkit.agents.base import Agent, Brief, Launch, ModelEndpoint, likely_keys
from memkit.errors import MemkitError
from memkit.models.endpoint import BaseUrl
from memkit.sandbox.programs import command_files, command_version, resolved_command

KEY = "'agent.command'"
MCP_CONFIG = "mcp.json"  # in the kit folder


class CommandAgent(Agent):
    connects_at_start: ClassVar[bool] = False

    command: list[str] = Field(min_length=1)
    # A program that has never heard of $MEMKIT_SKILL would otherwise never learn of the helper.
    skill_in_prompt: bool = True
    scripted: bool = False  # no model is behind it
    mcp: bool = False  # it can use the servers that $MEMKIT_MCP_CONFIG describes
    base_url: BaseUrl | None = None  # the program finds it in $MEMKIT_MODEL_URL
    api_key_env: str | None = None  # default: the entry of pass_env that ends in KEY or TOKEN

    @model_validator(mode="after")
    def _key_is_known(self) -> Self:
        if self.api_key_env and not self.base_url:
            raise ValueError("api_key_env needs the base_url that the key is for; add that, or use pass_env")
        if self.api_key_env in self.env:
            raise ValueError(
                f"'env' is stored in the study, so {self.api_key_env} may not be in it; export it"
            )
        if self.base_url and len(self._key_names()) > 1:
            raise ValueError("pass_env holds several keys; name the endpoint's with api_key_env")
        return self

    @property
    def is_scripted(self) -> bool:
        return self.scripted

    def programs(self, protocol_folder: Path) -> list[Path]:
        return list(command_files(self.command, protocol_folder, KEY, self.in_image).values())

    def version(self, protocol_folder: Path) -> str:
        return command_version(self.programs(protocol_folder), self.shown_paths(protocol_folder))

    def model_endpoint(self) -> ModelEndpoint | None:
        return ModelEndpoint(self.base_url, tuple(self._key_names())) if self.base_url else None

    def speaks_mcp(self) -> bool:
        return self.mcp

    def secret_variables(self) -> dict[str, str]:
        if self.api_key_env and not os.environ.get(self.api_key_env):
            raise MemkitError(
                f"'agent.api_key_env' names {self.api_key_env}, which is not set; export it first."
            )
        return super().secret_variables() | {name: os.environ[name] for name in self._key_names()}

    def launch(self, brief: Brief) -> Launch:
        command = resolved_command(self.command, brief.protocol_folder, KEY, self.in_image)
        prompt = brief.prompt_with_skill if self.skill_in_prompt else brief.task.prompt
        env, files = {"MEMKIT_MODEL_URL": self.base_url} if self.base_url else {}, {}
        if self.mcp:  # also with no server, so that the command is the same in every condition
            servers = {
                name: {"command": words[0], "args": words[1:]} for name, words in brief.mcp_servers.items()
            }
            files[MCP_CONFIG] = json.dumps({"mcpServers": servers}).encode()
            env["MEMKIT_MCP_CONFIG"] = str(brief.workspace.kit / MCP_CONFIG)
        return Launch(command, prompt, files, env=env)

    def _key_names(self) -> list[str]:
        return [self.api_key_env] if self.api_key_env else likely_keys(self.pass_env)
