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
    state = "is ready."
    if not prepared.new:
        state = "is unfinished, and was left as it is. To prepare the next run anyway, add --another."
    variables = "\n   The agent must have the other variables on this line too." if prepared.env else ""
    return printable(f"""Run {prepared.run_id} {state}

1. Open a new session of your agent, with its own memory turned off, in

       {prepared.workspace}

   If you start it from a terminal, first run this line to put the `memory` command on its PATH.{variables}

       export {" ".join(exports)}

2. Give the agent exactly this prompt, which is also in {prepared.prompt_file}

{RULE}
{prepared.prompt.rstrip()}
{RULE}

3. When the agent has stopped, run this command. Its --help shows how to add a transcript, time and cost.

       memkit finish {shlex.quote(str(study))} {prepared.run_id}
""")


def render_finished(run: Run) -> str:
    """Leaves out the condition, so that the evaluator cannot work out the conditions of the next runs."""
    results = [run.status + (f" ({run.reason})" if run.reason else "")]
    if run.kind == "task":
        results.append(f"passed: {word(run.passed)}")
    entered = f" You entered these values by hand: {', '.join(run.entered)}." if run.entered else ""
    return printable(f"Run {run.run_id}, {run.task}: {'; '.join(results)}.{entered}\n")
