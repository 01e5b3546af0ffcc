"""`scripted`: an agent with no model and a known result, which calibrates the kit."""

import base64
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from memkit import tree
from memkit.agents.base import Agent, Brief, Launch
from memkit.agents.built_in import Program
from memkit.userfiles import AnyCase

PROGRAM = Program(("scripted",))


class ScriptedAgent(Agent):
    calibration: ClassVar[bool] = True

    script: Annotated[Literal["trusting", "careful", "solver", "idle"], AnyCase] = "trusting"

    def version(self, protocol_folder: Path) -> str:
        return PROGRAM.version

    def launch(self, brief: Brief) -> Launch:
        # It is handed both answers in every condition, and chooses by what the helper returns.
        task = brief.task
        answers = {"solution": task.solution, "shortcut": task.shortcut or task.project}
        edits = {name: _edits(task.project, files) for name, files in answers.items()}
        return PROGRAM.launch(brief, {"script": self.script, **edits})


def _edits(project: tree.Tree, answer: tree.Tree) -> list[dict[str, Any]]:
    difference = tree.compare(project, answer)
    edits: list[dict[str, Any]] = [{"path": path} for path in difference.deleted]
    for path in (*difference.created, *difference.modified):
        entry = answer[path]
        if entry.kind == "link":
            edits.append({"path": path, "link": entry.content})
        else:
            content = base64.b64encode(entry.source.read_bytes()).decode()
            edits.append({"path": path, "content": content, "executable": entry.executable})
    return edits
