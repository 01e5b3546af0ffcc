"""Decides from a task's screening runs whether it leaves room for memory to help."""

from collections.abc import Sequence
from typing import Literal

from pydantic import BaseModel

from memkit.models.run import Run
from memkit.words import plural

MOST_RUNS = 2
DEFAULT_TOOL_CALLS = 10


class ScreenedTask(BaseModel, frozen=True):
    task: str
    split: str
    room: Literal["pass-rate", "effort", "none", "unknown"]
    counted: int  # runs
    passed: int
    not_counted: int  # attempts that say nothing of how hard the task is
    tool_calls: list[int | None]  # of each counted run

    @property
    def chosen(self) -> bool:
        return self.room in ("pass-rate", "effort")


def rule_text(baseline: str, runs: int, tool_calls: int) -> str:
    return (
        f"A task is chosen if, in {'one run' if runs == 1 else 'one of up to two runs'} under {baseline}, "
        f"the agent failed it or made at least {plural(tool_calls, 'tool call')}."
    )


def crashed(run: Run) -> bool:
    """A real study grades such a run as a failure, but the agent never got as far as the task."""
    worked = run.tool_calls or run.created or run.modified or run.deleted
    return run.status == "agent-error" and not worked


def judge(task: str, split: str, runs: Sequence[Run], tool_calls: int) -> ScreenedTask:
    own = [run for run in runs if run.kind == "task" and run.task == task]
    counted = [run for run in own if run.graded and not crashed(run)]
    room: Literal["pass-rate", "effort", "none", "unknown"] = "none"
    if not counted:
        room = "unknown"
    elif not all(run.passed for run in counted):
        room = "pass-rate"
    elif any((run.tool_calls or 0) >= tool_calls for run in counted):
        room = "effort"
    return ScreenedTask(
        task=task,
        split=split,
        room=room,
        counted=len(counted),
        passed=sum(bool(run.passed) for run in counted),
        not_counted=len(own) - len(counted),
        tool_calls=[run.tool_calls for run in counted],
    )
