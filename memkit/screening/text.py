"""Formats the result of a screening."""

import shlex
from collections.abc import Iterator

from memkit.analysis.verdicts import FEWEST_UNTIED
from memkit.models.deciding import deciding_split
from memkit.report.screening import agent_text
from memkit.report.text import CALIBRATION, NOT_AVAILABLE, Section, TextFormatter, printable
from memkit.screening.runner import Screening
from memkit.words import few, plural

RESULTS = {
    "pass-rate": "chosen: a run failed",
    "effort": "chosen: effort",
    "none": "no room",
    "unknown": "not judged",
}


def render_screening(screening: Screening) -> str:
    formatter = TextFormatter(as_markdown=False)
    rows = [
        [
            *(one.task, one.split),
            (f"{one.passed}/{one.counted}" if one.counted else NOT_AVAILABLE)
            + (f" (+{one.not_counted} not counted)" if one.not_counted else ""),
            ", ".join(NOT_AVAILABLE if calls is None else str(calls) for calls in one.tool_calls or [None]),
            RESULTS[one.room],
        ]
        for one in screening.tasks
    ]
    legend = (
        f"These are runs of {agent_text(screening.agent, screening.model)}. {screening.rule} Ungraded runs, "
        "such as infrastructure errors, do not count, nor do those in which the agent crashed before it "
        "did anything."
    )
    headers = ["task", "split", "passed", "tool calls", "result"]
    blocks = [CALIBRATION] if screening.study.manifest.calibration else []
    blocks += formatter.section(Section("Which tasks leave room?", legend, headers, rows))
    blocks += formatter.listing("Notes", [*_notes(screening), *screening.remarks])
    chosen, judged = (
        sum(one.chosen for one in screening.tasks),
        sum(one.room != "unknown" for one in screening.tasks),
    )
    if not screening.protocol:
        blocks.append(
            formatter.paragraph(
                f"No task leaves room, of the {judged} that could be judged, so no protocol was written. "
                "This agent needs harder tasks to show a gain from memory."
            )
        )
    else:
        study = screening.study.path.resolve().with_name(screening.protocol.stem + "-study")
        if not screening.study.path.is_absolute():
            study = screening.study.path.parent / study.name
        blocks += [
            printable(
                f"Chose {chosen} of {plural(len(screening.tasks), 'task')}, and wrote {screening.protocol}. "
                "Run it as a new study:"
            ),
            printable("    " + shlex.join(["memkit", "run", str(screening.protocol), "--out", str(study)])),
        ]
    return "\n\n".join(blocks) + "\n"


def _notes(screening: Screening) -> Iterator[str]:
    tasks = screening.tasks
    if unknown := [one.task for one in tasks if one.room == "unknown"]:
        yield f"These tasks have no run that counts, so they may still leave room: {few(unknown)}."
    if any(one.not_counted and not one.chosen for one in tasks):
        yield (
            "`memkit runs` gives the status of each run that does not count. After an infrastructure error, "
            "repeat the command with --retry-errors."
        )
    if blind := [one.task for one in tasks if one.room == "none" and None in one.tool_calls]:
        yield f"The tool calls of these tasks are unknown, so they may leave room in effort: {few(blind)}."
    if screening.also_kept:
        yield (
            "These tasks were not chosen, but stay in the protocol because a chosen task or a condition "
            f"names one of their records: {few(screening.also_kept)}."
        )
    if not screening.protocol:
        return
    chosen = [one for one in tasks if one.chosen]
    split = deciding_split(one.split for one in chosen)
    if split == "dev" and any(one.split == "holdout" for one in tasks):
        yield "No holdout task was chosen, so the claim gate will deny deployment."
    if (failed := sum(one.split == split and one.room == "pass-rate" for one in chosen)) < FEWEST_UNTIED:
        yield (
            f"The agent failed {plural(failed, split + ' task')}. A significant gain in pass rate needs at "
            "least six tasks that differ."
        )
