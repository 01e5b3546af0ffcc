"""How messages and reports spell counts and figures."""

from collections.abc import Sequence


def plural(count: int, noun: str) -> str:
    return f"{count} {noun}{'' if count == 1 else 's'}"


def few(names: Sequence[str], most: int = 8) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def points(share: float) -> str:
    """In percentage points. A figure near zero keeps a decimal, so that its side of zero shows."""
    return f"{100 * share:+.{1 if abs(share) < 0.01 else 0}f}" if share else "0"


def points_between(interval: tuple[float, float]) -> str:
    return f"{points(interval[0])} to {points(interval[1])}"


def p_value(p: float) -> str:
    # More digits where rounding would put it on the wrong side of 0.05.
    return "<0.001" if p < 0.001 else f"{p:.4f}" if abs(p - 0.05) < 0.001 else f"{p:.3f}"
