"""One session: lay out a workspace, run the agent, check its work, and leave the raw evidence."""
