"""The report's ranking, and its comparisons of one memory system with another."""

from collections.abc import Collection, Sequence
from itertools import combinations

from memkit.analysis.effort import MEASURE_NAMES
from memkit.analysis.ranking import Pairwise, Ranked
from memkit.report import effort
from memkit.report.claims import difference_text
from memkit.report.figures import percent_between
from memkit.report.headline import names_text
from memkit.report.model import Report
from memkit.report.text import NOT_AVAILABLE, Section
from memkit.words import p_value, plural

RATIOS = {
    "tokens": "tokens_ratio",
    "cost": "cost_ratio",
    "uncached": "uncached_cost_ratio",
    "time": "time_ratio",
    "calls": "tool_calls_ratio",
}


def ratios_known(report: Report) -> dict[str, str]:
    """The columns that hold a ratio for some condition."""
    compared = [one for one in report.ranking if one.verdict != "baseline"]
    return {name: key for name, key in RATIOS.items() if any(getattr(one, key) for one in compared)}


def basis(report: Report) -> str:
    """Such as: by pass rate on 20 holdout tasks."""
    decide_on = report.groups[0].decide_on if report.groups else "pass-rate"
    tasks = plural(max(one.tasks for one in report.ranking), report.ranking[0].split + " task")
    return f"by {MEASURE_NAMES.get(decide_on, 'pass rate')} on {tasks}"


def name_of(one: Ranked, report: Report) -> str:
    """A pass rate on fewer tasks cannot be set beside the others without a word."""
    is_partial = one.tasks < max(other.tasks for other in report.ranking)
    return f"{one.condition} ({plural(one.tasks, 'task')})" if is_partial else one.condition


def table(report: Report) -> Section:
    ratios = ratios_known(report)
    headers = ["#", "condition", "pass rate", "difference", "verdict", *ratios, "effort"]
    rows = [
        [
            *(str(place), name_of(one, report), _pass_rate(one)),
            *(
                ("", "baseline")
                if one.verdict == "baseline"
                else (difference_text(one.difference, one.interval), one.verdict)
            ),
            *(f"{ratio:.2f}" if (ratio := getattr(one, key)) else NOT_AVAILABLE for key in ratios.values()),
            "" if one.verdict == "baseline" else one.effort_verdict,
        ]
        for place, one in enumerate(report.ranking, 1)
    ]
    legend = rows and (
        f"The conditions are ranked {basis(report)}. The pass rate and its difference from the baseline, in "
        "percentage points, each have a 95% interval. The other figures are ratios to the baseline's, so one "
        "below 1 is less effort."
        + (" 'Uncached' is the cost if nothing had come from a prompt cache." if "uncached" in ratios else "")
        + "".join(f" {sentence}" for sentence in (stops(report), told_apart(report)) if sentence)
    )
    return Section("Ranking", legend or "", headers, rows)


def _pass_rate(one: Ranked) -> str:
    if one.pass_rate is None:
        return NOT_AVAILABLE
    return f"{one.pass_rate:.0%} ({percent_between(one.pass_rate_interval)})"


def stops(report: Report) -> str:
    stopped: dict[str, list[str]] = {}
    for name, one in report.ranked_comparisons.items():
        if one.stopped:
            reason = "for futility" if one.stopped == "futility" else "for its effect"
            stopped.setdefault(f"after round {one.rounds}, {reason}", []).append(name)
    text = "; ".join(f"{names_text(names)} {when}" for when, names in stopped.items())
    return text and f"Stopped early, as planned: {text}."


def told_apart(report: Report) -> str:
    """It names pairs, since A may beat C although neither can be told apart from B."""
    if not (compared := [one for one in report.pairwise if one.tasks]):
        return ""
    beaten: dict[str, list[str]] = {}
    for one in (one for one in compared if one.winner):
        beaten.setdefault(one.winner or "", []).append(one.second if one.winner == one.first else one.first)
    winners: dict[tuple[str, ...], list[str]] = {}
    for name, losers in beaten.items():
        winners.setdefault(tuple(losers), []).append(name)
    names = [one.condition for one in report.ranking if one.candidate]
    level = {frozenset((one.first, one.second)) for one in compared if not one.winner}
    alike = "; ".join(map(names_text, _alike(names, level)))
    if not winners:
        return f"Head to head, {alike} cannot be told apart."
    wins = "; ".join(f"{names_text(own)} beat {names_text(losers)}" for losers, own in winners.items())
    return f"Head to head, {wins}." + (f" Cannot be told apart: {alike}." if alike else "")


def _alike(names: Sequence[str], level: Collection[frozenset[str]]) -> list[list[str]]:
    """Sets in which every pair is `level`. Together they hold every such pair."""
    sets: list[list[str]] = []
    for pair in combinations(names, 2):
        if frozenset(pair) in level and not any({*pair} <= {*one} for one in sets):
            found = list(pair)
            for name in names:
                if name not in found and all(frozenset((name, one)) in level for one in found):
                    found.append(name)
            sets.append([name for name in names if name in found])
    return sets


def head_to_head(report: Report) -> Section:
    has_effort = any(one.effort for one in report.pairwise)
    rows = [
        [
            *(one.first, one.second, difference_text(one.difference, one.interval)),
            NOT_AVAILABLE if one.p_adjusted is None else p_value(one.p_adjusted),
            _reading(one),
            *([_effort(one)] if has_effort else []),
        ]
        for one in report.pairwise
    ]
    legend = (
        "The difference is the first's pass rate minus the second's, in percentage points. The p-values "
        f"(Holm) and the 95% intervals (Bonferroni) allow for {plural(len(rows), 'comparison')}. That two "
        "systems cannot be told apart does not show that they are equal: the interval says how far apart "
        "they may be. It is more cautious than the test, so it can include zero although one system is "
        "better."
    )
    if has_effort:
        legend += " The effort is the first's divided by the second's."
    headers = ["first", "second", "difference", "p", "pass rate", *(["effort"] if has_effort else [])]
    return Section("Head to head", legend, headers, rows)


def _reading(one: Pairwise) -> str:
    return {
        "helps": "first is better",
        "harms": "second is better",
        "no-meaningful-difference": "no meaningful difference",
        "inconclusive": "cannot be told apart",
        "withheld": "no verdict",
    }[one.verdict]


def _effort(one: Pairwise) -> str:
    if not (one.effort and one.effort.ratio):
        return NOT_AVAILABLE
    return f"{MEASURE_NAMES[one.effort.measure]} {effort.ratio_text(one.effort)}, {one.effort_verdict}"
