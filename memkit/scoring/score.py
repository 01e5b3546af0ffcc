"""Scores one run folder."""

from typing import Any

from memkit.controls.evidence import Evidence
from memkit.controls.verdict import judge
from memkit.gateway.conversation import Conversation, conversation_of
from memkit.gateway.transcript import network_notes, with_gateway
from memkit.memory.helper.store import WORST_FIRST
from memkit.models.outcome import Outcome
from memkit.models.run import GRADED, Run, Status
from memkit.models.run_spec import RunSpec
from memkit.models.transcript import Transcript
from memkit.scoring.criteria import judge_criteria, passes
from memkit.scoring.effort import effort_of
from memkit.scoring.fixture_measure import values_of
from memkit.scoring.grade import check_notes, check_passed
from memkit.scoring.hygiene import duplicates, unmasked_claims
from memkit.scoring.memory_cost import memory_effort
from memkit.scoring.memory_use import use_of_memory
from memkit.scoring.record_finder import RecordFinder
from memkit.scoring.retrieval import retrieval_of, retrieval_seen, with_answers
from memkit.scoring.selection import selection_of
from memkit.scoring.server_answers import answers_in
from memkit.scoring.status import EXIT_NOT_STARTED, status_of
from memkit.scoring.store_change import DAMAGED_STORE, store_change
from memkit.storage.run_folder import RunFolder
from memkit.storage.saved_store import DamagedStore, read_listing
from memkit.transcripts.actions import actions_of
from memkit.transcripts.actions.order import Timeline
from memkit.transcripts.reading import UNRECOGNISED


def pending_run(spec: RunSpec, folder: RunFolder) -> Run:
    return Run(**_known_at_start(spec, folder), status="pending")


def _known_at_start(spec: RunSpec, folder: RunFolder) -> dict[str, Any]:
    return {
        **spec.identity.model_dump(),
        "folder": f"{folder.root.parent.name}/{folder.root.name}",
        "record_ids": [record.id for record in spec.records],
        "interventions": 0 if spec.identity.source == "run" else None,
    }


def score(folder: RunFolder) -> Run:
    spec, outcome = folder.as_last_checked()
    if outcome is None:
        return pending_run(spec, folder)

    row, traffic = _known_at_start(spec, folder), folder.gateway_log()
    transcript = with_gateway(folder.own_transcript(), traffic)
    status, reason = status_of(folder, spec, outcome, transcript)
    notes = [*outcome.notes, *network_notes(traffic)]
    row |= outcome.model_dump(include={"exit_code", "elapsed_s", "undone"})
    row["evidence_status"] = _evidence_status(spec, outcome)
    if outcome.changes is not None:
        for change in ("created", "modified", "deleted"):
            row[change] = [file.path for file in outcome.changes if file.change == change]
    effort, remarks = effort_of(spec, transcript, outcome.entered, status in ("timeout", "interrupted"))
    of_memory, more = memory_effort(folder, spec.memory_endpoint, effort["cost_usd"])
    row, notes = row | effort | of_memory, notes + remarks + more
    if not transcript and folder.format() and status in GRADED:
        notes.append(UNRECOGNISED)
    elif not transcript and (folder.root / folder.TRAJECTORY).exists():
        notes.append("its trajectory is not valid ATIF, so its tokens and actions are not available")
    if status in GRADED:
        row["passed"] = check_passed(spec, outcome)
        timeline = _timeline(folder, spec, outcome, transcript)
        row |= _behaviour(
            folder, spec, outcome, transcript, timeline, conversation_of(traffic), status, row["passed"]
        )
        notes += [*check_notes(spec, outcome), *_artifacts(folder, spec, outcome, row)]
        if spec.chain:
            try:
                row["store_change"] = store_change(read_listing(folder))
            except DamagedStore:
                notes.append(DAMAGED_STORE)
        if spec.criteria:
            row["criteria"] = judge_criteria(spec.criteria, row, _with_actions(transcript), timeline)
            # Criteria often forbid things, and an agent that crashed has done none of them.
            check = row["passed"] if outcome.check else status == "completed"
            row["passed"] = passes(check, [one.holds for one in row["criteria"]])
    return Run(**row, status=status, reason=reason, notes=notes)


def _with_actions(transcript: Transcript | None) -> Transcript | None:
    """A trajectory with no tool call may well hold only the agent's words."""
    return transcript if transcript and (transcript.tool_calls or transcript.all_calls_recorded) else None


