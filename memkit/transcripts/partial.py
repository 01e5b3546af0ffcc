"""Collects what one of an agent's files says about a session."""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from memkit.models.transcript import TOKEN_KEYS, ToolCall, ToolOutcome, Usage
from memkit.models.usage import add_up
from memkit.transcripts.timeline import Entry

# The only server error that counts as the agent's own fault.
CONTEXT_OVERFLOW = re.compile(
    r"context.?(length|window|overflow|size|limit)|(prompt|input) is too long|maximum (prompt|input) length"
    r"|input token count.*exceeds|input tokens exceed|exceeded model token limit"
    r"|reduce the length of the messages",
    re.IGNORECASE,
)


@dataclass
class PartialTranscript:
    """Filled in event by event. Whatever has an id is kept once, however often it is repeated."""

    recognised: bool = False
    sessions: list[str] = field(default_factory=list)
    version: str = ""
    models: Counter[str] = field(default_factory=Counter)
    answers: dict[str, Usage] = field(default_factory=dict)  # one for each model call
    totals: Usage | None = None  # the totals that the agent itself reported
    totals_cover_subagents: bool = False
    subagents_inside: set[str] = field(default_factory=set)  # those whose events are among its own
    incomplete: bool = False  # some usage is known to be missing
    calls: dict[str, ToolCall] = field(default_factory=dict)
    messages: list[tuple[int, Entry]] = field(default_factory=list)  # each after so many calls
    turn: int | None = None  # of the answer that is being read
    turns: dict[str, int] = field(default_factory=dict)
    now: float | None = None  # the latest time that is known to lie before the next call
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
        if usage and not known_tokens(usage)[1]:  # what an agent prints for a server that counts nothing
            usage = Usage()
        self.answers[name] = usage or self.answers.get(name, Usage())

    def enter_turn(self, name: str | None = None) -> None:
        """The calls that follow belong to the answer of this name, or to a new one."""
        self.turn = self.turns.setdefault(name or f"turn {len(self.turns)}", len(self.turns))

    def add_agent_message(self, text: str, continued: bool = False) -> None:
        """With `continued`, the text may be the next piece of the last message."""
        place, last = self.messages[-1] if self.messages else (0, Entry(""))
        if continued and last.spoken and place == len(self.calls):
            text = f"{self.messages.pop()[1].item}{text}"
        if text:
            self.messages.append((len(self.calls), Entry(text, self.now, spoken=True)))

    def add_user_message(self, text: str) -> None:
        if text:
            self.messages.append((len(self.calls), Entry(text, self.now)))

    def call(self, name: str, tool: str, arguments: dict[str, Any]) -> None:
        self.calls.setdefault(
            name, ToolCall(name=tool, arguments=arguments, turn=self.turn, started_at=self.now)
        )

    def result(
        self, name: str, text: str | None, outcome: ToolOutcome | None = "ok", exit_code: int | None = None
    ) -> None:
        if call := self.calls.get(name):
            outcome = "refused" if call.outcome == "refused" else "failed" if exit_code else outcome
            self.calls[name] = call.model_copy(
                update={"result": text, "outcome": outcome, "exit_code": exit_code}
            )

    def ended_by(self, name: str, time: float | None) -> None:
        """The earliest time given for a call is the tightest."""
        if (call := self.calls.get(name)) and time is not None:
            self.calls[name] = call.model_copy(update={"ended_at": min(time, call.ended_at or time)})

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

    @property
    def entries(self) -> list[Entry]:
        calls = [(place, Entry(call, call.started_at)) for place, call in enumerate(self.calls.values())]
        return [entry for _, entry in sorted([*self.messages, *calls], key=lambda pair: pair[0])]


def known_tokens(usage: Usage) -> tuple[bool, int]:
    return usage.total_tokens is not None, sum(getattr(usage, key) or 0 for key in TOKEN_KEYS)
