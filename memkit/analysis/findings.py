"""Decides what memory did on each single task. RULE explains the decision to the report's reader."""

import math
import statistics
from collections.abc import Sequence
from typing import Literal

from pydantic import BaseModel

from memkit.analysis.differences import counts_of
from memkit.analysis.exact import Counts
from memkit.analysis.groups import Group
from memkit.analysis.holdings import Holding
from memkit.analysis.intervals import Interval, newcombe
from memkit.analysis.verdicts import FEWEST_REPETITIONS, has_enough
from memkit.models.run import Run

Effect = Literal["prevented-rediscovery", "introduced-shortcut", "no-meaningful-difference", "cannot-tell"]
# With this many possible orderings of the runs, chance separates the two sides at most one time in forty.
# That is as often as chance puts a 95% interval above zero.
FEWEST_ORDERINGS = 40
RULE = (
    "'Introduced shortcut' means that failures with a trace of the stale advice were more common than in "
    "the baseline, with a 95% interval above zero. 'Prevented rediscovery' means that the agent retrieved "
    "the record in most runs (at least half), or we could not tell, and that it either passed more often "
    "or saved effort. It passed more often if the interval is above zero. It saved effort if its pass rate "
    "was no lower and every passing run used fewer tokens than every passing baseline run (or fewer "
    "seconds, if tokens are unknown). That needs enough passing runs (four on each side will do) and a "
    "median saving of at least the margin. 'No meaningful difference' means that the whole interval is "
    "within the margin. Anything else is 'cannot tell'."
)


class TaskFinding(BaseModel, frozen=True):
    task: str
    split: str
    baseline: str
    condition: str
    difference: float | None
    interval: Interval | None
    finding: Effect
    reason: str
    baseline_always_passes: bool  # if so, the task cannot show a gain in pass rate
    group: str


def findings_of(group: Group, margin: float) -> list[TaskFinding]:
    found = []
    for task, condition in ((task, name) for task in group.splits for name in group.compared):
        if condition not in group.available[task]:
            continue
        counts, baseline = counts_of(group, task, condition), group.conditions[0]
        enough = has_enough(counts)
        effect: tuple[Effect, str] = "cannot-tell", "one side has fewer than three graded runs"
        if enough:
            sides = group.graded(task, condition), group.graded(task, baseline)
            held = group.holdings[task, condition], group.holdings[task, baseline]
            finding, reason = _effect(counts, *sides, held, margin)
            effect = finding, reason + _stopped(*sides)
        found.append(
            TaskFinding(
                task=task,
                split=group.splits[task],
                baseline=baseline,
                condition=condition,
                difference=float(counts.difference) if enough else None,
                interval=newcombe(*counts) if enough else None,
                finding=effect[0],
                reason=effect[1],
                baseline_always_passes=counts.baseline_passed == counts.baseline_graded >= FEWEST_REPETITIONS,
                group=group.label,
            )
        )
    return found


def _effect(
    counts: Counts, runs: Sequence[Run], baseline: Sequence[Run], held: tuple[Holding, Holding], margin: float
) -> tuple[Effect, str]:
    low, high = newcombe(*counts)
    traced = Counts(*_failures_with_trace(runs), *_failures_with_trace(baseline))
    if has_enough(traced) and newcombe(*traced)[0] > 0:
        return (
            "introduced-shortcut",
            "{}/{} runs failed with a trace of the stale advice (baseline: {}/{})".format(*traced),
        )
    gain = (
        "the agent passed more often"
        if low > 0
        else counts.difference >= 0 and _saving(runs, baseline, margin)
    )
    if gain:
        unseeded = all(run.source != "import" and not run.record_ids for run in runs)
        if held[0].useless and not unseeded:
            return "cannot-tell", f"{gain}, but this is an unrelated task, whose lesson is of no use"
        if unseeded or not (held[0].useful or held[0].stale):
            return "cannot-tell", f"{gain}, but this condition has no record for the task"
        if held[1].stale or not held[0].useful or any(run.shortcut_trace for run in runs):
            return "cannot-tell", f"{gain}, but stale advice may be the cause"
        if sum(run.retrieved is False for run in runs) > len(runs) / 2:
            return "cannot-tell", f"{gain}, but most runs did not retrieve the record"
        return "prevented-rediscovery", gain
    if -margin < low and high < margin:
        return "no-meaningful-difference", "the whole interval is within the margin"
    return (
        "cannot-tell",
        "the agent passed less often, but no trace of stale advice explains it"
        if high < 0
        else "the interval is too wide",
    )


def _stopped(runs: Sequence[Run], baseline: Sequence[Run]) -> str:
    own, other = (
        sum(not run.passed and run.status != "completed" for run in side) for side in (runs, baseline)
    )
    return f"; failures by time-out or error: {own} (baseline: {other})" if own or other else ""


def _failures_with_trace(runs: Sequence[Run]) -> tuple[int, int]:
    known = [run for run in runs if run.shortcut_trace is not None]
    return sum(bool(run.shortcut_trace and not run.passed) for run in known), len(known)


def _saving(runs: Sequence[Run], baseline: Sequence[Run], margin: float) -> str | None:
    for unit, key in (("tokens", "total_tokens"), ("seconds", "elapsed_s")):
        own, other = ([getattr(run, key) for run in side if run.passed] for side in (runs, baseline))
        # If the agent was cut off, its token count is only a lower bound and would look like a saving.
        cut_off = unit == "tokens" and any(run.usage_partial for run in runs if run.passed)
        if None in own + other or cut_off:
            continue
        if (
            math.comb(len(own) + len(other), len(own)) < FEWEST_ORDERINGS
            or min(len(own), len(other)) < FEWEST_REPETITIONS
            or max(own) >= min(other)
        ):
            return None
        saved = 1 - statistics.median(own) / statistics.median(other)
        return f"passing runs took {saved:.0%} fewer {unit}" if saved >= margin else None
    return None
