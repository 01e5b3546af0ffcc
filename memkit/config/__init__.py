"""Reads a protocol, with the conditions and records that it names."""
