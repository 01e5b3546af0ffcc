"""Turns the files that an agent wrote, in any known format, into its transcript."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from memkit.errors import MemkitError
from memkit.models.transcript import Transcript
from memkit.transcripts import claude_code, codex, dsh, gemini_cli, mini_swe_agent, opencode
from memkit.transcripts.atif import read_atif
from memkit.transcripts.events import decode as decode
from memkit.transcripts.events import ends_truncated, parse_events
from memkit.transcripts.merging import transcript_of
from memkit.transcripts.partial import PartialTranscript
from memkit.userfiles import read_bytes, suggest

EVENT_FORMATS = {
    "claude-code": claude_code.FORMAT,
    "codex": codex.FORMAT,
    "gemini-cli": gemini_cli.FORMAT,
    "opencode": opencode.FORMAT,
    "mini-swe-agent": mini_swe_agent.FORMAT,
    "dsh": dsh.FORMAT,
}
FORMATS = (*EVENT_FORMATS, "atif")
WRITE_ATIF = ("command", "chat", "scripted", "manual")
UNRECOGNISED = "its output is in no format that memkit knows, so its tokens and actions are not available"
LEFT_OUT = "one of its files is in a form that memkit does not know, and was left out"
GAP = "some of its events are missing or damaged"


def read_native(kind: str, texts: Sequence[str], late_errors: str = "") -> Transcript | None:
    """Returns None if no text is in the format `kind`. Each text may be the agent's output or its log."""
    if kind == "atif":
        return next(filter(None, map(_atif, texts)), None)
    output, log, *subagents = _partials(kind, texts)
    if not output.ended:
        EVENT_FORMATS[kind].read_errors(late_errors, output)
    if not (output.recognised or log.recognised):
        return None
    return transcript_of(output, log, subagents, EVENT_FORMATS[kind].delegates)


def read_transcript(files: Sequence[str | Path], agent: str | None = None) -> Transcript | None:
    """One session's output, its log, or both. None if they are not in the format of `agent`, or of any."""
    texts = [decode(read_bytes(Path(file))) for file in files]
    return read_native(format_of(files, texts, agent), texts)


def format_of(files: Sequence[str | Path], texts: Sequence[str], agent: str | None) -> str:
    """The format that is named or found. Refuses files of several sessions, which must not be added up."""
    kind = agent.strip().lower() if agent else next((k for k in FORMATS if read_native(k, texts)), "atif")
    kind = "atif" if kind in WRITE_ATIF else kind
    if kind not in FORMATS:
        raise MemkitError(
            f"memkit cannot read the output of an agent called '{kind}'; {suggest(kind, FORMATS)}"
        )
    mixed_formats = agent is None and any(read_native(other, texts) for other in FORMATS if other != kind)
    if mixed_formats or _several_sessions(kind, list(dict.fromkeys(texts))):
        raise MemkitError(
            f"{', '.join(map(str, files))}: found more than one session; give the files of one session at a "
            "time."
        )
    return kind


def _several_sessions(kind: str, texts: Sequence[str]) -> bool:
    if kind == "atif":
        return sum(bool(_atif(text)) for text in texts) > 1
    partials = {text: _partials(kind, [text]) for text in texts}
    outputs = [output for output, *_ in partials.values() if output.recognised]
    if len(outputs) > 1 or any(len(output.sessions) > 1 for output in outputs):
        return True
    sessions = {
        text: [name for partial in read for name in partial.sessions]
        for text, read in partials.items()
        if any(partial.recognised for partial in read)
    }
    return any(sessions.values()) and not _all_linked(sessions)


def _all_linked(sessions: Mapping[str, Sequence[str]]) -> bool:
    """Takes the sessions of each text. A sub-agent's log names its parent's session, or the reverse."""
    linked = list(sessions)[:1]
    for one in linked:
        linked += [
            other
            for other in sessions
            if other not in linked
            and (any(name in other for name in sessions[one]) or any(name in one for name in sessions[other]))
        ]
    return len(linked) == len(sessions)


def _partials(kind: str, texts: Sequence[str]) -> list[PartialTranscript]:
    """Those of the output and of the log, and then one for each sub-agent's log."""
    events_format, output, log = EVENT_FORMATS[kind], PartialTranscript(), PartialTranscript()
    subagents: list[PartialTranscript] = []
    for text in dict.fromkeys(texts):
        found, lost = parse_events(text)
        if (events := events_format.upgrade(found) if found else []) is None:
            for partial in (output, log):
                partial.incomplete = True
                partial.notes.append(LEFT_OUT)
            continue
        partial, read = output, events_format.read_output
        if any(map(events_format.is_log, events)):
            partial, read = log, events_format.read_log
            if events_format.is_subagent(events):
                subagents.append(partial := PartialTranscript())
        for event in events:
            read(event, partial)
        # Gemini CLI's log has no final event, so only a truncated last line shows that it was cut off.
        lost = lost or (partial is not output and ends_truncated(text))
        if lost and events and partial.recognised and partial.totals is None:
            partial.incomplete = True
        if lost and events:
            partial.notes.append(GAP)
    subagents.sort(key=lambda partial: partial.now or 0)  # so that the order of the files does not matter
    if subagents and not (output.recognised or log.recognised):
        return [output, *subagents]
    return [output, log, *subagents]


def _atif(text: str) -> Transcript | None:
    try:
        return read_atif(text.encode())
    except ValueError:
        return None
