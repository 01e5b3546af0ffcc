"""Reads what an agent did and used. Each format has one file."""
