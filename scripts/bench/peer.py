"""The overhead workload under Inspect AI, with no isolation. Usage: peer.py PROJECT SESSIONS LOG_FOLDER"""

import sys
from pathlib import Path
from typing import Any

import inspect_ai
from inspect_ai import dataset, scorer, solver, util


async def write_one_line(state: Any, generate: Any) -> Any:
    await util.sandbox().exec(["sh", "-c", "echo fixed > state.txt"])
    return state


async def grep_for_it(state: Any, target: Any) -> Any:
    found = await util.sandbox().exec(["grep", "-q", "fixed", "state.txt"])
    return scorer.Score(value=int(found.success))


def main(project: Path, sessions: int, logs: str) -> None:
    sample = dataset.Sample(input="Fix it.", files={file.name: str(file) for file in project.iterdir()})
    task = inspect_ai.Task(
        dataset=[sample],
        solver=solver.solver(name="agent")(lambda: write_one_line)(),
        scorer=scorer.scorer(name="check", metrics=[scorer.accuracy()])(lambda: grep_for_it)(),
        sandbox="local",
        epochs=sessions,
    )
    results = inspect_ai.eval(task, model="none/none", log_dir=logs, display="none", max_samples=2)[0].results
    if results.completed_samples != sessions or results.scores[0].metrics["accuracy"].value != 1:
        sys.exit("Inspect did not pass every session.")


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3])
