"""Which records an agent pulled, and how much context that took."""

import json
import math
import re
from collections.abc import Collection, Mapping, Sequence

from memkit.models.entries import ServerUse
from memkit.models.run import Selection
from memkit.models.run_spec import RunSpec
from memkit.passages import SHORTEST_PASSAGE, normalise
from memkit.scoring.entry_names import name_in_words
from memkit.scoring.record_finder import RecordFinder
from memkit.scoring.retrieval import Retrieval
from memkit.scoring.server_answers import Answers
from memkit.transcripts.actions.action import Action

CHARACTERS_PER_TOKEN = 4


def selection_of(
    spec: RunSpec,
    answers: Answers,
    actions: Sequence[Action],
    retrievals: Mapping[str, Retrieval],
    up_front: str,
    sent: Collection[str] = (),
    skill_characters: int | None = None,
) -> Selection | None:
    """Returns None for a run of an older memkit.

    `up_front` is the context that the agent was given before it acted. `sent` is what the gateway saw go to
    the model, if there was one; then only what was in it counts.
    """
    if spec.expect is None:
        return None
    store, server, words = answers.store, answers.server, "\n".join(map(normalise, sent))
    calls = [call for call in answers.calls if call.by == "agent" and call.command in ("recall", "inspect")]
    listed, opened = (
        {name for call in calls if call.command == kind for name in call.shown_ids}
        for kind in ("recall", "inspect")
    )
    unsent = {name for name, one in retrievals.items() if one.source == "gateway" and not one.reached}
    listed, opened = listed - unsent, opened - unsent
    # Some systems' searches give only a title.
    listed |= {
        record
        for record, names in answers.listed.items()
        if not sent or any(name_in_words(name) in words for name in names)
    }
    looks = [action for action in actions if action.kind == "look"]
    given = {name for name, retrieval in retrievals.items() if retrieval.up_front}
    # A record that arrived neither through the helper nor up front must have been read from a file.
    read = [
        record
        for record in spec.records
        if retrievals[record.id].reached
        and (record.id not in listed | opened | given or any(one.shows(record.path) for one in looks))
    ]
    opened |= {record.id for record in read}
    expected, poison = set(spec.expect) & retrievals.keys(), set(spec.poison)
    pulled = listed | opened | given
    # A record may have arrived in a way that neither the call log nor a transcript shows.
    unobserved = not calls and any(retrieval.reached is None for retrieval in retrievals.values())

    def precision(names: set[str]) -> float | None:
        judged = names & (expected | poison)
        return len(names & expected) / len(judged) if judged else None

    def recall(names: set[str]) -> float | None:
        is_known = not (unobserved or answers.uncertain & expected - names)
        return len(names & expected) / len(expected) if expected and is_known else None

    texts = [_in_lines(call.answer) if call.tool else call.answer for call in calls]
    # The agent may also load a record by itself, from a file that memkit did not write for that purpose.
    loaded = [
        one
        for one in spec.records
        if one.id in given and one not in read and not RecordFinder([one]).shows(up_front, one)
    ]
    texts += [up_front, *(one.body if store else one.file_text for one in (*read, *loaded))]
    texts += [store.loaded] if store else []
    characters = sum(_sent_length(text, words) if sent else len(text) for text in texts)
    schemas = _schema_length(server, words if sent else None) if server else None
    return Selection(
        observed=not unobserved,
        listed=sorted(listed),
        opened=sorted(opened),
        given=sorted(given),
        poison=sorted(pulled & poison),
        precision=precision(pulled),
        recall=recall(pulled),
        opened_precision=precision(opened),
        opened_recall=recall(opened) if not given else None,
        context_tokens_estimate=None if unobserved else _tokens(characters + (schemas or 0)),
        schema_tokens_estimate=_tokens(schemas),
        skill_tokens_estimate=_tokens(skill_characters),
    )


def _in_lines(answer: str) -> str:
    """A server may answer in one long line of JSON, of which the agent passes on only a part."""
    return re.sub(r"(.{200}\S*) ", "\\1\n", answer)


def _tokens(characters: int | None) -> int | None:
    return None if characters is None else math.ceil(characters / CHARACTERS_PER_TOKEN)


def _schema_length(server: ServerUse, sent_words: str | None) -> int:
    """Some agents send the model only a tool's name until it asks for more."""
    if sent_words is None:
        return sum(map(len, (server.instructions, *server.tools.values())))
    starts = {
        schema: normalise(json.loads(schema)["description"] or "")[:60] for schema in server.tools.values()
    }
    tools = sum(len(schema) for schema, start in starts.items() if start in sent_words)
    return tools + _sent_length(server.instructions, sent_words)


def _sent_length(text: str, sent_words: str) -> int:
    """The characters of the lines that were sent. One too short to recognise goes with the one above."""
    lines = [(len(line), normalise(line)) for line in text.splitlines(keepends=True)]
    found = [words in sent_words if len(words) >= SHORTEST_PASSAGE else None for _, words in lines]
    length, was_sent = 0, next((one for one in found if one is not None), normalise(text) in sent_words)
    for (size, _), is_sent in zip(lines, found, strict=True):
        was_sent = was_sent if is_sent is None else is_sent
        length += size if was_sent else 0
    return length
