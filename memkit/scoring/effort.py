"""What a run used, and where each figure comes from."""

from typing import Any

from memkit.models.outcome import Entered
from memkit.models.run_spec import RunSpec
from memkit.models.transcript import TOKEN_KEYS, Transcript, Usage
from memkit.models.usage import Prices, cost_of

PARTIAL_COST = "its cost is the agent's own figure, which leaves out some of its tokens"


def effort_of(
    spec: RunSpec, transcript: Transcript | None, entered: Entered | None, cut_off: bool
) -> tuple[dict[str, Any], list[str]]:
    """Returns the row's keys, and notes. Values that the evaluator typed win, and are listed in `entered`."""
    typed = entered.model_dump(exclude_defaults=True) if entered else {}
    seen = transcript or Transcript()
    partial = bool(transcript) and (seen.usage_partial or cut_off)
    if typed.keys() & {*TOKEN_KEYS, "unsplit_tokens"}:  # two sources' counts would not be disjoint
        counts = {key: typed.get(key) for key in TOKEN_KEYS}
        seen, partial = (
            seen.model_copy(update={"usage": Usage(**counts, cost_usd=seen.usage.cost_usd)}),
            False,
        )
    prices = spec.identity.settings.get("prices")
    cost, source, cost_note = cost_of(seen, Prices.model_validate(prices) if prices else None)
    row = seen.usage.model_dump() | {"cost_usd": cost, "cost_source": source, "usage_partial": partial}
    row |= {"model_calls": seen.model_calls, "tool_calls": _tool_calls(seen)}
    named = {"agent_version", "model", *(["session_id"] if entered else [])}
    row |= seen.model_dump(include=named, exclude_none=True)
    row |= {key: value for key, value in typed.items() if key != "status"} | {"entered": list(typed)}
    if "cost_usd" in typed:
        row["cost_source"] = "evaluator"
    if source == "agent" and seen.cost_partial:
        cost_note = PARTIAL_COST
    unpriced = cost is None and not (prices and seen.from_gateway)  # the gateway prices every model alike
    if unpriced and (seen.ended or seen.model_calls) and spec.identity.settings.get("max_cost_usd"):
        cost_note = "its cost is unknown, so 'agent.max_cost_usd' could not be kept"
    return row, [*seen.notes, *([cost_note] if cost_note else [])]


def _tool_calls(transcript: Transcript) -> int | None:
    if transcript.tool_call_count is not None:
        return transcript.tool_call_count
    is_known = (transcript.tool_calls or transcript.all_calls_recorded) and not transcript.calls_missing
    return len(transcript.tool_calls) if is_known else None
