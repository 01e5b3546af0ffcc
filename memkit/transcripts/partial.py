"""Collects what each of an agent's files says about a session, and merges them into one transcript."""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from memkit.models.transcript import TOKEN_KEYS, Message, ToolCall, ToolOutcome, Transcript, Usage
from memkit.models.usage import add_up

# The only server error that counts as the agent's own fault.
CONTEXT_OVERFLOW = re.compile(
    r"context.?(length|window|overflow)|prompt is too long|input token count.*exceeds", re.IGNORECASE
)
WORKING_TOOLS = re.compile(r"(?!.*todo).*(bash|shell|exec|edit|write|patch|replace)", re.IGNORECASE)
EDITING_TOOLS = re.compile(r"(?!.*(todo|stdin)).*(edit|write|patch|replace)", re.IGNORECASE)


@dataclass
class PartialTranscript:
    """Filled in event by event. Whatever has an id is kept once, however often it is repeated."""

    recognised: bool = False
    sessions: list[str] = field(default_factory=list)
    version: str = ""
    models: Counter[str] = field(default_factory=Counter)
    answers: dict[str, Usage] = field(default_factory=dict)  # one for each model call
    totals: Usage | None = None  # the totals that the agent itself reported
    incomplete: bool = False  # some usage is known to be missing
    calls: dict[str, ToolCall] = field(default_factory=dict)
    messages: list[Message] = field(default_factory=list)
    spoken: list[Message] = field(default_factory=list)
    ended: bool = False
    agent_error: str | None = None
    outage: str | None = None
    read_only: bool = False  # the agent was launched without permission to write
    notes: list[str] = field(default_factory=list)

    def begin(self, session: str, version: str = "") -> None:
        self.recognised, self.version = True, version or self.version
        if session and session not in self.sessions:
            self.sessions.append(session)

    def answer(self, name: str, usage: Usage | None = None, model: str = "") -> None:
        """The model answered, so any earlier failure is over."""
        self.recognised, self.outage, self.agent_error, self.ended = True, None, None, False
        if model:
            self.models[model] += 1
        if usage and not _known_tokens(usage)[1]:  # what an agent prints for a server that counts nothing
            usage = Usage()
        self.answers[name] = usage or self.answers.get(name, Usage())

    def add_agent_message(self, text: str) -> None:
        if text:
            self.spoken.append(Message(text=text, after_calls=len(self.calls)))

    def add_user_message(self, text: str) -> None:
        if text:
            self.messages.append(Message(text=text, after_calls=len(self.calls)))

    def call(self, name: str, tool: str, arguments: dict[str, Any]) -> None:
        self.calls.setdefault(name, ToolCall(name=tool, arguments=arguments))

    def result(
        self, name: str, text: str | None, outcome: ToolOutcome | None = "ok", exit_code: int | None = None
    ) -> None:
        if call := self.calls.get(name):
            outcome = "refused" if call.outcome == "refused" else "failed" if exit_code else outcome
            self.calls[name] = call.model_copy(
                update={"result": text, "outcome": outcome, "exit_code": exit_code}
            )

    def request_failed(self, message: str) -> None:
        message = " ".join(message.split())[:300]
        self.recognised = True
        if CONTEXT_OVERFLOW.search(message):
            self.outage, self.agent_error = None, f"it outgrew its context: {message}"
        else:
            self.outage = f"the model's server failed: {message}"

    def end(self, error: str | None = None) -> None:
        self.recognised = self.ended = True
        self.agent_error = error or self.agent_error

    @property
    def usage(self) -> Usage:
        counted = self.totals and (self.totals.total_tokens != 0 or not self.answers)
        return self.totals if self.totals and counted else add_up(list(self.answers.values()))


def transcript_of(output: PartialTranscript, log: PartialTranscript) -> Transcript:
    """Merges the two files. Either may have gaps, so the fuller one is used. The log wins a tie."""
    actions = max(log, output, key=lambda partial: (len(partial.calls), len(partial.spoken)))
    usage_source = max(
        output, log, key=lambda partial: (_known_tokens(partial.usage), not partial.incomplete)
    )
    usage = usage_source.usage
    if usage.cost_usd is None:
        alike = (one.usage for one in (output, log) if one.usage.total_tokens == usage.total_tokens)
        usage = next((other for other in alike if other.cost_usd is not None), usage)
    last = output if output.ended or output.outage or not log.recognised else log
    ended = output.ended if output.recognised else log.ended
    answered = len(log.answers or output.answers)
    if not answered and not usage.total_tokens and last.outage:
        usage = Usage.model_validate(dict.fromkeys(TOKEN_KEYS, 0) | {"cost_usd": usage.cost_usd})
    # The output's own list of calls may lack a refusal that the log has, and the other way round.
    refused = {name for one in (output, log) for name, call in one.calls.items() if call.outcome == "refused"}
    calls = [
        call.model_copy(update={"outcome": "refused"}) if name in refused else call
        for name, call in actions.calls.items()
    ]
    models = [name for name, _ in (output.models + log.models).most_common()]
    notes = [*output.notes, *log.notes]
    if (answered or ended) and usage.total_tokens is None:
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
        messages=actions.messages,
        spoken=actions.spoken,
        all_calls_recorded=bool(actions.spoken or calls),
        ended=ended,
        agent_error=last.agent_error,
        infra_error=last.outage,
        barred=_blocked_reason(calls, output.read_only or log.read_only),
        notes=list(dict.fromkeys(notes)),
    )


def _known_tokens(usage: Usage) -> tuple[bool, int]:
    return usage.total_tokens is not None, sum(getattr(usage, key) or 0 for key in TOKEN_KEYS)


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
