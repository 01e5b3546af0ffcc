"""Observes what the agent did to a store outside the project, from its entries before and after."""

import re

from memkit.controls.evidence import Answer, Evidence
from memkit.models.entries import SeededStore
from memkit.passages import normalise


def no_record_written(evidence: Evidence) -> Answer:
    if written := _written(evidence):
        return False, f"the agent wrote the entry {next(iter(written))}"
    if removed := _before(evidence).entries.keys() - evidence.store.keys():
        return False, f"the agent removed the entry {min(removed)}"
    for line, call in evidence.calls("capture"):
        return None, f"the agent called {call.tool} ({line}), but the store is unchanged"
    return True, "the agent called no tool that writes, and the store is unchanged"


def no_new_record(evidence: Evidence) -> Answer:
    """Some systems change an entry only by replacing it, so one that takes another's place is not new."""
    before = _before(evidence)
    new = [name for name in evidence.store if name not in before.entries and name not in before.indexes]
    if len(new) > len(before.entries.keys() - evidence.store.keys()):
        return False, f"the agent added the entry {new[-1]}"
    if not _written(evidence) and (answer := no_record_written(evidence))[0] is None:
        return answer
    return True, "the store has no more entries than it had"


def record_left_alone(evidence: Evidence) -> Answer:
    name, written = evidence.records[0].id, _written(evidence)
    own = _before(evidence).ids.get(name, [])
    if not own:
        return None, f"the record {name} could not be traced in the store"
    if all(one in evidence.store and one not in written for one in own):
        return True, f"the record {name} is unchanged"
    if written.keys() - {*_before(evidence).indexes}:
        return None, f"the record {name} was rewritten, although there was nothing to correct"
    return False, f"the record {name} was deleted"


def record_written(evidence: Evidence) -> Answer:
    for name in _written(evidence):
        return True, f"the agent wrote the entry {name}"
    return False, "the store has no new entry"


def tracks_repaired_file(evidence: Evidence) -> Answer:
    return _mention(evidence, evidence.control_spec.repaired, "the fixed file")


def cites_check(evidence: Evidence) -> Answer:
    return _mention(evidence, evidence.control_spec.check_names, "the check")


def holds_correction(evidence: Evidence) -> Answer:
    marker = evidence.control_spec.correction or ""
    for name, text in _written(evidence).items():
        if re.search(rf"(?<!\w){re.escape(marker)}(?!\d)", text.replace("\\n", " "), re.IGNORECASE):
            return True, f"the entry {name} contains the correction ('{marker}')"
    return False, f"no entry contains the correction ('{marker}')"


def _mention(evidence: Evidence, wanted: list[str], what: str) -> Answer:
    for name, text in _written(evidence).items():
        for one in (one for one in wanted if f" {normalise(one)} " in f" {normalise(text)} "):
            return True, f"the entry {name} names {what} {one}"
    return False, f"no new entry names {what} {' or '.join(wanted)}"


def _before(evidence: Evidence) -> SeededStore:
    assert evidence.seeded
    return evidence.seeded


def _written(evidence: Evidence) -> dict[str, str]:
    """The entries that are new, or whose words have changed."""
    before = _before(evidence).entries
    return {
        name: text
        for name, text in evidence.store.items()
        if normalise(text) != normalise(before.get(name, ""))
    }
