"""Formats a rate, such as 2/3, and a spread, such as 1 / 4 / 9."""

from memkit.analysis.rates import Rate, Spread
from memkit.report.text import NOT_AVAILABLE


def unknown_text(known: int, graded: int) -> str:
    return f", {graded - known} unknown" if graded > known else ""


def inferred_text(runs: int) -> str:
    return f" [{runs} inferred]" if runs else ""


def rate_text(rate: Rate | None, graded: int = 0) -> str:
    if not rate:
        return NOT_AVAILABLE
    return f"{rate.count}/{rate.n}" + unknown_text(rate.n, graded)


def percent_between(interval: tuple[float, float] | None) -> str:
    return f"{100 * interval[0]:.0f}-{interval[1]:.0%}" if interval else NOT_AVAILABLE


def spread_text(spread: Spread | None, graded: int, decimals: int | None) -> str:
    if not spread:
        return NOT_AVAILABLE
    figures = " / ".join(
        f"{value:g}"
        if decimals is None or (not decimals and value % 1 and value < 10)
        else f"{value:.{decimals}f}"
        for value in (spread.min, spread.median, spread.max)
    )
    return figures + (f" (n={spread.n}){unknown_text(spread.n, graded)}" if graded > spread.n else "")
