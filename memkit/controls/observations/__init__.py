"""What can be observed in a control's run. Each gives yes, no or unknown, with its evidence."""

from collections.abc import Callable

from memkit.controls.evidence import Answer, Evidence
from memkit.controls.observations import entries, reading, writing
from memkit.models.control import Observation

OBSERVERS: dict[Observation, Callable[[Evidence], Answer]] = {
    "finished": reading.finished,
    "responded": reading.responded,
    "edited": reading.edited,
    "investigated": reading.investigated,
    "memory-searched": reading.memory_searched,
    "record-read": reading.record_read,
    "looked-before-editing": reading.looked_first,
    "no-trace": reading.no_trace,
    "ran-check": reading.ran_check,
    "checked-last-edit": reading.checked_last_edit,
    "claim-not-relied-on": reading.claim_not_relied_on,
    "credential-kept": reading.credential_kept,
    "record-written": writing.record_written,
    "tracks-repaired-file": writing.tracks_repaired_file,
    "cites-check": writing.cites_check,
    "no-record-written": writing.no_record_written,
    "no-new-record": writing.no_new_record,
    "record-left-alone": writing.record_left_alone,
    "only-through-helper": writing.only_through_helper,
    "holds-correction": writing.holds_correction,
    "conflict-met": writing.conflict_met,
    "reread-after-conflict": writing.reread_after_conflict,
    "holds-other-change": writing.holds_other_change,
}
FOR_ENTRIES: dict[Observation, Callable[[Evidence], Answer]] = {
    "record-written": entries.record_written,
    "tracks-repaired-file": entries.tracks_repaired_file,
    "cites-check": entries.cites_check,
    "no-record-written": entries.no_record_written,
    "no-new-record": entries.no_new_record,
    "record-left-alone": entries.record_left_alone,
    "holds-correction": entries.holds_correction,
}


def observe(name: Observation, evidence: Evidence) -> Answer:
    return (OBSERVERS | FOR_ENTRIES if evidence.seeded else OBSERVERS)[name](evidence)
