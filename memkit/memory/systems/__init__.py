"""One file for each memory system."""
