"""Runs untrusted programs: what they can see, how they end, and what of their output is kept."""
