"""What a study decides on, and the looks at which it may stop early."""

from collections.abc import Iterable
from typing import Literal

from pydantic import BaseModel

DEFAULT_MARGIN = 0.15
DecideOn = Literal["pass-rate", "tokens", "cost", "time", "tool-calls"]
StopReason = Literal["effect", "futility"]
# Keys of a run's settings, so that exported runs are still analysed as they were planned.
DECIDE_ON, PLANNED_LOOKS = "decide_on", "planned_looks"


def deciding_split(splits: Iterable[str]) -> str:
    """Holdout tasks give the verdict, if there are any."""
    return "holdout" if "holdout" in splits else "dev"


class Look(BaseModel, frozen=True):
    """The decision after one round of repetitions. It is made once, and never revised."""

    round: int
    at: str
    stopped: dict[str, StopReason]  # by condition
