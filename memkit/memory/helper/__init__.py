"""The `memory` command. It is copied into each session, so it imports the standard library alone."""
