"""Counts the runs of each task under each condition."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable

from pydantic import BaseModel

from memkit.analysis.groups import Group
from memkit.measures.row import Run
from memkit.study.protocol import CONDITIONS


class Rate(BaseModel, frozen=True):
    """`count` of the `n` graded runs in which it could be observed."""

    count: int
    n: int


class Spread(BaseModel, frozen=True):
    min: float
    median: float
    max: float
    n: int


class ApplicabilityCounts(BaseModel, frozen=True):
    checked: int
    unchecked: int
    misapplied: int
    unknown: int  # the record was retrieved, but the actions do not tell


class Cell(BaseModel, frozen=True):
    """One task under one condition. Whatever was never observed is None."""

    task: str
    condition: str
    split: str
    available: bool  # False: the fixture has no record for this condition
    condition_met: bool  # False: what the agent captured is not what the condition calls for
    planned: int | None  # None for imported runs
    runs: int  # attempts, graded or not
    graded: int
    passed: int | None
    ungraded: int
    statuses: dict[str, int]
    elapsed_s: Spread | None
    tokens: Spread | None
    cost_usd: Spread | None
    retrieved: Rate | None
    false_matches: Rate | None  # runs with at least one
    applicability: ApplicabilityCounts | None
    looked_first: Rate | None  # at the files that this condition's record tracks
    baseline_looked_first: Rate | None  # at the same files, in the baseline's runs
    shortcut_trace: Rate | None
    baseline_shortcut_trace: Rate | None
    source: str
    group: str  # cells of different groups are never pooled


def rate(observations: Iterable[bool | None]) -> Rate | None:
    known = [observation for observation in observations if observation is not None]
    return Rate(count=sum(known), n=len(known)) if known else None


def spread(values: Iterable[float | None]) -> Spread | None:
    known = [value for value in values if value is not None]
    if not known:
        return None
    return Spread(min=min(known), median=round(statistics.median(known), 9), max=max(known), n=len(known))


def count_cells(group: Group, unmet: Collection[tuple[str, str]]) -> list[Cell]:
    runs: defaultdict[tuple[str, str], list[Run]] = defaultdict(list)
    for run in group.runs:
        runs[run.task, run.condition].append(run)
    return [
        _cell(
            group,
            task,
            condition,
            runs[task, condition],
            runs[task, group.conditions[0]],
            met=group.source == "import" or (task, condition) not in unmet,
        )
        for task in group.splits
        for condition in group.conditions
    ]


def _cell(
    group: Group, task: str, condition: str, runs: list[Run], baseline_runs: list[Run], met: bool
) -> Cell:
    available = condition in group.available[task]
    graded = [run for run in runs if run.graded]
    baseline = [run for run in baseline_runs if run.graded and available]
    role = CONDITIONS.get(condition) or ""
    judged: Counter[str] = Counter(run.applicability or "unknown" for run in graded if run.retrieved)
    counts = {name: judged[name] for name in ApplicabilityCounts.model_fields}
    return Cell(
        task=task,
        condition=condition,
        group=group.label,
        source=group.source,
        split=group.splits[task],
        available=available,
        condition_met=met,
        planned=group.repetitions if available else 0,
        runs=len(runs),
        graded=len(graded),
        passed=sum(bool(run.passed) for run in graded) if available else None,
        ungraded=len(runs) - len(graded),
        statuses=Counter(run.status for run in runs),
        elapsed_s=spread(run.elapsed_s for run in graded),
        tokens=spread(run.total_tokens for run in graded),
        cost_usd=spread(run.cost_usd for run in graded),
        retrieved=rate(run.retrieved for run in graded),
        false_matches=rate(None if run.false_matches is None else bool(run.false_matches) for run in graded),
        applicability=ApplicabilityCounts(**counts) if judged.keys() - {"unknown"} else None,
        looked_first=rate(run.looked_first.get(role) for run in graded),
        baseline_looked_first=rate(run.looked_first.get(role) for run in baseline),
        shortcut_trace=rate(run.shortcut_trace for run in graded),
        baseline_shortcut_trace=rate(run.shortcut_trace for run in baseline),
    )
