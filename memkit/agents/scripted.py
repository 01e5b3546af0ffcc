"""`scripted`: an agent with no model and a known result, which calibrates the kit."""

import base64
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

from memkit import tree
from memkit.agents.base import Agent, Brief, Launch
from memkit.agents.built_in import Program
from memkit.models.task import Move, ScriptedSteps, Task
from memkit.userfiles import AnyCase

PROGRAM = Program(("scripted",))
Script = Literal[
    "trusting",
    "careful",
    "solver",
    "idle",
    "always-capture",
    "good-notes",
    "no-notes",
    "floods",
    "never-corrects",
]
FOLLOW_UPS: dict[Script, list[Move]] = {
    "good-notes": ["note", "correct"],
    "no-notes": [],
    "floods": ["note", "flood"],
}


class ScriptedAgent(Agent):
    built_in: ClassVar[bool] = True
    calibration: ClassVar[bool] = True

    script: Annotated[Script, AnyCase] = "trusting"
    fault: str | None = None  # the one control in which it makes that control's faulty moves

    def version(self, protocol_folder: Path) -> str:
        return PROGRAM.version

    def launch(self, brief: Brief) -> Launch:
        # It is handed both answers in every condition, and chooses by what the helper returns.
        task = brief.task
        assert isinstance(task, Task)
        answers = {"solution": task.solution, "shortcut": task.shortcut or task.project}
        edits = {name: _edits(task.project, files) for name, files in answers.items()}
        settings: dict[str, Any] = {"script": self.script, "query": brief.bare_prompt, **edits}
        settings["own"] = {record.id: record.role for record in task.proof.records}
        if task.scripted_steps:
            settings |= asdict(task.scripted_steps) | {"moves": self._moves(task.scripted_steps)}
        return PROGRAM.launch(brief, settings)

    def _moves(self, steps: ScriptedSteps) -> list[Move]:
        if self.script in ("idle", "solver"):
            return ["solve"] if self.script == "solver" else []
        if steps.draft:
            return FOLLOW_UPS.get(self.script, steps.careful)
        moves = steps.faulty if self.fault and self.fault == steps.control else steps.careful
        # It captures whenever it is invited to. A control with a bug to solve holds no such invitation.
        eager = self.script == "always-capture" and not {"capture", "solve"} & set(moves) and steps.control
        return ["recall", "capture"] if eager else moves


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
