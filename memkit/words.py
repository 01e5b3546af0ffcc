"""Formats counts and figures for messages and reports."""

from collections.abc import Sequence


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def few(names: Sequence[str], most: int = 8) -> str:
    """Lists the first `most` names, and says how many more there are."""
    listed = ", ".join(names[:most])
    return f"{listed} and {len(names) - most} more" if len(names) > most else listed


def points(share: float) -> str:
    """Formats a share as percentage points. A figure near zero keeps a decimal, so it never reads as +0."""
    return f"{100 * share:+.{1 if abs(share) < 0.01 else 0}f}" if share else "0"


def points_between(interval: tuple[float, float]) -> str:
    return f"{points(interval[0])} to {points(interval[1])}"


def p_value(p: float) -> str:
    # More digits where rounding would put it on the wrong side of 0.05.
    return "<0.001" if p < 0.001 else f"{p:.4f}" if abs(p - 0.05) < 0.001 else f"{p:.3f}"


def too_few(runs: int) -> str:
    """What a task has if it lacks that many graded runs."""
    return f"fewer than {'three' if runs == 3 else 'two'} graded runs" if runs > 1 else "no graded run"


def listed(names: Sequence[str]) -> str:
    return f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else "".join(names)
