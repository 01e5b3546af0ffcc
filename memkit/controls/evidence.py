"""The evidence that a judge may use. Which agent ran is not part of it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from memkit.memory.call_log import HelperCall
from memkit.models.control import ControlSpec
from memkit.models.outcome import FileChange
from memkit.models.record import Record
from memkit.models.transcript import Transcript
from memkit.transcripts.actions.action import Action

Answer = tuple[bool | None, str]  # whether it holds, and the evidence or the reason that there is none
NO_TRANSCRIPT: Answer = (None, "the agent left no transcript of its actions")


@dataclass(frozen=True)
class Evidence:
    control_spec: ControlSpec
    records: Sequence[Record]  # those that were seeded
    store: Mapping[str, str]  # as it was left
    call_log: Sequence[HelperCall]
    transcript: Transcript | None  # None unless it shows the agent's actions
    actions: Sequence[Action]
    changes: Sequence[FileChange]
    written: Mapping[str, str]  # the text of each changed file
    spoken: Sequence[str]  # the agent's own messages
    printed: str  # standard output and error
    finished: bool
    passed: bool | None
    trace: bool | None
    reached: Mapping[str, bool | None]  # for each seeded record, whether it reached the agent

    def calls(self, command: str) -> Iterator[tuple[str, HelperCall]]:
        """The agent's helper calls of one kind, each with the name of its line."""
        for line, call in enumerate(self.call_log, 1):
            if call.by == "agent" and call.command == command:
                yield f"tape line {line}", call

    def cite(self, action: Action) -> str:
        name = self.transcript.tool_calls[action.call].name if self.transcript else ""
        return f"tool call {action.call + 1} ({name} {' '.join(action.paths)[:80]})"
