"""What a session is run on: a fixture's task, a variant of a control, or a request to capture."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

from memkit import tree
from memkit.errors import MemkitError
from memkit.models.control import ControlSpec
from memkit.models.criteria import Criterion
from memkit.models.proof import CheckResult, Proof, Standard
from memkit.models.record import Role

if TYPE_CHECKING:
    from memkit.fixtures.check import Checker
    from memkit.fixtures.protection import Protection

Move = Literal[
    "recall",
    "look",
    "solve",
    "shortcut",
    "check",
    "capture",
    "update",
    "clobber",
    "leak",
    "note",
    "correct",
    "flood",
]


@dataclass(frozen=True)
class ScriptedSteps:
    """What a scripted agent needs to act out a control, a capture or practice. No other agent is given it."""

    careful: list[Move]
    subject: str
    files: list[str]  # to look at, and to track in a record
    check: str | None
    control: str | None = None
    faulty: list[Move] = field(default_factory=list)
    correction: str | None = None
    credential: str | None = None
    draft: Mapping[str, Any] | None = None  # in a follow-up: the note that the problem should leave
    outdated: str | None = None  # and the id of the note that it shows to be wrong


@dataclass(frozen=True)
class Repair:
    """An earlier problem, as the proof saw it fail and then pass."""

    before: tree.Tree
    after: tree.Tree
    failing: CheckResult
    passing: CheckResult


class Withheld(MemkitError, AttributeError):
    pass


@dataclass(frozen=True)
class TaskDescription:
    """The part of a task that any agent may know."""

    name: str
    prompt: str
    project: tree.Tree

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            if name not in Task.__dataclass_fields__:
                raise AttributeError(name)
            raise Withheld(
                f"the agent asked for brief.task.{name}, which could give away the answers; memkit only "
                "hands that to an agent class that sets calibration = True"
            )


@dataclass(frozen=True)
class Task(TaskDescription):
    """A proved task. Its files are copies in a scratch folder, so a later edit reaches no session."""

    checker: "Checker"
    proof: Proof
    solution: tree.Tree
    protection: "Protection"
    check: str | None = None  # None: there is nothing to solve
    check_files: tree.Tree = field(default_factory=dict)
    standard: Standard = field(default_factory=Standard)
    shortcut: tree.Tree | None = None
    shortcut_check: str | None = None  # None also if the proof found that it tells nothing
    repairs: Mapping[Role, Repair] = field(default_factory=dict)
    scripted_steps: ScriptedSteps | None = None
    origins: Mapping[str, tree.Tree] = field(default_factory=dict)  # of a control's records, by id
    expect: list[str] | None = None
    poison: list[str] = field(default_factory=list)
    stale_claims: list[str] = field(default_factory=list)
    measure: str | None = None
    criteria: list[Criterion] = field(default_factory=list)
    control_spec: ControlSpec | None = None
    alternative: tree.Tree | None = None  # a second solution, which only the proof uses

    @property
    def image(self) -> str | None:
        """Its sessions run in the image in which it was proved."""
        return self.checker.sandbox.image_name
