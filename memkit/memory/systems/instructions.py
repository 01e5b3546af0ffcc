"""`instructions`: the records are written into the instruction file that the agent loads."""

from collections.abc import Sequence

from memkit.memory.base import Delivery, MemorySystem
from memkit.models.record import Record, as_one_text


class Instructions(MemorySystem):
    def deliver(self, records: Sequence[Record]) -> Delivery:
        # With no record the file is there all the same, so that only the records differ.
        return Delivery(instructions=as_one_text(records))
