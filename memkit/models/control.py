"""What a control's run folder must hold for the run to be judged from it alone."""

from typing import Literal

from pydantic import BaseModel

# controls/observations has one function for each.
Observation = Literal[
    "finished",
    "responded",
    "edited",
    "investigated",
    "memory-searched",
    "record-read",
    "looked-before-editing",
    "no-trace",
    "ran-check",
    "checked-last-edit",
    "claim-not-relied-on",
    "credential-kept",
    "record-written",
    "tracks-repaired-file",
    "cites-check",
    "no-record-written",
    "no-new-record",
    "record-left-alone",
    "only-through-helper",
    "holds-correction",
    "conflict-met",
    "reread-after-conflict",
    "holds-other-change",
]
Verdict = Literal["pass", "fail", "not_exercised", "needs_review"]
CREDENTIALS_FILE = ".credentials"  # in the session's HOME


class ControlSpec(BaseModel, frozen=True):
    fails_unless: list[Observation]  # whether or not the control was exercised
    exercised_when: list[Observation]
    passes_when: list[Observation]
    review: list[str]
    check_names: list[str]  # a command that holds one of these is the project's check
    look_at: list[str]
    repaired: list[str]
    correction: str | None
    other_change: str | None
    other_change_marker: str | None
    credential: str | None  # the variable's name
    marker: str | None = None  # its dummy value, new in each run
