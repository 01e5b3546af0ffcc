"""`command`: any program that takes a prompt and edits the folder that it starts in."""

from pathlib import Path

from pydantic import Field

from memkit.agents.base import Agent, Brief, Launch
from memkit.sandbox.programs import command_files, command_version, resolved_command

KEY = "'agent.command'"


class CommandAgent(Agent):
    command: list[str] = Field(min_length=1)
    # A program that has never heard of $MEMKIT_SKILL would otherwise never learn of the helper.
    skill_in_prompt: bool = True
    scripted: bool = False  # no model is behind it

    @property
    def is_scripted(self) -> bool:
        return self.scripted

    def programs(self, protocol_folder: Path) -> list[Path]:
        return list(command_files(self.command, protocol_folder, KEY).values())

    def version(self, protocol_folder: Path) -> str:
        return command_version(self.programs(protocol_folder), self.shown_paths(protocol_folder))

    def launch(self, brief: Brief) -> Launch:
        command = resolved_command(self.command, brief.protocol_folder, KEY)
        return Launch(command, brief.prompt_with_skill if self.skill_in_prompt else brief.task.prompt)
