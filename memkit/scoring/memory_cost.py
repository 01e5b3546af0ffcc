"""What a memory system's own model and embedding calls used."""

from collections.abc import Sequence
from typing import Any

from memkit.gateway.apis import FREE
from memkit.gateway.log import Exchange
from memkit.models.endpoint import MemoryEndpoint
from memkit.models.transcript import Transcript, Usage
from memkit.models.usage import cost_of
from memkit.storage.run_folder import RunFolder
from memkit.transcripts.events import Node

UNPRICED = "its cost is unknown, because its memory system made a model call with no price or no token count"


def memory_effort(
    folder: RunFolder, endpoint: MemoryEndpoint | None, agent_cost: float | None
) -> tuple[dict[str, Any], list[str]]:
    """The row's keys, and notes. Seeding is kept apart, since in real use a record is written only once."""
    if not endpoint:
        return {}, []
    seeding, own = memory_calls(folder)
    tokens, cost = _used(own, endpoint)
    total = None if cost is None or agent_cost is None else round(agent_cost + cost, 10)
    row = {"memory_tokens": tokens, "memory_cost_usd": cost, "seeding_cost_usd": _used(seeding, endpoint)[1]}
    row |= {"cost_usd": total} | ({"cost_source": None} if total is None else {})
    return row, [UNPRICED] if cost is None else []


def memory_calls(folder: RunFolder) -> tuple[list[Exchange], list[Exchange]]:
    """Those before the agent began, and the rest."""
    exchanges = folder.gateway_log(folder.MEMORY_GATEWAY_LOG).exchanges
    calls = [one for one in exchanges if one.request.method == "POST" and not FREE.search(one.request.url)]
    use = folder.server_use() if calls else None
    early = sum(not use or one.request.at < use.agent_began_at for one in calls)
    return calls[:early], calls[early:]


def _used(calls: Sequence[Exchange], endpoint: MemoryEndpoint) -> tuple[int | None, float | None]:
    each = [_usage(call, endpoint) for call in calls if not call.failure]
    tokens, costs = [one.total_tokens for one in each], [one.cost_usd for one in each]
    return (
        None if None in tokens else sum(filter(None, tokens)),
        None if None in costs else round(sum(filter(None, costs)), 10),
    )


def _usage(call: Exchange, endpoint: MemoryEndpoint) -> Usage:
    if call.api:
        cost = cost_of(Transcript(usage=call.reply.usage), endpoint.prices)[0]
        return call.reply.usage.model_copy(update={"cost_usd": cost})
    if not (call.response and call.request.url.endswith("/embeddings")):
        return Usage()
    counts = Node(call.response.body)["usage"]
    tokens, price = counts["prompt_tokens"].count or counts["total_tokens"].count, endpoint.embedding_price
    cost = tokens * price / 1e6 if tokens and price is not None else None
    return Usage(input_tokens=tokens or None, output_tokens=0, cost_usd=cost)
