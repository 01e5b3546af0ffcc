"""unchecked.json: what is known of a run between the agent's end and the result of its check."""

from pydantic import BaseModel

from memkit.models.outcome import Outcome


class Unchecked(BaseModel, frozen=True):
    outcome: Outcome
    # Until the work has been copied into the run folder: the place of its workspace in the temporary folder.
    workspace: str | None = None
