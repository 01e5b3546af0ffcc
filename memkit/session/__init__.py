"""One session: prepare a workspace, run the agent, check its work, and leave the raw evidence."""
