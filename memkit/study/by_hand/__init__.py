"""Runs whose agent the evaluator starts."""
