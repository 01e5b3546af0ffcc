"""Formats one session's transcript."""

import json
import textwrap
from collections.abc import Sequence
from typing import Any, Literal

from memkit.models.transcript import ToolCall, Transcript
from memkit.report.text import NOT_AVAILABLE, one_line, show_value, word
from memkit.transcripts.reading import UNRECOGNISED


def render_transcript(transcript: Transcript | None, format: Literal["table", "json"] = "table") -> str:
    seen = transcript or Transcript()
    facts: dict[str, Any] = {
        **dict(zip(("status", "reason"), _ending(seen), strict=True)),
        **seen.model_dump(include={"session_id", "agent_version", "model"}),
        **seen.usage.model_dump(),
        "cost_source": None if seen.usage.cost_usd is None else "agent",
        "usage_partial": seen.usage_partial if transcript else None,
    }
    if format == "json":
        calls = [_call_json(call) for call in seen.tool_calls] if transcript else None
        return (
            json.dumps({**facts, "tool_calls": calls, "warnings": warnings_of(transcript)}, indent=2) + "\n"
        )
    lines = [
        f"{name:<20}{one_line(word(value))}" for name, value in facts.items() if value or name != "reason"
    ]
    lines.append(f"{'tool_calls':<20}{len(seen.tool_calls) if transcript else NOT_AVAILABLE}")
    return "\n".join([*lines, *(f"  {line}" for line in call_lines(seen.tool_calls))]) + "\n"


def warnings_of(transcript: Transcript | None) -> list[str]:
    if not transcript:
        return [UNRECOGNISED]
    warnings = list(transcript.notes)
    if transcript.usage_partial:
        warnings.append("the session may have used more tokens than its files show")
    return warnings


def call_lines(calls: Sequence[ToolCall]) -> list[str]:
    lines = []
    for number, call in enumerate(calls, 1):
        outcome = f"exit {call.exit_code}" if call.exit_code else call.outcome
        shown = textwrap.shorten(one_line(f"{call.name} {show_value(call.arguments)[:1000]}"), 180)
        lines.append(f"{number}. {shown}" + (f"  ->  {outcome}" if outcome else ""))
    return lines


def _call_json(call: ToolCall) -> dict[str, Any]:
    """Programs that read this JSON rely on a text as the `result` of each call that has an outcome."""
    return call.model_dump() | ({"result": ""} if call.outcome and call.result is None else {})


def _ending(transcript: Transcript) -> tuple[str | None, str | None]:
    """The status and reason that the transcript implies. A run's status also depends on its exit code."""
    if outage := transcript.infra_error or transcript.barred:
        return "infra-error", outage
    if transcript.agent_error:
        return "agent-error", transcript.agent_error
    if transcript.ended is False:
        return "interrupted", "the transcript ends without the agent's final event"
    return "completed" if transcript.ended else None, None
