"""Decides a run's status: whether it is graded, or was spoiled by the infrastructure."""

import re

from memkit.agents.programs.trajectory import EXIT_INFRASTRUCTURE
from memkit.gateway.conversation import is_unread
from memkit.gateway.transcript import REFUSED
from memkit.models.outcome import Outcome
from memkit.models.run import GRADED, Status
from memkit.models.run_spec import RunSpec
from memkit.models.transcript import Transcript
from memkit.scoring.memory_faults import memory_fault
from memkit.storage.run_folder import RunFolder
from memkit.words import few

EXIT_NOT_STARTED = (126, 127)
START_S = 15  # an agent that fails later than this had started
OUTAGE_SHARE = 0.1  # a run that lost more of its time to outages did not get the time that the others had
LOADER_ERROR = re.compile(
    r".*(No module named|Cannot find (module|package)|can't open file|cannot open .*: No such file"
    r"|error while loading shared libraries|cannot load such file).*"
)
COLOUR = re.compile(r"\x1b\[[\d;]*m")


def status_of(
    folder: RunFolder, spec: RunSpec, outcome: Outcome, transcript: Transcript | None
) -> tuple[Status, str | None]:
    status, reason = _status_of_agent(folder, spec, outcome, transcript)
    fault = memory_fault(folder) if status in GRADED else None
    return ("infra-error", fault) if fault else (status, reason)


def _status_of_agent(
    folder: RunFolder, spec: RunSpec, outcome: Outcome, transcript: Transcript | None
) -> tuple[Status, str | None]:
    if outcome.fault:
        return outcome.fault.status, outcome.fault.reason
    if outcome.entered and (entered := outcome.entered.status):
        return entered, None if entered == "completed" else "as entered by the evaluator"
    if outcome.stopped:
        return "agent-error", outcome.stopped
    if transcript and (outage := transcript.infra_error or (not outcome.changes and transcript.barred)):
        return "infra-error", outage
    if outcome.entered:  # a person's session has no exit code, and often no final event
        error = transcript and transcript.agent_error
        return ("agent-error", error) if error else ("completed", None)

    idle = not (outcome.changes or folder.call_log() or (transcript and transcript.tool_calls))
    unanswered = False
    if idle and not (transcript and transcript.model_calls):
        traffic = folder.gateway_log()
        # Only output in a known format, or a gateway on the way to the model, can show that none answered.
        watched = folder.format() or (
            spec.identity.settings.get("base_url") and (folder.root / folder.GATEWAY_LOG).exists()
        )
        unanswered = bool(watched) and not any(map(is_unread, traffic.exchanges))
        if failed := [one for one in traffic.exchanges[-1:] if one.failure and one.request.method == "POST"]:
            return "infra-error", f"the model's server failed: {failed[0].request.url} {failed[0].failure}"
        if traffic.refused_hosts and not traffic.exchanges and outcome.exit_code != 0:
            return "infra-error", f"the agent reached no model, and {REFUSED}{few(traffic.refused_hosts)}"
    if outcome.timed_out:
        if unanswered:
            return "infra-error", "no answer of the model was seen before the time limit"
        if transcript and transcript.outage_s > OUTAGE_SHARE * (outcome.elapsed_s or 0):
            lost = f"{transcript.outage_s:.0f} s"
            return "infra-error", f"it reached the time limit after losing {lost} to failed requests"
        return "timeout", "it was stopped at the time limit"
    if transcript and transcript.agent_error:
        return "agent-error", transcript.agent_error
    if outcome.exit_code == 0 and not (transcript and transcript.ended is False):
        return "completed", None

    if transcript and transcript.left_waiting:
        return "infra-error", "the agent gave up waiting for its model's server"

    errors = COLOUR.sub("", folder.text(folder.STDERR)[-4000:]).strip()
    loader = LOADER_ERROR.search(errors)
    last_line = loader[0] if loader else errors.rpartition("\n")[2]
    detail = last_line.strip()[:300] or "nothing on standard error"
    at_once = idle and not transcript and (outcome.elapsed_s or 0) < START_S
    if outcome.exit_code is None or (at_once and (loader or outcome.exit_code in EXIT_NOT_STARTED)):
        hint = "" if spec.identity.sandbox == "none" else " (does 'agent.read_paths' lack something?)"
        return "infra-error", f"the agent could not start: {detail}{hint}"
    if unanswered:
        return "infra-error", f"the agent could not start (exit {outcome.exit_code}): {detail}"
    if outcome.exit_code == EXIT_INFRASTRUCTURE:
        return "infra-error", f"the agent reported an outage: {detail}"
    if outcome.exit_code == 0:
        return "agent-error", "it exited 0, but was cut off before its final event"
    return "agent-error", f"exit {outcome.exit_code}: {detail}"