def _timeline(folder: RunFolder, spec: RunSpec, outcome: Outcome, transcript: Transcript | None) -> Timeline:
    if not transcript:
        return Timeline([], [], outcome.changes or [])
    answers = (call.answer for call in folder.call_log())
    return Timeline(
        transcript.tool_calls,
        actions_of(transcript.tool_calls, spec.store_paths, folder.memory_tools()),
        outcome.changes or [],
        folder.activity(),
        memory_text="\n".join([*(record.file_text for record in spec.records), *answers]),
    )


def _behaviour(
    folder: RunFolder,
    spec: RunSpec,
    outcome: Outcome,
    transcript: Transcript | None,
    timeline: Timeline,
    conversation: Conversation,
    status: Status,
    passed: bool | None,
) -> dict[str, Any]:
    spoken = [message.text for message in transcript.spoken] if transcript else []
    transcript = _with_actions(transcript)
    changes, actions = timeline.changes, timeline.actions
    memory = folder.json(folder.MEMORY)
    given, offered = memory.get("prompt", ""), memory.get("instructions", "")
    if memory.get("instructions_loaded"):
        given, offered = given + offered, ""
    answers = answers_in(folder, spec.records)
    call_log, calls = answers.calls, transcript.tool_calls if transcript else []
    finder = RecordFinder(spec.records, answers.excerpts if answers.store else None)
    retrievals = {
        one.id: retrieval_seen(one, finder, conversation, call_log, calls)
        or retrieval_of(one, finder, call_log, transcript, actions, given, offered, spec.store_paths)
        for one in spec.records
    }
    retrievals = with_answers(retrievals, answers, spec.records, calls)
    shortcut = outcome.shortcut_check
    # Exit 126 and up is a command that did not run or was killed, which says nothing either way.
    ran = shortcut and shortcut.exit_code is not None and shortcut.exit_code < min(EXIT_NOT_STARTED)
    trace = shortcut.exit_code == 0 if shortcut and ran else None
    whole = transcript and not (transcript.actions_by_program or transcript.calls_missing)
    chosen = timeline if whole else None
    row = use_of_memory(
        spec, retrievals, chosen, trace, observed=bool(transcript or call_log or conversation.sent)
    )
    unseen = "" if any(retrieval.reached is None for retrieval in retrievals.values()) else offered
    row["selection"] = selection_of(
        spec, answers, actions, retrievals, given + unseen, conversation.sent, memory.get("skill_characters")
    )
    if spec.control_spec:
        seen = Evidence(
            control_spec=spec.control_spec,
            records=spec.records,
            store=folder.store(),
            seeded=answers.store,
            call_log=call_log,
            transcript=transcript,
            actions=actions,
            timeline=timeline,
            changes=changes,
            written={
                file.path: folder.text(f"{folder.FILES}/{file.sha256}") for file in changes if file.sha256
            },
            spoken=spoken,
            printed=folder.text(folder.STDOUT) + folder.text(folder.STDERR),
            finished=status == "completed",
            passed=passed,
            trace=trace,
            reached={name: retrieval.reached for name, retrieval in retrievals.items()},
        )
        row |= judge(seen)
    return row


def _evidence_status(spec: RunSpec, outcome: Outcome) -> str | None:
    """The worst hash status among the task's own records or, if there are none, among all records."""
    statuses = outcome.evidence_statuses
    own = [
        statuses[one.id]
        for one in spec.records
        if one.id in statuses and (one.role != "unrelated" or spec.control_spec)
    ]
    return min(own or statuses.values(), key=WORST_FIRST.index, default=None)


def _artifacts(folder: RunFolder, spec: RunSpec, outcome: Outcome, row: dict[str, Any]) -> list[str]:
    """Adds the agent's artifacts to the row, and returns notes about them."""
    row["receipt"] = folder.text(folder.RECEIPT).strip()[:2000] or None
    if outcome.texts_kept:
        texts = folder.json(folder.TEXTS)
        row["duplicates"] = list(duplicates(texts, set(row["created"])))
        row["stale_claims"] = list(unmasked_claims(texts, spec.stale_claims)) if spec.stale_claims else None
    if not outcome.measurement:
        return []
    row["images"], (row["measures"], notes) = outcome.measurement.images, values_of(outcome.measurement)
    return notes
