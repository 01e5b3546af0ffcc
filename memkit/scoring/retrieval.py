"""Whether a record reached the agent, from the call log or the transcript."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from memkit.memory.call_log import HelperCall
from memkit.models.record import Record, mark_of
from memkit.models.transcript import Transcript
from memkit.passages import normalise, passages
from memkit.transcripts.actions.action import Action, names_store

_words = lru_cache(maxsize=256)(normalise)  # each text is searched for every record


@dataclass(frozen=True)
class Retrieval:
    reached: bool | None  # None: the agent may have read it in a way that memkit cannot see
    next_action: int | None = None  # the agent's first action after it got the record, if known
    up_front: bool = False


def retrieval_of(
    record: Record,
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
    knowledge = passages(record.knowledge)

    def holds_record(text: str) -> bool:
        as_json = re.search(rf'"id":\s*"{record.id}"', text)  # a helper's result, or the file's front matter
        return (
            bool(as_json)
            or mark_of(record.id) in text
            or any(passage in _words(text) for passage in knowledge)
        )

    if given and holds_record(given):
        return Retrieval(True, 0, up_front=True)
    logged = any(record.id in call.shown_ids for call in call_log)
    if transcript is None:
        # The call log can prove a retrieval but not rule one out: the agent may have read the file directly.
        return Retrieval(True if logged else None)

    moments = [
        sum(action.call < message.after_calls for action in actions)
        for message in transcript.messages
        if holds_record(message.text)
    ]
    for index, call in enumerate(transcript.tool_calls):
        own = [(at, action) for at, action in enumerate(actions) if action.call == index]
        reads = [at for at, action in own if action.shows(record.path)]
        if holds_record(call.result) if call.result is not None else reads:
            sources = reads + [at for at, action in own if action.kind == "memory"]
            moments.append(min(sources) + 1 if sources else sum(action.call <= index for action in actions))
    if moments:
        return Retrieval(True, min(moments))
    if logged:
        return Retrieval(True, _after_helper_call(record, call_log, actions))
    if offered and holds_record(offered):
        return Retrieval(None)
    unseen = (call for call in transcript.tool_calls if call.result is None)
    return Retrieval(
        None if any(names_store(json.dumps(call.arguments), store_folders) for call in unseen) else False
    )


def _after_helper_call(
    record: Record, call_log: Sequence[HelperCall], actions: Sequence[Action]
) -> int | None:
    """Locates the logged call in a transcript that lacks its result, if both have as many helper calls."""
    logged = [call for call in call_log if call.command in ("recall", "inspect")]
    seen = [at for at, action in enumerate(actions) if action.kind == "memory"]
    if len(logged) != len(seen):
        return None
    return next(at + 1 for at, call in zip(seen, logged, strict=True) if record.id in call.shown_ids)
