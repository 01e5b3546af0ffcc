"""Finds the tool call that made an edit which the filesystem showed."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from posixpath import basename

from memkit.models.activity import FileEdit, Period
from memkit.models.transcript import ToolCall
from memkit.passages import normalise
from memkit.transcripts.actions.action import Action, typed_text

ROUNDING_S = 0.001  # agents give their times in milliseconds


@dataclass(frozen=True)
class EditLocator:
    """Each method gives the calls that may have made the edit, in order. It is never empty.

    The number of calls stands for something after the last of them, which the transcript does not show.
    """

    calls: Sequence[ToolCall]
    actions: Sequence[Sequence[Action]]  # for each call
    session: Period | None

    def observed(self, when: Period | None) -> list[int]:
        """The calls that were running at that time, or all of them if that is not known."""
        everything = list(range(len(self.calls)))
        if not any(map(self._may_write, everything)):
            everything.append(len(self.calls))
        if not (when and self._clock_agrees()):
            return everything
        running = [
            at for at, (start, end) in enumerate(self._periods()) if start <= when[1] and when[0] <= end
        ]
        # A call that starts a sub-agent is running for as long as the sub-agent's own calls are.
        running = [at for at in running if not any(self._encloses(at, other) for other in running)]
        surely = any(self.calls[at].started_at and self.calls[at].ended_at for at in running)
        return running if surely or any(map(self._may_write, running)) else everything

    def inferred(self, edit: FileEdit, when: Period | None, last: bool = False) -> list[int]:
        """Narrows those down by what each call asked for."""
        possible = self.observed(when)
        if len(possible) == 1:
            return possible
        writers = [at for at in possible if self._may_write(at, edit.path)]
        if certain := [at for at in writers if self._writes(at, edit)]:
            if not last:
                return certain[:1]
            return [certain[-1], *(at for at in writers if at > certain[-1] and self._mentions(at, edit))]
        return writers or [at for at in possible if self._may_write(at)] or possible

    def is_explained(self, edit: FileEdit) -> bool:
        """Whether a call asked for this edit. A new file that none asked for may be left by a test run."""
        return any(self._writes(at, edit) for at in range(len(self.calls)))

    def _periods(self) -> list[Period]:
        return [
            ((call.started_at or -math.inf) - ROUNDING_S, (call.ended_at or math.inf) + ROUNDING_S)
            for call in self.calls
        ]

    def _clock_agrees(self) -> bool:
        """A transcript's times are of no use if they lie outside the session, as with a wrong time zone."""
        times = [time for call in self.calls for time in (call.started_at, call.ended_at) if time]
        began, ended = self.session or (math.inf, -math.inf)
        return bool(times) and began - 1 <= min(times) and max(times) <= ended + 1

    def _encloses(self, outer: int, inner: int) -> bool:
        one, other = self.calls[outer], self.calls[inner]
        delegates = any(action.delegates for action in self.actions[outer])
        return delegates and outer < inner and one.turn != other.turn and self._may_write(inner)

    def _may_write(self, at: int, path: str | None = None) -> bool:
        return at < len(self.calls) and any(action.may_write(path) for action in self.actions[at])

    def _mentions(self, at: int, edit: FileEdit) -> bool:
        return basename(edit.path) in typed_text(self.calls[at])

    def _writes(self, at: int, edit: FileEdit) -> bool:
        """It is an edit of that file, or it runs a script which has the file's name and its new words."""
        actions = self.actions[at]
        if any(one.kind == "edit" and (not one.paths or one.names_or_holds(edit.path)) for one in actions):
            return True
        if not (edit.new_words and any(one.kind == "opaque" for one in actions) and self._mentions(at, edit)):
            return False
        typed = set(normalise(typed_text(self.calls[at])).split())
        return all(word in typed for word in edit.new_words)
