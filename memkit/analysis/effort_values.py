"""What each run used, with what it cost to write the memory that it had."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from pydantic import ValidationError

from memkit.analysis.groups import Group
from memkit.models.run import Run
from memkit.models.usage import Prices
from memkit.scoring.effort import PARTIAL_COST
from memkit.scoring.memory_cost import UNPRICED

Measure = Literal["tokens", "cost", "uncached-cost", "time", "tool-calls"]


class Used(NamedTuple):
    value: float | None  # None if it is unknown or incomplete
    passed: bool
    repetition: int


def used_on(group: Group, task: str, condition: str, measure: Measure) -> list[Used]:
    return [
        Used(_charged(group, run, measure), bool(run.passed), run.repetition)
        for run in group.graded(task, condition)
    ]


def _charged(group: Group, run: Run, measure: Measure) -> float | None:
    """A run pays for its captures in full, or for an equal share of its chain's practice."""
    own = value_of(run, measure)
    # No session is free, so a zero is a blank that some tool has filled in.
    if own is None or (not own and measure != "tool-calls"):
        return None
    steps = group.chains.get((run.chain or "", run.condition, run.repetition), ())
    if practice := [one for one in steps if one.kind == "practice"]:
        total = _total(practice, measure)
        return None if total is None else own + total / (len(steps) - len(practice))
    if captures := group.captures.get((run.task, run.condition)):
        total = _total(captures, measure)
        return None if total is None else own + total
    if run.seeding_cost_usd and measure in ("cost", "uncached-cost"):
        return own + run.seeding_cost_usd / max(len(run.record_ids), 1)  # for writing one record
    return own


def _total(runs: Sequence[Run], measure: Measure) -> float | None:
    values = [value_of(run, measure) for run in runs]
    return None if None in values else sum(filter(None, values))


def value_of(run: Run, measure: Measure) -> float | None:
    if measure == "time":
        return run.elapsed_s
    if measure == "tool-calls":
        return run.tool_calls
    if run.usage_partial:
        return None
    if measure == "tokens":
        if run.total_tokens is None or (run.memory_tokens is None and UNPRICED in run.notes):
            return None
        return run.total_tokens + (run.memory_tokens or 0)
    if run.cost_usd is None or PARTIAL_COST in run.notes:
        return None
    return run.cost_usd if measure == "cost" else _uncached_cost(run)


def _uncached_cost(run: Run) -> float | None:
    """With every input token at the plain price. That takes the protocol's prices if any were cached."""
    if run.input_tokens is None or run.output_tokens is None:
        return None
    if not (cached := (run.cache_read_tokens or 0) + (run.cache_write_tokens or 0)):
        return run.cost_usd
    try:
        prices = Prices.model_validate(run.settings.get("prices") if run.cost_source == "prices" else None)
    except ValidationError:
        return None
    output = run.output_tokens + (run.reasoning_tokens or 0)
    own = ((run.input_tokens + cached) * prices.input + output * prices.output) / 1e6
    return own + (run.memory_cost_usd or 0)
