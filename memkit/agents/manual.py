"""`manual`: an agent that the evaluator starts, such as one in an editor."""

from pathlib import Path

from memkit.agents.base import Agent, Brief, Launch

# Relative, so that the prompt is the same in every run.
WHERE = "If `memory` is not on your PATH, run it as `../kit/bin/memory` from the project's root.\n"


class ManualAgent(Agent):
    name: str | None = None

    def version(self, protocol_folder: Path) -> str:
        return ""

    def launch(self, brief: Brief) -> Launch:
        return Launch([], f"{brief.prompt_with_skill}\n{WHERE}")
