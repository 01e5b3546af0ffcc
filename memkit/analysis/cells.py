"""Counts the runs of each task under each condition."""

from collections import Counter
from collections.abc import Collection, Sequence

from pydantic import BaseModel, Field

from memkit.analysis.extras import CriterionCounts, Measured, Pulled, criteria_in, measured_in, pulled_in
from memkit.analysis.groups import Group
from memkit.analysis.intervals import Interval, wilson
from memkit.analysis.rates import Rate, Spread, rate, spread
from memkit.analysis.ratios import MEASURES, is_biased
from memkit.models.run import Run


class ApplicabilityCounts(BaseModel, frozen=True):
    checked: int
    unchecked: int
    misapplied: int
    unknown: int  # the record was retrieved, but the actions do not tell


class Cell(BaseModel, frozen=True):
    """One task under one condition. A figure that was never observed is None."""

    task: str
    condition: str
    split: str
    available: bool  # False: the fixture has no record for this condition
    condition_met: bool  # False: what the agent captured is not what the condition calls for
    planned: int | None  # None for imported runs
    runs: int  # attempts, graded or not
    graded: int
    passed: int | None
    interval: Interval | None  # Wilson's, for the pass rate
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
    role: str | None  # which of the task's own records the condition has
    pulled: Pulled | None
    context_tokens_estimate: Spread | None
    created: Spread | None  # files
    modified: Spread | None
    deleted: Spread | None
    duplicates: Rate | None  # runs with at least one; stale_claims is counted in the same way
    stale_claims: Rate | None
    measures: list[Measured]
    criteria: list[CriterionCounts]
    usage_partial: int = 0  # graded runs whose tokens and cost are only a lower bound
    # The measures whose median leaves out too much to be compared with that of another cell.
    incomparable: list[str] = Field(default_factory=list)
    # How many of the runs behind each figure were judged by the text of their calls, and not observed.
    applicability_inferred: int = 0
    looked_first_inferred: int = 0
    baseline_looked_first_inferred: int = 0


def count_cells(group: Group, unmet: Collection[tuple[str, str]]) -> list[Cell]:
    return [
        _cell(group, task, condition, met=group.source == "import" or (task, condition) not in unmet)
        for task in group.splits
        for condition in group.conditions
    ]


def _cell(group: Group, task: str, condition: str, met: bool) -> Cell:
    available = condition in group.available[task]
    runs, graded = group.attempts(task, condition), group.graded(task, condition)
    baseline = group.graded(task, group.conditions[0]) if available and group.has_baseline else []
    passed = sum(bool(run.passed) for run in graded)
    role = group.holdings[task, condition].role or ""
    # A sheet may give a run's applicability and leave its retrieval blank.
    retrieved = [run for run in graded if run.retrieved or (run.retrieved is None and run.applicability)]
    judged: Counter[str] = Counter(run.applicability or "unknown" for run in retrieved)
    counts = {name: judged[name] for name in ApplicabilityCounts.model_fields}
    return Cell(
        task=task,
        condition=condition,
        group=group.label,
        source=group.source,
        role=role or None,
        pulled=pulled_in(graded),
        context_tokens_estimate=spread(
            run.selection.context_tokens_estimate for run in graded if run.selection
        ),
        created=spread(_size(run.created) for run in graded),
        modified=spread(_size(run.modified) for run in graded),
        deleted=spread(_size(run.deleted) for run in graded),
        duplicates=rate(bool(run.duplicates) for run in graded if run.duplicates is not None),
        stale_claims=rate(bool(run.stale_claims) for run in graded if run.stale_claims is not None),
        measures=list(measured_in(graded)),
        criteria=list(criteria_in(runs)),
        usage_partial=sum(
            run.usage_partial and (run.total_tokens, run.cost_usd) != (None, None) for run in graded
        ),
        incomparable=[measure for measure in MEASURES if is_biased(graded, measure)],
        split=group.splits[task],
        available=available,
        condition_met=met,
        planned=group.planned.get(condition) if available else 0,
        runs=len(runs),
        graded=len(graded),
        passed=passed if available else None,
        interval=wilson(passed, len(graded)) if graded else None,
        ungraded=len(runs) - len(graded),
        statuses=Counter(run.status for run in runs),
        elapsed_s=spread(run.elapsed_s for run in graded),
        tokens=spread(run.total_tokens for run in graded),
        cost_usd=spread(run.cost_usd for run in graded),
        retrieved=rate(run.retrieved for run in graded),
        false_matches=rate(None if run.false_matches is None else bool(run.false_matches) for run in graded),
        applicability=ApplicabilityCounts(**counts) if judged.keys() - {"unknown"} else None,
        applicability_inferred=sum(
            run.applicability_source == "inferred" for run in retrieved if run.applicability
        ),
        looked_first=rate(run.looked_first.get(role) for run in graded),
        looked_first_inferred=_inferred_looks(graded, role),
        baseline_looked_first_inferred=_inferred_looks(baseline, role),
        baseline_looked_first=rate(run.looked_first.get(role) for run in baseline),
        shortcut_trace=rate(run.shortcut_trace for run in graded),
        baseline_shortcut_trace=rate(run.shortcut_trace for run in baseline),
    )


def _inferred_looks(runs: Sequence[Run], role: str) -> int:
    return sum(
        run.looked_first_source == "inferred" for run in runs if run.looked_first.get(role) is not None
    )


def _size(paths: list[str] | None) -> int | None:
    return None if paths is None else len(paths)
