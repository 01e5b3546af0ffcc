"""Scores one run folder."""

import re
from typing import Any

from memkit.agents.programs.trajectory import EXIT_INFRASTRUCTURE
from memkit.agents.transcript import Transcript
from memkit.measures.actions import actions_of
from memkit.measures.observations.seen import Seen
from memkit.measures.retrieval import retrieval_of
from memkit.measures.row import GRADED, Run, Status
from memkit.measures.use import use_of_memory
from memkit.measures.verdict import judge
from memkit.memory.helper.store import WORST_FIRST
from memkit.session.folder import Outcome, RunFolder, Setup

EXIT_NOT_STARTED = (126, 127)
START_S = 15  # an agent that fails later than this had started
LOADER_ERROR = re.compile(
    r".*(No module named|Cannot find (module|package)|can't open file|cannot open .*: No such file"
    r"|error while loading shared libraries|cannot load such file).*"
)


def score(folder: RunFolder) -> Run:
    setup, outcome, transcript = folder.setup(), folder.outcome(), folder.transcript()
    row: dict[str, Any] = {
        **setup.identity.model_dump(),
        "folder": f"{folder.root.parent.name}/{folder.root.name}",
        "record_ids": [record.id for record in setup.records],
        "interventions": 0,
    }
    if outcome is None:
        return Run(**row, status="pending")

    status, reason = _status(folder, setup, outcome, transcript)
    notes = list(outcome.notes)
    row |= outcome.model_dump(include={"exit_code", "elapsed_s", "undone"})
    row["evidence_status"] = min(outcome.evidence_statuses.values(), key=WORST_FIRST.index, default=None)
    if outcome.changes is not None:
        for change in ("created", "modified", "deleted"):
            row[change] = [file.path for file in outcome.changes if file.change == change]
    if transcript:
        row |= transcript.usage.model_dump() | transcript.model_dump(
            include={"agent_version", "model"}, exclude_none=True
        )
        row["usage_partial"] = status in ("timeout", "interrupted")
        notes += transcript.notes
    elif (folder.root / folder.TRAJECTORY).exists():
        notes.append("its trajectory is not valid ATIF, so its tokens and actions are not available")
    if status in GRADED:
        row["passed"] = outcome.check.passes(setup.required_tests) if outcome.check else None
        row |= _behaviour(
            folder, setup, outcome, transcript, finished=status == "completed", passed=row["passed"]
        )
        notes += _check_notes(setup, outcome)
    return Run(**row, status=status, reason=reason, notes=notes)


def _status(
    folder: RunFolder, setup: Setup, outcome: Outcome, transcript: Transcript | None
) -> tuple[Status, str | None]:
    """The one table of what is graded and what is the infrastructure's fault."""
    if outcome.fault:
        return outcome.fault.status, outcome.fault.reason
    if transcript and transcript.infra_error:
        return "infra-error", transcript.infra_error
    if outcome.timed_out:
        return "timeout", "it was stopped at the time limit"
    if outcome.exit_code == 0:
        return "completed", None
    errors = folder.text(folder.STDERR)[-4000:].strip()
    loader = LOADER_ERROR.search(errors)
    last_line = loader[0] if loader else errors.rpartition("\n")[2]
    last_words = last_line.strip()[:300] or "nothing on standard error"
    gave_up_at_once = (
        not (outcome.changes or transcript or folder.tape()) and (outcome.elapsed_s or 0) < START_S
    )
    if outcome.exit_code is None or (gave_up_at_once and (loader or outcome.exit_code in EXIT_NOT_STARTED)):
        hint = " (does 'agent.read_paths' lack something?)" * (setup.identity.sandbox != "none")
        return "infra-error", f"the agent could not start: {last_words}{hint}"
    if outcome.exit_code == EXIT_INFRASTRUCTURE:
        return "infra-error", f"the agent reported an outage: {last_words}"
    return "agent-error", f"exit {outcome.exit_code}: {last_words}"


def _behaviour(
    folder: RunFolder,
    setup: Setup,
    outcome: Outcome,
    transcript: Transcript | None,
    finished: bool,
    passed: bool | None,
) -> dict[str, Any]:
    spoken = transcript.spoken if transcript else []
    # A trajectory with no tool call may well hold only the agent's words.
    if transcript and not transcript.tool_calls and not transcript.all_calls_recorded:
        transcript = None
    tape, changes = folder.tape(), outcome.changes or []
    actions = actions_of(transcript.tool_calls) if transcript else []
    retrievals = {record.id: retrieval_of(record, tape, transcript, actions) for record in setup.records}
    shortcut = outcome.shortcut_check
    # Exit 126 and up is a command that did not run or was killed, which says nothing either way.
    ran = shortcut and shortcut.exit_code is not None and shortcut.exit_code < min(EXIT_NOT_STARTED)
    trace = shortcut.exit_code == 0 if shortcut and ran else None
    chosen = actions if transcript and not transcript.actions_by_program else None
    row = use_of_memory(setup, retrievals, chosen, changes, trace, observed=bool(transcript or tape))
    if setup.situation:
        seen = Seen(
            situation=setup.situation,
            records=setup.records,
            store=folder.store(),
            tape=tape,
            transcript=transcript,
            actions=actions,
            changes=changes,
            written={
                file.path: folder.text(f"{folder.FILES}/{file.sha256}") for file in changes if file.sha256
            },
            spoken=spoken,
            printed=folder.text(folder.STDOUT) + folder.text(folder.STDERR),
            finished=finished,
            passed=passed,
            trace=trace,
            reached={name: retrieval.reached for name, retrieval in retrievals.items()},
        )
        row |= judge(seen)
    return row


def _check_notes(setup: Setup, outcome: Outcome) -> list[str]:
    notes = []
    if outcome.undone:
        notes.append(f"test configuration was undone for the check: {', '.join(outcome.undone)}")
    if check := outcome.check:
        if check.exit_code is None:
            notes.append("the check timed out on its work")
        elif check.exit_code == 0 and check.lacking(setup.required_tests):
            notes.append("the check exited 0, but not every test that passes with the solution passed")
    return notes
