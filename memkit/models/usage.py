"""Arithmetic on token counts and cost, in which unknown stays unknown."""

from collections.abc import Sequence
from typing import Annotated, Literal

from pydantic import Field

from memkit.models.transcript import Transcript, Usage
from memkit.userfiles import Table

CostSource = Literal["agent", "prices", "evaluator"]
Price = Annotated[float, Field(ge=0)]


class Prices(Table):
    """US dollars for a million tokens. Reasoning is priced as output."""

    input: Price
    output: Price
    cache_read: Price | None = None
    cache_write: Price | None = None


def less(total: int | None, *parts: int | None) -> int | None:
    """Subtracts from a count the parts that it includes. None if it is unknown or would be negative."""
    rest = None if total is None else total - sum(part or 0 for part in parts)
    return rest if (rest or 0) >= 0 else None


def disjoint(
    uncached: int | None,
    read: int | None,
    written: int | None,
    completion: int | None,
    reasoning: int | None,
    cost: float | None = None,
) -> Usage:
    """Builds disjoint counts from a completion count that includes the reasoning tokens."""
    return Usage(
        input_tokens=uncached,
        cache_read_tokens=read,
        cache_write_tokens=written,
        output_tokens=less(completion, reasoning),
        reasoning_tokens=reasoning,
        cost_usd=cost,
    )


def add_up(calls: Sequence[Usage]) -> Usage:
    def total(key: str, of_all: bool) -> float | None:
        known = [value for call in calls if (value := getattr(call, key)) is not None]
        return round(sum(known), 10) if known and (len(known) == len(calls) or not of_all) else None

    totals = {key: total(key, of_all=True) for key in ("input_tokens", "output_tokens", "cost_usd")}
    # These counts are only parts of the others, and servers leave them out when they are zero.
    splits = {
        "cache_read_tokens": "input_tokens",
        "cache_write_tokens": "input_tokens",
        "reasoning_tokens": "output_tokens",
    }
    parts = {key: total(key, of_all=False) for key, whole in splits.items() if totals[whole] is not None}
    return Usage.model_validate(totals | parts)


def cost_of(transcript: Transcript, prices: Prices | None) -> tuple[float | None, CostSource | None, str]:
    """The cost, its source, and why the protocol's prices could not be used."""
    usage, note = transcript.usage, ""
    if prices and usage.total_tokens is not None:
        counts = {
            "input": usage.input_tokens,
            "output": (usage.output_tokens or 0) + (usage.reasoning_tokens or 0),
            "cache_read": usage.cache_read_tokens,
            "cache_write": usage.cache_write_tokens,
        }
        used = {name: count for name, count in counts.items() if count}
        if unpriced := [name for name in used if getattr(prices, name) is None]:
            note = f"'agent.prices' lacks {unpriced[0]}, so it gives no cost"
        elif transcript.other_models:
            note = "several models answered, so 'agent.prices' gives no cost"
        else:
            cost = sum(count * getattr(prices, name) for name, count in used.items()) / 1e6
            return round(cost, 10), "prices", ""
    return usage.cost_usd, None if usage.cost_usd is None else "agent", note
