"""Completes an agent's own transcript with what the gateway saw, or makes one where there is none."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from memkit.gateway import outages
from memkit.gateway.conversation import Conversation, conversation_of, is_unread, offers_tools
from memkit.gateway.log import Exchange, GatewayLog
from memkit.models.transcript import TOKEN_KEYS, Transcript, Usage
from memkit.models.usage import add_up
from memkit.words import few, plural

FORMAT = "gateway"  # of a run whose only transcript is the gateway's log
REFUSED = "the gateway refused its requests to "
SEARCHED_WEB = "the model's provider searched the web for it, which the gateway cannot prevent"
DISAGREES = "the agent's own token counts differ from those that the gateway saw"
# What an agent says of the calls that it knows to be missing no longer holds.
OUTDATED_NOTES = ("lacks token counts", "several models", "its totals may leave out")


def with_gateway(own: Transcript | None, log: GatewayLog) -> Transcript | None:
    calls = [exchange for exchange in log.exchanges if exchange.api]
    if not calls:  # the agent reached its model in another way, or not at all
        return own
    conversation, seen = conversation_of(log), own or Transcript()
    values = _usage(seen, calls, log) | _ending(seen, calls)
    if conversation.offers_tools:
        values["tool_call_count"] = len(conversation.tool_calls)
    if _has_more_actions(conversation, seen):
        values |= {
            "tool_calls": conversation.tool_calls,
            "messages": conversation.messages,
            "spoken": conversation.spoken,
            "all_calls_recorded": conversation.offers_tools,
            "calls_missing": False,
        }
    return seen.model_copy(update=values)


def network_notes(log: GatewayLog) -> Iterator[str]:
    if log.refused_hosts:
        yield REFUSED + few(log.refused_hosts, 10)
    if any(exchange.reply.searched_web for exchange in log.exchanges):
        yield SEARCHED_WEB
    failed = [exchange for exchange in log.exchanges if exchange.api and exchange.failure]
    if failed and not outages.outage([exchange for exchange in log.exchanges if exchange.api]):
        yield f"{plural(len(failed), 'model call')} failed on the way; the last {failed[-1].failure}"


def _has_more_actions(conversation: Conversation, own: Transcript) -> bool:
    """Otherwise the agent's own list is better, since it has exit codes and closer times."""
    if not own.tool_calls:
        return not own.all_calls_recorded and (conversation.offers_tools or not own.spoken)
    lacks_results = all(call.result is None for call in own.tool_calls)
    return (own.calls_missing or lacks_results) and len(conversation.tool_calls) >= len(own.tool_calls)


def _usage(own: Transcript, calls: Sequence[Exchange], log: GatewayLog) -> dict[str, Any]:
    answered = [call for call in calls if call.answered]
    # A reply that broke off, or that nobody waited for, may have been billed for more than it says.
    cut_short = any(
        call.abandoned or (call.failure and call.response and call.response.status == 200) for call in calls
    )
    counted = [call.reply.usage for call in calls if call.reply.usage.total_tokens]
    uncounted = sum(not call.reply.usage.total_tokens for call in answered)
    models = _models(answered)
    values: dict[str, Any] = {
        "model_calls": len(answered),
        "model": next(iter(models), own.model),
        "other_models": models[1:],
    }
    notes = [note for note in own.notes if not any(words in note for words in OUTDATED_NOTES)]
    if len(models) > 1:
        notes.append(f"its tokens are those of several models ({', '.join(sorted(models))})")
    if unread := sum(map(is_unread, log.exchanges)):
        notes.append(f"its tokens leave out {plural(unread, 'request')} to an API that memkit cannot read")
    if uncounted:
        notes.append(f"the model's server gave no token counts for {plural(uncounted, 'call')}")
        if not counted:
            return values | {"notes": notes}
    usage = add_up(counted) if counted else Usage.model_validate(dict.fromkeys(TOKEN_KEYS, 0))
    ours, theirs = usage.total_tokens or 0, own.usage.total_tokens
    if theirs is not None and theirs != ours:
        notes.append(f"{DISAGREES} ({theirs:,} against {ours:,}); the gateway's are used")
    if usage.cost_usd is None:
        usage = usage.model_copy(update={"cost_usd": own.usage.cost_usd})
    partial = bool(cut_short or uncounted or unread or (theirs or 0) > ours)
    short_cost = usage.cost_usd == own.usage.cost_usd and (theirs or 0) < ours
    values |= {"usage": usage, "usage_partial": partial, "cost_partial": short_cost}
    return values | {"from_gateway": True, "notes": notes}


def _models(answered: Sequence[Exchange]) -> list[str]:
    """The first is the one that did the work."""
    first = [call.reply.model for call in answered if offers_tools(call)][:1]
    by_calls = [name for name, _ in Counter(call.reply.model for call in answered).most_common()]
    return [name for name in dict.fromkeys([*first, *by_calls]) if name]


def _ending(own: Transcript, calls: Sequence[Exchange]) -> dict[str, Any]:
    last = outages.last_needed(calls)
    overflow = f"it outgrew its context: {last.failure}" if last and outages.outgrew_context(calls) else None
    return {
        "infra_error": outages.outage(calls) or (None if overflow else own.infra_error),
        "agent_error": own.agent_error or overflow,
        "outage_s": max(own.outage_s, outages.lost_seconds(calls)),
        "left_waiting": bool(last and last.abandoned),
    }
