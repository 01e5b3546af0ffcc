"""Finds that an agent did not have its memory as the condition says, through no fault of its model."""

from memkit.gateway.apis.base import all_text
from memkit.gateway.conversation import offers_tools
from memkit.passages import normalise, passages
from memkit.scoring.memory_cost import memory_calls
from memkit.storage.run_folder import RunFolder
from memkit.transcripts.events import Node

NEVER_CONNECTED = (
    "the agent never connected to the memory server, so it did not have the tools of its condition"
)
NOT_LOADED = "the agent did not load the index of its own memory; this version may keep it in another place"


def memory_fault(folder: RunFolder) -> str | None:
    if not (store := folder.seeded_store()):
        return None
    if (use := folder.server_use()) and use.never_connected:
        return NEVER_CONNECTED
    return _outage(folder) if use else NOT_LOADED if _was_not_sent(folder, store.loaded) else None


def _outage(folder: RunFolder) -> str | None:
    """A client retries a failed call with the same request, so one that never succeeded was given up."""
    calls = memory_calls(folder)[1]
    for place, call in enumerate(calls):
        retries = (one for one in calls[place:] if one.request.body == call.request.body)
        if call.failure and not any(one.answered for one in retries):
            return f"the memory system's own model failed: {call.request.url} {call.failure}"
    return None


def _was_not_sent(folder: RunFolder, index: str) -> bool:
    """Only the gateway can show that."""
    lines, requests = passages([index]), list(filter(offers_tools, folder.gateway_log().exchanges))
    sent = (normalise(all_text(Node(one.request.body))) for one in requests)
    return bool(lines and requests) and not any(line in words for words in sent for line in lines)
