"""Turns a repository's history into a folder of proved fixtures and a protocol."""
