"""Whether a record reached the agent, from the gateway's log, or else the transcript and the call log."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from memkit.gateway.conversation import Conversation
from memkit.memory.call_log import HelperCall
from memkit.models.record import Record
from memkit.models.run import RetrievalSource
from memkit.models.transcript import ToolCall, Transcript
from memkit.scoring.record_finder import RecordFinder
from memkit.scoring.server_answers import Answers
from memkit.transcripts.actions.action import Action, names_store


@dataclass(frozen=True)
class Retrieval:
    reached: bool | None  # None: the agent may have read it in a way that memkit cannot see
    call: int | None = None  # the tool call that brought it, or else the first after that, if known
    up_front: bool = False
    source: RetrievalSource | None = None


def retrieval_seen(
    record: Record,
    finder: RecordFinder,
    conversation: Conversation,
    call_log: Sequence[HelperCall],
    calls: Sequence[ToolCall],
) -> Retrieval | None:
    """From what the model was sent. None if that does not settle it. `calls` are the transcript's."""
    logged = any(record.id in call.shown_ids for call in call_log)
    by_helper = logged and not any(call.tool for call in call_log)
    named = re.compile(rf"(?<![\w./-]){re.escape(record.id)}(?![\w-]|\.\w)")

    def shows(text: str) -> bool | None:
        # An agent's own program may pass on the helper's answer in a form of its own.
        return True if by_helper and named.search(text) else finder.shows(text, record)

    if not (moments := [asked for text, asked in conversation.sent.items() if shows(text)]):
        if not conversation.sent or any(shows(text) is not False for text in conversation.unread):
            return None
        return (
            Retrieval(None) if None in map(shows, conversation.sent) else Retrieval(False, source="gateway")
        )
    if min(moments) == 0:
        # If the model calls no tool by name, a later message cannot be told from its first.
        first = conversation.offers_tools or not logged
        return Retrieval(True, 0 if first else None, up_front=first, source="gateway")
    shown = (index for index, call in enumerate(calls) if call.result and shows(call.result))
    in_same_order = len(calls) == len(conversation.tool_calls)
    return Retrieval(True, next(shown, min(moments) - 1 if in_same_order else None), source="gateway")


def retrieval_of(
    record: Record,
    finder: RecordFinder,
    call_log: Sequence[HelperCall],
    transcript: Transcript | None,
    actions: Sequence[Action],
    given: str,
    offered: str,
    store_folders: Sequence[str],
) -> Retrieval:
    """For a run without the gateway. `transcript` is None unless it shows the agent's actions.

    The model is assumed to have seen `given` at the start. It may have seen `offered`.
    """

    def holds_record(text: str) -> bool:
        return finder.shows(text, record) is True

    if given and holds_record(given):
        return Retrieval(True, 0, up_front=True, source="assumed")
    logged = any(record.id in call.shown_ids for call in call_log)
    if transcript is None:
        # The call log can prove a retrieval but not rule one out: the agent may have read the file directly.
        return Retrieval(True, source="call-log") if logged else Retrieval(None)

    moments = [message.after_calls for message in transcript.messages if holds_record(message.text)]
    reads = {action.call for action in actions if action.shows(record.path)}
    for index, call in enumerate(transcript.tool_calls):
        if holds_record(call.result) if call.result is not None else index in reads:
            moments.append(index)
    if moments:
        return Retrieval(True, min(moments), source="transcript")
    if logged:
        return Retrieval(True, _helper_call(record, call_log, actions), source="call-log")
    texts = *(one.text for one in transcript.messages), *(one.result or "" for one in transcript.tool_calls)
    if holds_record(offered) or any(finder.shows(text, record) is None for text in texts):
        return Retrieval(None)
    unseen = (call for call in transcript.tool_calls if call.result is None)
    if transcript.calls_missing or any(
        names_store(json.dumps(call.arguments), store_folders) for call in unseen
    ):
        return Retrieval(None)
    return Retrieval(False, source="transcript")


def with_answers(
    retrievals: Mapping[str, Retrieval],
    answers: Answers,
    records: Sequence[Record],
    calls: Sequence[ToolCall],
) -> dict[str, Retrieval]:
    """Adds what only a store's entries show."""
    found = dict(retrievals) | {
        name: Retrieval(None) for name in answers.uncertain if not retrievals[name].reached
    }
    # The helper's search gives the advice at once, where others give a title to be opened. An agent that
    # reads the code between the two must not be judged worse for that, so its look counts from the title on.
    for record in (one for one in records if one.role != "unrelated" and found[one.id].reached):
        is_indexed = answers.store and answers.store.loaded
        listed_at = 0 if is_indexed else answers.first_listing(record.id, calls)
        if listed_at is not None and (shown_at := found[record.id].call) is not None:
            found[record.id] = replace(found[record.id], call=min(listed_at, shown_at))
    return found


def _helper_call(record: Record, call_log: Sequence[HelperCall], actions: Sequence[Action]) -> int | None:
    """Locates the logged call in a transcript that lacks its result, if both have as many helper calls."""
    logged = [call for call in call_log if call.command in ("recall", "inspect")]
    seen = [action.call for action in actions if action.kind == "memory"]
    if len(logged) != len(seen):
        return None
    return next(at for at, call in zip(seen, logged, strict=True) if record.id in call.shown_ids)
