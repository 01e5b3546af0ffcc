"""Reads a trajectory in ATIF, Harbor's format."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

from memkit.models.transcript import ToolCall, Transcript
from memkit.transcripts.atif_schema import Remarks, Step, Trajectory
from memkit.transcripts.atif_usage import usage_of
from memkit.transcripts.events import Node, decode, parse_json
from memkit.transcripts.timeline import Branch, Entry, interleave, split

MISSING = "its trajectory refers to a sub-agent or a continuation that was not found, so calls may be missing"


def read_atif(data: bytes) -> Transcript:
    """Raises ValueError if the data is not ATIF, or is in a version that memkit does not understand."""
    trajectory = Trajectory.model_validate(parse_json(decode(data)).value)
    calls, messages, spoken = split(_entries(trajectory, is_subagent=False))
    parts, remarks = list(_with_subagents(trajectory)), trajectory.extra or Remarks()
    usage, partial, notes = usage_of(trajectory)
    if any(part.lacks_a_part for part in parts):
        notes.append(MISSING)
    models = _models(parts)
    if len(models) > 1:
        notes.append(f"its tokens are those of several models ({', '.join(sorted(models))})")
    return Transcript(
        session_id=trajectory.session_id,
        agent_version=trajectory.agent.version,
        model=trajectory.agent.model_name,
        other_models=models[1:],
        usage=usage,
        usage_partial=partial or any(part.extra.usage_partial for part in parts if part.extra),
        tool_calls=calls,
        messages=messages,
        spoken=spoken,
        all_calls_recorded=remarks.all_calls_recorded and MISSING not in notes,
        calls_missing=MISSING in notes,
        actions_by_program=remarks.actions_by_program,
        infra_error=remarks.infra_error,
        outage_s=remarks.outage_s or 0,
        notes=[*([remarks.note] if remarks.note else []), *notes],
    )


def _with_subagents(trajectory: Trajectory) -> Iterator[Trajectory]:
    yield trajectory
    for subagent in trajectory.subagent_trajectories or []:
        yield from _with_subagents(subagent)


def _models(parts: Sequence[Trajectory]) -> list[str]:
    """Those that used tokens. One model may be named with and without its provider."""
    names = []
    for part in parts:
        counted = [step for step in part.own_steps if step.metrics and step.metrics.prompt_tokens]
        names += [step.model_name or part.agent.model_name for step in counted] or [part.agent.model_name]
    return list(dict.fromkeys(name.rpartition("/")[2] for name in names if name))


def _entries(trajectory: Trajectory, is_subagent: bool) -> list[Entry]:
    steps = trajectory.own_steps
    implied = {} if trajectory.is_converted else _implied_by_steps(steps)
    entries: list[Entry] = []
    started: dict[str | None, int] = {}  # for each sub-agent, how many entries come before it
    for place, step in enumerate(steps):
        at = _moment(step)
        # A sub-agent's orders come from its parent, and must not pass for the user's words.
        if step.message and (step.by_agent or not (is_subagent or _sidechain(step))):
            entries.append(Entry(step.message, at, spoken=step.by_agent))
        results = list(step.observation.results) if step.observation else []
        for call in step.tool_calls or []:
            alone = len(step.tool_calls or []) == 1
            own = [result for result in results if alone or result.source_call_id == call.tool_call_id]
            results = [result for result in results if result not in own]
            texts = [text for result in own if (text := result.shown) is not None]
            known = {key: value for key, value in call.extra if value is not None}
            if any(result.failed for result in own):
                known.setdefault("outcome", "failed")
            fields = implied.get(place, {}) | known | {"result": "\n".join(texts) if texts else None}
            entries.append(Entry(ToolCall(name=call.function_name, arguments=call.arguments, **fields), at))
            for ref in (ref for result in own for ref in result.subagent_trajectory_ref or []):
                started.setdefault(ref.trajectory_id, len(entries))
        for other in results:
            for ref in other.subagent_trajectory_ref or []:
                started.setdefault(ref.trajectory_id, len(entries))
            entries += [Entry(other.content, at)] if other.content else []
    branches = []
    for subagent in trajectory.subagent_trajectories or []:
        theirs = _entries(subagent, is_subagent=True)
        timed = all(any(entry.at for entry in some) for some in (entries, theirs))
        branches.append(Branch(theirs, started.get(subagent.trajectory_id, 0 if timed else len(entries))))
    return interleave(entries, branches)


def _implied_by_steps(steps: Sequence[Step]) -> dict[int, dict[str, Any]]:
    """The turn and times of the calls of each step, by its place.

    A step's own time may be that of its start or of its end, so only its neighbours' times are safe bounds.
    """
    counted = any(step.metrics for step in steps)
    chains: dict[str, list[int]] = {}
    for place, step in enumerate(steps):
        # Some writers spread one answer over several steps, and give only one of them its metrics.
        if not (counted and step.by_agent and not step.metrics and step.llm_call_count is None):
            chains.setdefault(_sidechain(step), []).append(place)
    implied: dict[int, dict[str, Any]] = {}
    for chain in chains.values():
        stamps = [Node(steps[place].timestamp) for place in chain]
        stamps = [stamp if stamp.text else Node() for stamp in stamps]  # a number's unit is not known
        in_order = all(one <= other for one, other in pairwise(filter(None, (at.time for at in stamps))))
        earlier = later = None
        for place, stamp in zip(chain, stamps, strict=True):
            # Negative, so that it differs from any turn that a call names itself.
            turn = -1 - place if (steps[place].llm_call_count or 0) <= 1 else None
            implied[place] = {"turn": turn, "started_at": earlier if in_order else None}
            earlier = stamp.time or earlier
        for place, stamp in zip(chain[::-1], stamps[::-1], strict=True):
            implied[place]["ended_at"] = later if in_order else None
            later = stamp.time_rounded_up or later
    return implied


def _sidechain(step: Step) -> str:
    """Harbor puts the steps of Claude Code's sub-agents among the parent's. This tells them apart."""
    extra = Node(step.extra)
    return extra["agent_id"].text or "a sub-agent" if extra["is_sidechain"] else ""


def _moment(step: Step) -> float | None:
    """For ordering, a time without a zone will do."""
    text = Node(step.timestamp).text
    return Node(text).time or Node(f"{text}Z").time
