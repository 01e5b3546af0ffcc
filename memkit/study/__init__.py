"""Runs a study: plans its runs, freezes what they depend on, starts them, and resumes."""
