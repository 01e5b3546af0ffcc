"""What memory did on one task, by a rule that the report states."""

import math
import statistics
from collections.abc import Sequence
from typing import Literal

from pydantic import BaseModel

from memkit.analysis.comparisons import counts_of
from memkit.analysis.exact import Counts
from memkit.analysis.groups import Group
from memkit.analysis.intervals import Interval, newcombe
from memkit.analysis.verdicts import FEWEST_REPETITIONS, has_enough
from memkit.models.run import Run

Effect = Literal["prevented-rediscovery", "introduced-shortcut", "no-meaningful-difference", "cannot-tell"]
FEWEST_ORDERINGS = (
    40  # orderings; so chance separates the two sides no more often than it puts an interval above zero
)
RULE = (
    "Introduced a shortcut: failures that bear the stale advice's trace are commoner than in the "
    "baseline, with a 95% interval above zero. Prevented rediscovery: the record is not known to have "
    "been missed in most runs, and either the interval of the difference is above zero, or no fewer runs "
    "passed and each passing run took fewer tokens (seconds, if tokens are unknown) than each of the "
    "baseline's, with four or more on each side and a median saving of at least the margin. No meaningful "
    "difference: the interval lies inside the margin. Otherwise the runs cannot tell."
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
    baseline_always_passes: bool  # so the task cannot show a gain in correctness
    group: str


def findings_of(group: Group, margin: float) -> list[TaskFinding]:
    found = []
    for task, condition in ((task, name) for task in group.splits for name in group.compared):
        if condition not in group.available[task]:
            continue
        counts, baseline = counts_of(group, task, condition), group.conditions[0]
        enough = has_enough(counts)
        effect: tuple[Effect, str] = "cannot-tell", "under three graded runs in a cell"
        if enough:
            effect = _effect(counts, group.graded(task, condition), group.graded(task, baseline), margin)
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
    counts: Counts, runs: Sequence[Run], baseline: Sequence[Run], margin: float
) -> tuple[Effect, str]:
    low, high = newcombe(*counts)
    traced = Counts(*_failures_with_trace(runs), *_failures_with_trace(baseline))
    if has_enough(traced) and newcombe(*traced)[0] > 0:
        return "introduced-shortcut", "{}/{} failed with its trace, against {}/{}".format(*traced)
    gain = "it passed more often" if low > 0 else counts.difference >= 0 and _saving(runs, baseline, margin)
    if gain:
        unseeded = all(run.source != "import" and not run.record_ids for run in runs)
        if unseeded or runs[0].condition in ("no-memory", "placebo-memory"):
            return "cannot-tell", f"{gain}, but it had no record of its own"
        if baseline[0].condition == "stale-memory" or any(run.shortcut_trace for run in runs):
            return "cannot-tell", f"{gain}, but stale advice may be the cause"
        if sum(run.retrieved is False for run in runs) > len(runs) / 2:
            return "cannot-tell", f"{gain}, but most runs did not retrieve the record"
        return "prevented-rediscovery", gain
    if -margin < low and high < margin:
        return "no-meaningful-difference", "the interval lies inside the margin"
    return (
        "cannot-tell",
        "it passed less often, but no trace shows why" if high < 0 else "the interval is too wide",
    )


def _failures_with_trace(runs: Sequence[Run]) -> tuple[int, int]:
    known = [run for run in runs if run.shortcut_trace is not None]
    return sum(bool(run.shortcut_trace and not run.passed) for run in known), len(known)


def _saving(runs: Sequence[Run], baseline: Sequence[Run], margin: float) -> str | None:
    for unit, key in (("tokens", "total_tokens"), ("seconds", "elapsed_s")):
        own, other = ([getattr(run, key) for run in side if run.passed] for side in (runs, baseline))
        # A count that was cut off is only a lower bound, and would pass for a saving.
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
