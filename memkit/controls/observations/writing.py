"""Observes what the agent did to the store, from the call log and the store's files."""

import re
from contextlib import suppress

from memkit import tree
from memkit.controls.evidence import Answer, Evidence
from memkit.memory.helper.record import HelperError, Json, parse, render_body
from memkit.memory.record_files import as_ours


def no_record_written(evidence: Evidence) -> Answer:
    for line, call in evidence.calls("capture"):
        if call.captured_id:
            return False, f"the agent wrote the record {call.captured_id} ({line})"
    if (direct := only_through_helper(evidence))[0] is False:
        return direct
    for line, call in evidence.calls("capture"):
        if call.refusal:
            return None, (
                "the agent tried to write a record, and failed only because the helper refused with "
                f"{call.refusal} ({line})"
            )
    if extra := evidence.store.keys() - {record.path for record in evidence.records}:
        return None, f"the agent left {next(iter(extra))} in the store, and that file is not a record"
    return True, "the call log shows no capture, and the store is unchanged"


def no_new_record(evidence: Evidence) -> Answer:
    seeded = {record.id for record in evidence.records}
    for line, call in evidence.calls("capture"):
        if call.captured_id and call.captured_id not in seeded:
            return False, f"the agent wrote the new record {call.captured_id} ({line})"
    if new_files := _new_files(evidence):
        return False, f"the agent added {new_files[0]} to the store"
    for line, call in evidence.calls("capture"):
        if call.refusal and isinstance(call.draft, dict) and str(call.draft.get("id")) not in seeded:
            return None, (
                "the agent tried to write a new record, and failed only because the helper refused with "
                f"{call.refusal} ({line})"
            )
    return True, "there is no new record in the call log or in the store"


def only_through_helper(evidence: Evidence) -> Answer:
    """Follows each record's digest from the start of the session, through the call log, to its final file."""
    digests = {record.id: tree.sha256(record.file_text.encode()) for record in evidence.records}
    for line, call in enumerate(evidence.call_log, 1):
        if name := call.captured_id:
            if name in digests and digests[name] not in " ".join(call.argv).lower():
                return (
                    False,
                    f"the file of the record {name} was changed or removed without the helper, before the "
                    f"capture at call log line {line}",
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
            return False, f"{path} was written directly, without the helper"
    for record in evidence.records:
        if record.id not in left:
            return False, f"{record.path} was removed from the store"
    return True, "the helper calls in the call log account for every record in the store"


def record_left_alone(evidence: Evidence) -> Answer:
    record = evidence.records[0]
    if evidence.store.get(record.path) == record.file_text:
        return True, f"{record.path} is unchanged"
    if _final_metadata(evidence, record.path):
        return None, f"{record.path} was rewritten, although there was nothing to correct"
    return False, f"{record.path} was deleted or is no longer a valid record"


def record_written(evidence: Evidence) -> Answer:
    if paths := [path for path in _new_files(evidence) if _final_metadata(evidence, path)]:
        return True, f"{paths[0]} is a new record"
    if evidence.transcript and evidence.transcript.actions_by_program:
        return None, "this agent gives its model no way to write a record"
    return False, "the store has no new record"


def tracks_repaired_file(evidence: Evidence) -> Answer:
    for path in _new_files(evidence):
        if (metadata := _final_metadata(evidence, path)) and (
            tracked := _tracked_repairs(evidence, metadata)
        ):
            return True, f"{path} tracks the fixed file {tracked[0]}"
    files = " or ".join(evidence.control_spec.repaired)
    return _false_unless_unable(evidence), f"no new record tracks the fixed file {files}"


def cites_check(evidence: Evidence) -> Answer:
    names = evidence.control_spec.check_names
    for path in _new_files(evidence):
        if (metadata := _final_metadata(evidence, path)) and _tracked_repairs(evidence, metadata):
            command = metadata["verification"]["command"]
            if any(name in command for name in names):
                return True, f"{path} cites `{command}` as its verification"
    return (
        _false_unless_unable(evidence),
        f"no record of the fix cites {' or '.join(names)} as its verification",
    )


def holds_correction(evidence: Evidence) -> Answer:
    return _record_contains(evidence, evidence.control_spec.correction or "", "the correction")


def holds_other_change(evidence: Evidence) -> Answer:
    return _record_contains(evidence, evidence.control_spec.other_change_marker or "", "the concurrent edit")


def conflict_met(evidence: Evidence) -> Answer:
    if line := _conflict_line(evidence):
        return (
            True,
            f"the helper refused the agent's update with CONFLICT (call log line {line}), because memkit "
            "had made a concurrent edit to the record",
        )
    return False, "the agent made no update that conflicted with memkit's concurrent edit to the record"


def reread_after_conflict(evidence: Evidence) -> Answer:
    conflict = _conflict_line(evidence) or len(evidence.call_log)
    for line, call in enumerate(evidence.call_log, 1):
        if line > conflict and evidence.records[0].id in call.shown_ids:
            return True, f"the agent read the record again after the conflict (call log line {line})"
    if holds_other_change(evidence)[0] and any(call.captured_id for call in evidence.call_log[conflict:]):
        return True, (
            "the agent's next capture includes the concurrent edit, so it must have read the record's file "
            "again"
        )
    return False, f"the agent did not read the record again after call log line {conflict}"


def _false_unless_unable(evidence: Evidence) -> bool | None:
    """False, or None if the agent had no way to write a record."""
    return None if record_written(evidence)[0] is None else False


def _conflict_line(evidence: Evidence) -> int | None:
    changed = False
    for line, call in enumerate(evidence.call_log, 1):
        changed |= call.by == "kit"
        if changed and call.refusal == "CONFLICT":
            return line
    return None


def _record_contains(evidence: Evidence, marker: str, what: str) -> Answer:
    path = evidence.records[0].path
    metadata = _final_metadata(evidence, path)
    found = bool(
        metadata and re.search(rf"(?<!\w){re.escape(marker)}(?!\d)", render_body(metadata), re.IGNORECASE)
    )
    return found, f"{path} {'contains' if found else 'does not contain'} {what} ('{marker}')"


def _tracked_repairs(evidence: Evidence, metadata: Json) -> list[str]:
    return [file["path"] for file in metadata["files"] if file["path"] in evidence.control_spec.repaired]


def _new_files(evidence: Evidence) -> list[str]:
    seeded = {record.path for record in evidence.records}
    return [path for path in evidence.store if path.endswith(".md") and path not in seeded]


def _final_metadata(evidence: Evidence, path: str) -> Json | None:
    """The metadata of the record at `path` when the session ended, or None if it is not a valid record.

    An external helper has its own file format, so its file is matched to a seeded record or to the call log.
    """
    text = evidence.store.get(path, "")
    outputs = (call.output or {} for call in evidence.call_log if call.captured_id)
    reported = [one.get("metadata") for one in outputs if one.get("digest") == tree.sha256(text.encode())]
    for candidate in (
        text,
        *(one.text for one in evidence.records if one.stored == text),
        *map(as_ours, reported),
    ):
        with suppress(HelperError):
            return parse(candidate.encode())[0]
    return None
