"""Puts the records where Claude Code keeps its own memory, which only a look at its requests can confirm."""

import memkit

FOLDER = ".notes"


class ClaudeMemory(memkit.MemorySystem):
    padding: int = 0  # lines before the records

    def default_skill(self):
        return ""

    def deliver(self, records):
        lines = ["- An old note.\n" * self.padding, *(record.markdown for record in records)]
        return memkit.Delivery({f"{FOLDER}/MEMORY.md": "".join(lines)})
