"""Memory systems, memkit's own helper, and the log of an agent's calls to them."""
