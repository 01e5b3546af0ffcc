"""Studies: the protocol, its plan, the runner, and the store of runs."""
