"""Merges an agent's output, its log and its sub-agents' logs into one transcript."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace

from memkit.models.transcript import TOKEN_KEYS, ToolCall, Transcript, Usage
from memkit.models.usage import add_up
from memkit.transcripts.partial import PartialTranscript, known_tokens
from memkit.transcripts.timeline import Branch, Entry, interleave, split

WORKING_TOOLS = re.compile(r"(?!.*todo).*(bash|shell|exec|edit|write|patch|replace)", re.IGNORECASE)
EDITING_TOOLS = re.compile(r"(?!.*(todo|stdin)).*(edit|write|patch|replace)", re.IGNORECASE)
NO_SUBAGENT = "it started a sub-agent whose tool calls are not in its files"


def transcript_of(
    output: PartialTranscript,
    log: PartialTranscript,
    subagents: Sequence[PartialTranscript],
    delegates: Callable[[ToolCall], bool],
) -> Transcript:
    """The output and the logs may each have gaps, so the fuller is used. The logs win a tie."""
    calls, messages, spoken = split(_entries(output, log, subagents))
    # How a sub-agent ended says nothing about how the session did.
    last = output if output.ended or output.outage or not log.recognised else log
    ended = output.ended if output.recognised else log.ended
    started = sum(delegates(call) and call.outcome in ("ok", None) for call in calls)
    logged = len(subagents) + len(log.subagents_inside)
    calls_missing = started > max(logged, len(output.subagents_inside)) or not _holds(calls, subagents)
    output, log = (_with_usage_of(subagents, one, log, started) for one in (output, log))
    usage_source = max(output, log, key=lambda partial: (known_tokens(partial.usage), not partial.incomplete))
    usage = usage_source.usage
    if usage.cost_usd is None:
        alike = (one.usage for one in (output, log) if one.usage.total_tokens == usage.total_tokens)
        usage = next((other for other in alike if other.cost_usd is not None), usage)
    answered = len(log.answers or output.answers)
    if not (answered or calls or spoken or usage.total_tokens) and last.outage:
        usage = Usage.model_validate(dict.fromkeys(TOKEN_KEYS, 0) | {"cost_usd": usage.cost_usd})
    models = [name for name, _ in (output.models + log.models).most_common()]
    notes = [*output.notes, *log.notes, *([NO_SUBAGENT] if calls_missing else [])]
    if (answered or ended or calls) and usage.total_tokens is None:
        notes.append("its output lacks token counts, so they are not available")
    if len(models) > 1:
        notes.append(f"its tokens are those of several models ({', '.join(sorted(models))})")
    return Transcript(
        session_id=next(iter(output.sessions + log.sessions), None),
        agent_version=output.version or log.version or None,
        model=next(iter(models), None),
        other_models=models[1:],
        model_calls=answered,
        usage=usage,
        usage_partial=usage_source.incomplete or not ended,
        tool_calls=calls,
        messages=messages,
        spoken=spoken,
        all_calls_recorded=bool(spoken or calls),
        calls_missing=calls_missing,
        ended=ended,
        agent_error=last.agent_error,
        infra_error=last.outage,
        barred=_blocked_reason(calls, output.read_only or log.read_only),
        notes=list(dict.fromkeys(notes)),
    )


def _holds(calls: Sequence[ToolCall], subagents: Sequence[PartialTranscript]) -> bool:
    theirs = (call for subagent in subagents for call in subagent.calls.values())
    return all(any(_same(one, call) for one in calls) for call in theirs)


def _with_usage_of(
    subagents: Sequence[PartialTranscript], parent: PartialTranscript, log: PartialTranscript, started: int
) -> PartialTranscript:
    """Adds the sub-agents' tokens to those of the parent's output or log, unless they are in there."""
    if not parent.recognised:
        return parent
    whole = replace(parent, answers=dict(parent.answers), models=parent.models.copy(), notes=[*parent.notes])
    covered = bool(parent.totals and parent.totals_cover_subagents)
    for number, subagent in enumerate(subagents):
        # A sub-agent that was forked from its parent may start with a copy of the parent's history.
        own = {name: usage for name, usage in subagent.answers.items() if log.answers.get(name) != usage}
        if whole.totals and not covered:
            whole.totals = add_up([whole.totals, *own.values()])
        if parent is log or not parent.subagents_inside:
            whole.answers |= {f"{number}/{name}": usage for name, usage in own.items()}
        whole.models.update(dict.fromkeys(subagent.models, 0))  # the session is named after the parent's
        whole.notes += subagent.notes
        whole.incomplete |= subagent.incomplete and not covered
    inside = 0 if parent.totals else len(parent.subagents_inside)
    whole.incomplete |= not covered and started > len(subagents) + inside
    return whole


def _entries(
    output: PartialTranscript, log: PartialTranscript, subagents: Sequence[PartialTranscript]
) -> list[Entry]:
    def completed(partial: PartialTranscript, others: Sequence[PartialTranscript]) -> PartialTranscript:
        calls = dict(partial.calls)
        for name, other in (pair for one in others for pair in one.calls.items()):
            if name in calls and _same(calls[name], other):
                logged, printed = (other, calls[name]) if partial is output else (calls[name], other)
                calls[name] = _completed(calls[name], logged, printed)
        return replace(partial, calls=calls)

    def own_entries(subagent: PartialTranscript) -> list[Entry]:
        """Without a copy of the parent's calls, or its orders, which must not pass for the user's words."""
        merged = completed(subagent, [output])
        copied = [call for name, call in merged.calls.items() if _same(log.calls.get(name), call)]
        return [
            entry
            for entry in merged.entries
            if entry.spoken or (isinstance(entry.item, ToolCall) and entry.item not in copied)
        ]

    def size(entries: list[Entry]) -> tuple[int, int]:
        calls, _, spoken = split(entries)
        return len(calls), len(spoken)

    branches = [Branch(own_entries(subagent)) for subagent in subagents]
    logged = interleave(completed(log, [output]).entries, branches)
    # Some agents print their sub-agents' calls too.
    unprinted = [
        branch
        for branch, subagent in zip(branches, subagents, strict=True)
        if not any(_same(output.calls.get(name), call) for name, call in subagent.calls.items())
    ]
    printed = completed(output, [log, *subagents]).entries
    if any(entry.at is None for entry in printed):  # then the output gives them no place
        unprinted = []
    return max(logged, interleave(printed, unprinted), key=size)


def _same(one: ToolCall | None, other: ToolCall) -> bool:
    """Whether two calls with one id are one call. Some servers give every agent's first call the same id."""
    return one is not None and one.name == other.name and one.arguments == other.arguments


def _completed(call: ToolCall, logged: ToolCall, printed: ToolCall) -> ToolCall:
    """Takes from each file what only it has. The log is closer to what the model was shown."""
    both = (logged, printed)
    known = {
        key: next((value for one in both if (value := getattr(one, key)) is not None), None)
        for key in ("result", "outcome", "exit_code")
    }
    if printed.outcome == "refused":
        known["outcome"] = "refused"
    known["started_at"] = max((one.started_at for one in both if one.started_at), default=None)
    known["ended_at"] = min((one.ended_at for one in both if one.ended_at), default=None)
    return call.model_copy(update=known)


def _blocked_reason(calls: list[ToolCall], read_only: bool) -> str | None:
    """Says why the agent could not edit, if its launch prevented that.

    A read-only launch still runs commands that only read, so in that case only the edits count.
    """
    working = [call for call in calls if WORKING_TOOLS.match(call.name)]
    refused = [call.name for call in working if call.outcome == "refused"]
    allowed = [call for call in working if call.outcome != "refused"]
    if not refused or any(not read_only or EDITING_TOOLS.match(call.name) for call in allowed):
        return None
    return f"its launch permitted no edit, and refused {', '.join(dict.fromkeys(refused))}"
