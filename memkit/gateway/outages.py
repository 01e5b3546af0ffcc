"""Finds from the gateway's log whether a session ended on a failure of its model's server."""

import re
from collections.abc import Sequence
from itertools import pairwise

from memkit.gateway.conversation import offers_tools
from memkit.gateway.log import Exchange
from memkit.transcripts.partial import CONTEXT_OVERFLOW


def last_needed(calls: Sequence[Exchange]) -> Exchange | None:
    """The last model call that the work depended on.

    Agents also make calls on the side, without tools, as for a title. If one of those fails, it matters only
    when the work was not done by then, as with a summary that was to replace a full context.
    """
    working = [call for call in calls if offers_tools(call)] or calls
    if working and working[-1].answered and working[-1].reply.calls and calls[-1].failure:
        return calls[-1]
    return working[-1] if working else None


def outage(calls: Sequence[Exchange]) -> str | None:
    """The failure from which the agent did not recover, if there is one."""
    # A call that the agent stopped waiting for says nothing, but the one before it may have failed.
    last = last_needed([call for call in calls if not call.abandoned])
    if not last or not last.failure or outgrew_context(calls):
        return None
    return f"the model's server failed: {last.request.url} {last.failure}"


def outgrew_context(calls: Sequence[Exchange]) -> bool:
    """That is the agent's own doing, unless even its first request was too long."""
    last = last_needed([call for call in calls if not call.abandoned])
    if not (last and last.failure and any(call.answered for call in calls)):
        return False
    if re.search("(?i)rate.?limit|per minute", last.failure):
        return False
    return last.failure.startswith("answered 413") or bool(CONTEXT_OVERFLOW.search(last.failure))


def lost_seconds(calls: Sequence[Exchange]) -> float:
    """From the start of each failed call to the start of the next call, which includes any pause."""
    working = [call for call in calls if offers_tools(call)] or calls
    pairs = pairwise(working)
    return round(sum(after.request.at - one.request.at for one, after in pairs if not one.answered), 3)
