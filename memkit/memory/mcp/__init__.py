"""Runs a memory server in a sandbox of its own, and stands between it and the agent."""
