"""What memkit needs to know about a format in which an agent writes JSON events."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from memkit.models.transcript import ToolCall
from memkit.transcripts.events import Node
from memkit.transcripts.partial import PartialTranscript


@dataclass(frozen=True)
class EventFormat:
    # One event of the agent's standard output.
    read_output: Callable[[Node, PartialTranscript], None]
    # One event of the log that the agent keeps for itself, and how to tell such a log from the output.
    read_log: Callable[[Node, PartialTranscript], None] = lambda event, partial: None
    is_log: Callable[[Node], bool] = lambda event: False
    # One file's events as the newest version would write them, or None if they are not understood.
    upgrade: Callable[[Sequence[Node]], Sequence[Node] | None] = lambda events: events
    # Whether the events of a log are a sub-agent's.
    is_subagent: Callable[[Sequence[Node]], bool] = lambda events: False
    # Whether a tool call that did not fail starts a new sub-agent.
    delegates: Callable[[ToolCall], bool] = lambda call: False
    # What an agent that was cut off wrote to standard error after its last output.
    read_errors: Callable[[str, PartialTranscript], None] = lambda text, partial: None
