"""The memory system: the store and its helper command, the skill text, and the tape of calls."""
