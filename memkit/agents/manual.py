"""`manual`: an agent that the evaluator starts, such as one in an editor."""

import os
from pathlib import Path
from typing import ClassVar

from memkit.agents.base import Agent, Brief, Launch
from memkit.agents.gemini_cli import GeminiCli

# Relative, so that the prompt is the same in every run.
WHERE = "If `memory` is not on your PATH, run it as `../kit/bin/memory` from the project's root.\n"


class ManualAgent(Agent):
    started_by_hand: ClassVar[bool] = True
    ignore_files: ClassVar[tuple[str, ...]] = GeminiCli.ignore_files  # it may be that agent, the strictest

    name: str | None = None

    def secret_variables(self) -> dict[str, str]:
        """Nothing is passed on, but the agent had the user's environment, so its keys are masked."""
        keys = (
            name for name in os.environ if name.endswith(("_KEY", "_TOKEN")) and len(os.environ[name]) >= 16
        )
        return {name: os.environ[name] for name in (*self.pass_env, *keys) if os.environ.get(name)}

    def version(self, protocol_folder: Path) -> str:
        return ""

    def launch(self, brief: Brief) -> Launch:
        return Launch(
            [], f"{brief.prompt_with_skill}\n{WHERE}" if brief.has_helper else brief.prompt_with_skill
        )
