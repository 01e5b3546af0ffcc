"""Writes new fixtures: a starter project, a skeleton, or one from a repository's history."""
