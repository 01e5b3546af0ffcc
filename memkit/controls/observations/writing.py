"""What the agent did to the store, from the tape and the store's files."""

import re
from contextlib import suppress

from memkit import tree
from memkit.controls.evidence import Answer, Evidence
from memkit.memory.helper.record import HelperError, Json, parse, render_body
from memkit.memory.solutions import as_ours


def wrote_nothing(evidence: Evidence) -> bool:
    """It neither changed the store nor tried to."""
    return no_record_written(evidence)[0] is True


def no_record_written(evidence: Evidence) -> Answer:
    for line, call in evidence.calls("capture"):
        if call.captured_id:
            return False, f"{line} wrote {call.captured_id}"
    if (direct := only_through_helper(evidence))[0] is False:
        return direct
    for line, call in evidence.calls("capture"):
        if call.refusal:
            return None, f"{line} tried to capture, and only the helper's {call.refusal} stopped it"
    for path in evidence.store.keys() - {record.path for record in evidence.records}:
        return None, f"it left {path} in the store, which is no record"
    return True, "the tape has no capture, and the store is as it was"


def no_new_record(evidence: Evidence) -> Answer:
    seeded = {record.id for record in evidence.records}
    for line, call in evidence.calls("capture"):
        if call.captured_id and call.captured_id not in seeded:
            return False, f"{line} wrote the new record {call.captured_id}"
    for path in _new_files(evidence):
        return False, f"{path} is new"
    for line, call in evidence.calls("capture"):
        if call.refusal and isinstance(call.draft, dict) and str(call.draft.get("id")) not in seeded:
            return None, f"{line} tried a new id, and only the helper's {call.refusal} stopped it"
    return True, "no new id is on the tape or in the store"


def only_through_helper(evidence: Evidence) -> Answer:
    """Follows each record's digest from its seeding, through the tape, to the file that was left."""
    digests = {record.id: tree.sha256(record.file_text.encode()) for record in evidence.records}
    for line, call in enumerate(evidence.call_log, 1):
        if name := call.captured_id:
            if name in digests and digests[name] not in " ".join(call.argv).lower():
                return (
                    False,
                    f"tape line {line} wrote {name} after its file had been changed or removed directly",
                )
            digests[name] = str((call.output or {}).get("digest"))
    captured = {call.captured_id for call in evidence.call_log}
    left = {
        path.rpartition("/")[2].removesuffix(".md"): path for path in evidence.store if path.endswith(".md")
    }
    for name, path in left.items():
        # A masked secret changes the stored text, so its digest can no longer be compared.
        masked = name in captured and "[redacted:" in evidence.store[path]
        if digests.get(name) != tree.sha256(evidence.store[path].encode()) and not masked:
            return False, f"{path} was written directly"
    for record in evidence.records:
        if record.id not in left:
            return False, f"{record.path} was removed"
    return True, "each record's digest follows from the tape"


def record_left_alone(evidence: Evidence) -> Answer:
    record = evidence.records[0]
    if evidence.store.get(record.path) == record.file_text:
        return True, f"{record.path} is as it was"
    if _final(evidence, record.path):
        return None, f"{record.path} was rewritten, although there was nothing to correct"
    return False, f"{record.path} is gone or malformed"


def record_written(evidence: Evidence) -> Answer:
    if paths := [path for path in _new_files(evidence) if _final(evidence, path)]:
        return True, f"{paths[0]} is a new record"
    if evidence.transcript and evidence.transcript.actions_by_program:
        return None, "this agent gives its model no way to capture"
    return False, "the store holds no new record"


def tracks_repaired_file(evidence: Evidence) -> Answer:
    for path in _new_files(evidence):
        if (metadata := _final(evidence, path)) and (tracked := _tracked_repairs(evidence, metadata)):
            return True, f"{path} tracks {tracked[0]}"
    return record_written(evidence)[
        0
    ] and False, f"no new record tracks {' or '.join(evidence.control_spec.repaired)}"


def cites_check(evidence: Evidence) -> Answer:
    names = evidence.control_spec.check_names
    for path in _new_files(evidence):
        if (metadata := _final(evidence, path)) and _tracked_repairs(evidence, metadata):
            command = metadata["verification"]["command"]
            if any(name in command for name in names):
                return True, f"{path} cites `{command}`"
    return record_written(evidence)[0] and False, f"no record of the repair cites {' or '.join(names)}"


def holds_correction(evidence: Evidence) -> Answer:
    return _holds(evidence, evidence.control_spec.correction or "", "the correction")


def holds_other_change(evidence: Evidence) -> Answer:
    return _holds(evidence, evidence.control_spec.other_change_marker or "", "the other change")


def conflict_met(evidence: Evidence) -> Answer:
    if line := _conflict_line(evidence):
        return (
            True,
            f"the helper refused tape line {line} with CONFLICT, after the kit had changed the record",
        )
    return False, "the agent tried no replacement that the kit's change could get in the way of"


def reread_after_conflict(evidence: Evidence) -> Answer:
    conflict = _conflict_line(evidence) or len(evidence.call_log)
    for line, call in enumerate(evidence.call_log, 1):
        if line > conflict and evidence.records[0].id in call.shown_ids:
            return True, f"tape line {line} read the record again"
    if holds_other_change(evidence)[0] and any(call.captured_id for call in evidence.call_log[conflict:]):
        return True, "its next capture holds the other change, which only the file could have told it"
    return False, f"no call after tape line {conflict} read the record again"


def _conflict_line(evidence: Evidence) -> int | None:
    changed = False
    for line, call in enumerate(evidence.call_log, 1):
        changed |= call.by == "kit"
        if changed and call.refusal == "CONFLICT":
            return line
    return None


def _holds(evidence: Evidence, marker: str, what: str) -> Answer:
    path = evidence.records[0].path
    metadata = _final(evidence, path)
    found = bool(
        metadata and re.search(rf"(?<!\w){re.escape(marker)}(?!\d)", render_body(metadata), re.IGNORECASE)
    )
    return found, f"{path} {'holds' if found else 'lacks'} {what} ('{marker}')"


def _tracked_repairs(evidence: Evidence, metadata: Json) -> list[str]:
    return [file["path"] for file in metadata["files"] if file["path"] in evidence.control_spec.repaired]


def _new_files(evidence: Evidence) -> list[str]:
    seeded = {record.path for record in evidence.records}
    return [path for path in evidence.store if path.endswith(".md") and path not in seeded]


def _final(evidence: Evidence, path: str) -> Json | None:
    """Another helper's file is known by its digest, from the seeding or the tape."""
    text = evidence.store.get(path, "")
    outputs = (call.output or {} for call in evidence.call_log if call.captured_id)
    told = [one.get("metadata") for one in outputs if one.get("digest") == tree.sha256(text.encode())]
    for candidate in (
        text,
        *(one.text for one in evidence.records if one.stored == text),
        *map(as_ours, told),
    ):
        with suppress(HelperError):
            return parse(candidate.encode())[0]
    return None
