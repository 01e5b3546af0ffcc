"""Finds the tasks on which an agent leaves room for memory to help."""
