"""Counts and spread over many runs. No input or output happens here."""
