"""Turns a run folder into one row of observations. Nothing else goes in, and no model is needed."""
