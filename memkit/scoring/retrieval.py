"""Whether a record reached the agent, from the call log or the transcript."""

import json
from collections.abc import Sequence
from dataclasses import dataclass

from memkit.memory.call_log import HelperCall
from memkit.models.record import Record
from memkit.models.transcript import Transcript
from memkit.scoring.record_finder import RecordFinder
from memkit.transcripts.actions.action import Action, names_store


@dataclass(frozen=True)
class Retrieval:
    reached: bool | None  # None: the agent may have read it in a way that memkit cannot see
    call: int | None = None  # the tool call that brought it, or else the first after that, if known
    up_front: bool = False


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
    """`transcript` is None unless it shows the agent's actions.

    The model surely saw `given` at the start. It saw `offered` only if the agent loads instruction files.
    """

    def holds_record(text: str) -> bool:
        return finder.shows(text, record) is True

    if given and holds_record(given):
        return Retrieval(True, 0, up_front=True)
    logged = any(record.id in call.shown_ids for call in call_log)
    if transcript is None:
        # The call log can prove a retrieval but not rule one out: the agent may have read the file directly.
        return Retrieval(True if logged else None)

    moments = [message.after_calls for message in transcript.messages if holds_record(message.text)]
    reads = {action.call for action in actions if action.shows(record.path)}
    for index, call in enumerate(transcript.tool_calls):
        if holds_record(call.result) if call.result is not None else index in reads:
            moments.append(index)
    if moments:
        return Retrieval(True, min(moments))
    if logged:
        return Retrieval(True, _helper_call(record, call_log, actions))
    texts = *(one.text for one in transcript.messages), *(one.result or "" for one in transcript.tool_calls)
    if holds_record(offered) or any(finder.shows(text, record) is None for text in texts):
        return Retrieval(None)
    unseen = (call for call in transcript.tool_calls if call.result is None)
    return Retrieval(
        None if any(names_store(json.dumps(call.arguments), store_folders) for call in unseen) else False
    )


def _helper_call(record: Record, call_log: Sequence[HelperCall], actions: Sequence[Action]) -> int | None:
    """Locates the logged call in a transcript that lacks its result, if both have as many helper calls."""
    logged = [call for call in call_log if call.command in ("recall", "inspect")]
    seen = [action.call for action in actions if action.kind == "memory"]
    if len(logged) != len(seen):
        return None
    return next(at for at, call in zip(seen, logged, strict=True) if record.id in call.shown_ids)
