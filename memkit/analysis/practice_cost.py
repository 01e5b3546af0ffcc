"""Counts what practice cost against the memory that it filled."""

from collections.abc import Sequence

from memkit.analysis.groups import Group
from memkit.analysis.ratios import Pairs, is_missing
from memkit.models.run import Run


def effort_pairs(group: Group, tasks: Sequence[str], condition: str) -> Pairs:
    """Each task's graded runs on both sides. A chain's practice is shared equally among its tasks."""
    return {
        task: (
            [_charged(group, run) for run in group.graded(task, condition)],
            [_charged(group, run) for run in group.graded(task, group.conditions[0])],
        )
        for task in tasks
    }


def _charged(group: Group, run: Run) -> Run:
    steps = group.chains.get((run.chain or "", run.condition, run.repetition), ())
    if not (practice := [one for one in steps if one.kind == "practice"]):
        return run
    tasks = len(steps) - len(practice)

    def total(key: str, measure: str) -> float | None:
        if getattr(run, key) is None or any(is_missing(one, measure) for one in practice):
            return None
        return float(getattr(run, key) + sum(getattr(one, key) for one in practice) / tasks)

    tokens = total("total_tokens", "tokens")
    return run.model_copy(
        update={
            "elapsed_s": total("elapsed_s", "elapsed_s"),
            "cost_usd": total("cost_usd", "cost_usd"),
            "unsplit_tokens": None if tokens is None else round(tokens),
            "input_tokens": None,  # or the parts would stand in for a total that is unknown
        }
    )
