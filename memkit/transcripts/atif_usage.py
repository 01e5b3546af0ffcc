"""Adds up the tokens and cost of an ATIF trajectory and its sub-agents, counting each once."""

import math
from collections.abc import Sequence
from typing import Any

from memkit.models.transcript import Usage
from memkit.transcripts.atif_schema import Metrics, Trajectory

Figures = dict[str, Any]
WHOLES = ("prompt_tokens", "completion_tokens", "cost_usd")
PARTS = ("cached_tokens", "written", "reasoning")
# By the agent's name: the parts that Harbor's writers leave out of the count that should include them.
LEFT_OUT = {
    "opencode": {"written": "prompt_tokens", "reasoning": "completion_tokens"},
    "mimo": {"written": "prompt_tokens", "reasoning": "completion_tokens"},
    "openclaw": {"written": "prompt_tokens"},
    "rovodev-cli": {"written": "prompt_tokens"},
}


def usage_of(trajectory: Trajectory) -> tuple[Usage, bool, list[str]]:
    """The usage, whether some of it may be missing, and notes."""
    figures, partial = _totals(trajectory)
    prompt, completion, cost = (figures[key] for key in WHOLES)
    read, written, reasoning = (figures[key] for key in PARTS)
    uncached = None if prompt is None else prompt - (read or 0) - (written or 0)
    output = None if completion is None else completion - (reasoning or 0)
    if min(uncached or 0, output or 0) < 0:
        return Usage(cost_usd=cost), partial, ["its token counts contradict each other and are not used"]
    usage = Usage(
        input_tokens=uncached,
        cache_read_tokens=read,
        cache_write_tokens=written,
        output_tokens=output,
        reasoning_tokens=reasoning,
        cost_usd=cost,
    )
    return usage, partial, ["its totals may leave out a sub-agent or a continuation"] if partial else []


def _totals(trajectory: Trajectory) -> tuple[Figures, bool]:
    """The trajectory's own totals; where it has none, the sum over its model calls and sub-agents."""
    model_calls = [step for step in trajectory.own_steps if step.by_agent and step.llm_call_count != 0]
    steps = [(step.metrics or Metrics()).figures() for step in model_calls]
    stated = (trajectory.final_metrics or Metrics()).figures()
    if not trajectory.is_converted:
        for part, whole in LEFT_OUT.get(trajectory.agent.name or "", {}).items():
            stated[part] = stated[part] or _sum(steps)[part]
            for figures in (stated, *steps):
                figures[whole] = None if figures[whole] is None else figures[whole] + (figures[part] or 0)
    subagents = [_totals(one) for one in trajectory.subagent_trajectories or []]
    theirs = [figures for figures, _ in subagents]
    partial = trajectory.lacks_a_part or any(partial for _, partial in subagents)
    if _tokens([stated]) and theirs:
        # ATIF does not say whether the totals include sub-agents, so only the arithmetic can tell.
        total, own, delegated = _tokens([stated]), _tokens(steps), _tokens(theirs)
        if total == own or total < delegated:
            return _with_subagents(_filled(stated, _sum(steps)), steps, theirs), partial
        partial |= not own or total < own + delegated
    return _filled(stated, _sum([*steps, *theirs])), partial


def _with_subagents(own: Figures, steps: Sequence[Figures], theirs: Sequence[Figures]) -> Figures:
    """ATIF does define the total cost to include sub-agents, so that is believed unless the steps deny it."""
    figures, cost = _sum([own, *theirs]), own["cost_usd"]
    if cost is not None and not math.isclose(cost, _sum(steps)["cost_usd"] or 0, rel_tol=1e-6):
        figures["cost_usd"] = cost
    return figures


def _tokens(many: Sequence[Figures]) -> int:
    return sum((one["prompt_tokens"] or 0) + (one["completion_tokens"] or 0) for one in many)


def _filled(stated: Figures, summed: Figures) -> Figures:
    return {key: summed[key] if total is None else total for key, total in stated.items()}


def _sum(many: Sequence[Figures]) -> Figures:
    sums = {}
    for key in (*WHOLES, *PARTS):
        known = [one[key] for one in many if one[key] is not None]
        # Servers leave a part out when it is zero.
        sums[key] = sum(known) if known and (len(known) == len(many) or key in PARTS) else None
    return sums
