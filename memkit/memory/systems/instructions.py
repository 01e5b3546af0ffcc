"""`instructions`: the records are written into the instruction file that the agent loads."""

from collections.abc import Sequence

from memkit.memory.base import Delivery, MemorySystem, as_one_text
from memkit.models.record import ProvenRecord


class Instructions(MemorySystem):
    def deliver(self, records: Sequence[ProvenRecord]) -> Delivery:
        # With no record the file is there all the same, so that only the records differ.
        return Delivery(instructions=as_one_text(records))
