"""Puts an agent's looks and edits in order. Observation comes first, and inference is the last resort."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from memkit.models.activity import Activity, FileEdit
from memkit.models.outcome import FileChange
from memkit.models.run import EvidenceSource
from memkit.models.transcript import ToolCall
from memkit.transcripts.actions.action import Action
from memkit.transcripts.actions.edits import EditLocator
from memkit.transcripts.actions.looks import Looks

Span = tuple[int, int]  # the earliest and the latest tool call that it can have been


@dataclass(frozen=True)
class Look:
    happened: bool | None
    source: EvidenceSource | None = None
    call: int | None = None  # the first that showed the file


@dataclass(frozen=True)
class Timeline:
    calls: Sequence[ToolCall]
    actions: Sequence[Action]
    changes: Sequence[FileChange]
    activity: Activity | None = None  # None in a run of an older memkit
    memory_text: str = ""  # the records, and all that the memory system answered

    def looked_before_editing(self, files: Sequence[str], start: int = 0) -> Look:
        """Whether one of `files` came back from the call `start` on, and before the model first edited."""
        tracked = self.activity.tracked if self.activity else {}
        looks = [Looks(path, tracked.get(path), self.memory_text) for path in files]
        for source in ("observed", "inferred") if self.activity else ("inferred",):
            first, last = self.first_edit(source)
            earliest, latest, undecided = self._turn_start(first), self._turn_start(last), False
            for at in range(self._turn_start(start), latest):
                answers = {getattr(one, source)(self.calls[at], self._actions[at]) for one in looks}
                # A sub-agent's report comes back after its own calls, which may have edited.
                if True in answers and at < earliest and not self._delegates(at):
                    return Look(True, source, at)
                undecided |= bool(answers - {False})
            # Whatever edited outside the transcript, such as a sub-agent, may also have looked.
            unseen = self._delegates(last) or (bool(self._repairs) and last == len(self.calls))
            if not undecided and not unseen:
                return Look(False, source)
        return Look(None)

    def first_edit(self, source: EvidenceSource = "inferred", *, any_file: bool = False) -> Span:
        """The number of calls stands for no edit at all."""
        edits = self._edits if any_file else self._repairs
        found = [
            self._locator.observed(one.first)
            if source == "observed"
            else self._locator.inferred(one, one.first)
            for one in edits
        ]
        none = len(self.calls)
        return min((calls[0] for calls in found), default=none), min(
            (calls[-1] for calls in found), default=none
        )

    def last_edit_of_code(self) -> Span | None:
        edits = [edit for edit in self._repairs if not edit.path.endswith((".md", ".rst"))]
        found = [self._locator.inferred(edit, edit.last, last=True) for edit in edits]
        return (max(calls[0] for calls in found), max(calls[-1] for calls in found)) if found else None

    @cached_property
    def _actions(self) -> list[list[Action]]:
        by_call: list[list[Action]] = [[] for _ in self.calls]
        for action in self.actions:
            by_call[action.call].append(action)
        return by_call

    @cached_property
    def _locator(self) -> EditLocator:
        return EditLocator(self.calls, self._actions, self.activity.session if self.activity else None)

    @cached_property
    def _edits(self) -> list[FileEdit]:
        """Without what a test run or a build left behind, if the agent also edited of its own accord."""
        inferred = [FileEdit(path=one.path, created=one.change == "created") for one in self.changes]
        edits = self.activity.edits if self.activity else inferred
        own = [one for one in edits if not one.created or one.in_solution or self._locator.is_explained(one)]
        return own or edits

    @cached_property
    def _repairs(self) -> list[FileEdit]:
        """The edits that fixed, or tried to fix, the project. A script that reproduces the bug is not one."""
        return [edit for edit in self._edits if not edit.created or edit.in_solution] or self._edits

    def _turn_start(self, at: int) -> int:
        """The model asks for the calls of one turn together, before it has seen any of their results."""
        turn = self.calls[at].turn if at < len(self.calls) else None
        return at if turn is None else next(one for one, call in enumerate(self.calls) if call.turn == turn)

    def _delegates(self, at: int) -> bool:
        return at < len(self.calls) and any(action.delegates for action in self._actions[at])
