"""The evidence from which a control's verdict is decided. It does not say which agent ran."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from memkit.memory.call_log import HelperCall
from memkit.models.control import ControlSpec
from memkit.models.entries import SeededStore
from memkit.models.outcome import FileChange
from memkit.models.record import Record
from memkit.models.transcript import Transcript
from memkit.transcripts.actions.action import Action, typed_text
from memkit.transcripts.actions.order import Timeline

Answer = tuple[bool | None, str]  # whether it holds (None if unknown), and a sentence that says why
NO_TRANSCRIPT: Answer = (None, "the agent left no transcript of its actions")


@dataclass(frozen=True)
class Evidence:
    control_spec: ControlSpec
    records: Sequence[Record]  # those that were seeded
    store: Mapping[str, str]  # the store's files at the end of the session
    call_log: Sequence[HelperCall]
    transcript: Transcript | None  # None unless it shows the agent's actions
    actions: Sequence[Action]
    timeline: Timeline
    changes: Sequence[FileChange]
    written: Mapping[str, str]  # the text of each changed file
    spoken: Sequence[str]  # the agent's own messages
    printed: str  # standard output and error
    finished: bool
    passed: bool | None
    trace: bool | None
    reached: Mapping[str, bool | None]  # for each seeded record, whether it reached the agent
    seeded: SeededStore | None = None  # if the store lay outside the project

    def calls(self, command: str) -> Iterator[tuple[str, HelperCall]]:
        """The agent's helper calls with this command, each with a label such as "call log line 3"."""
        for line, call in enumerate(self.call_log, 1):
            if call.by == "agent" and call.command == command:
                yield f"call log line {line}", call

    def cite(self, action: Action) -> str:
        name = self.transcript.tool_calls[action.call].name if self.transcript else ""
        return f"tool call {action.call + 1} ({name} {' '.join(action.paths)[:80]})"

    def cite_call(self, at: int) -> str:
        call = self.timeline.calls[at]
        return f"tool call {at + 1} ({call.name} {' '.join(typed_text(call).split())[:80]})"
