"""Turns the files that an agent wrote, in any known format, into its transcript."""

import json
from collections.abc import Sequence
from pathlib import Path

from memkit.agents import VENDORS
from memkit.agents.account import Account, transcript_of
from memkit.agents.atif import read_atif
from memkit.agents.events import parse_events
from memkit.agents.transcript import Transcript
from memkit.errors import MemkitError
from memkit.userfiles import read_bytes, suggest

FORMATS = (*VENDORS, "atif")
WRITE_ATIF = ("command", "chat", "scripted", "manual")
UNRECOGNISED = "its output is in no format that memkit knows, so its tokens and actions are not available"
GAP = "some of its events are missing or damaged"


def read_native(kind: str, texts: Sequence[str], late_errors: str = "") -> Transcript | None:
    """None if nothing in them is in that format. Each text may be the output or a log."""
    if kind == "atif":
        return next(filter(None, map(_atif, texts)), None)
    output, log = _accounts(kind, texts)
    if not output.ended:
        VENDORS[kind].read_errors(late_errors, output)
    return transcript_of(output, log) if output.recognised or log.recognised else None


def read_transcript(files: Sequence[str | Path], agent: str | None = None) -> Transcript | None:
    """One session's output, its log, or both. None if they are not in the format of `agent`, or of any."""
    texts = [decode(read_bytes(Path(file))) for file in files]
    return read_native(format_of(files, texts, agent), texts)


def decode(data: bytes) -> str:
    return data.decode(json.detect_encoding(data), errors="replace")


def format_of(files: Sequence[str | Path], texts: Sequence[str], agent: str | None) -> str:
    """The format that is named or found. Refuses files of several sessions, which must not be added up."""
    kind = agent.strip().lower() if agent else next((k for k in FORMATS if read_native(k, texts)), "atif")
    kind = "atif" if kind in WRITE_ATIF else kind
    if kind not in FORMATS:
        raise MemkitError(f"'{kind}' is not an agent whose output memkit reads; {suggest(kind, FORMATS)}")
    if kind == "atif":
        several = sum(bool(_atif(text)) for text in texts) > 1
    else:
        accounts = [_accounts(kind, [text]) for text in texts]
        outputs = [output for output, _ in accounts if output.recognised]
        logged = {session for _, log in accounts for session in log.sessions}
        printed = {session for output in outputs for session in output.sessions}
        # Beside the output, further logs are those of sub-agents.
        several = len(outputs) > 1 or len(printed or logged) > 1 or bool(logged and printed - logged)
    if several:
        raise MemkitError(
            f"{', '.join(map(str, files))}: this is more than one session; give the files of one at a time."
        )
    return kind


def _accounts(kind: str, texts: Sequence[str]) -> tuple[Account, Account]:
    vendor, output, log = VENDORS[kind], Account(), Account()
    for events, lost in map(parse_events, dict.fromkeys(texts)):
        account, read = (
            (log, vendor.read_log) if any(map(vendor.is_log, events)) else (output, vendor.read_output)
        )
        for event in events:
            read(event, account)
        if lost and events and account.recognised and account.totals is None:
            account.incomplete = True
        account.notes += [GAP] if lost and events else []
    return output, log


def _atif(text: str) -> Transcript | None:
    try:
        return read_atif(text.encode())
    except ValueError:
        return None
