"""What the evaluator is told before and after a session by hand."""

import json
import shlex
from dataclasses import asdict
from pathlib import Path
from typing import Literal

from memkit.models.run import Run
from memkit.report.text import printable, word
from memkit.study.by_hand.prepare import Prepared

RULE = "-" * 78


def render_prepared(prepared: Prepared | None, study: Path, format: Literal["table", "json"]) -> str:
    if format == "json":
        return json.dumps(prepared and asdict(prepared), default=str, indent=2) + "\n"
    if not prepared:
        return ""
    exports = [
        f'PATH={shlex.quote(":".join(map(str, prepared.path)))}:"$PATH"',
        *(f"{name}={shlex.quote(value)}" for name, value in prepared.env.items()),
    ]
    state = (
        "is ready." if prepared.new else "is unfinished and was left as it is (--another lays out the next)."
    )
    planted = " This run needs those variables in the agent's environment." if prepared.env else ""
    return printable(f"""Run {prepared.run_id} {state}

1. Open a new session of your agent, with its own memory turned off, in

       {prepared.workspace}

   If you start it from a terminal, this puts `memory` on its PATH.{planted}

       export {" ".join(exports)}

2. Give it exactly this prompt, which is also in {prepared.prompt_file}

{RULE}
{prepared.prompt.rstrip()}
{RULE}

3. When it has stopped, run this. --help shows how to add a transcript, time, tokens and cost.

       memkit finish {shlex.quote(str(study))} {prepared.run_id}
""")


def render_finished(run: Run) -> str:
    """Names no condition, so that the evaluator need not learn the order of the next ones."""
    results = [run.status + (f" ({run.reason})" if run.reason else "")]
    results += [f"passed: {word(run.passed)}"] if run.kind == "task" else []
    entered = f" Entered by the evaluator: {', '.join(run.entered)}." if run.entered else ""
    return printable(f"Run {run.run_id}, {run.task}: {'; '.join(results)}.{entered}\n")
