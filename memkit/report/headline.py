"""One line that gives the verdict on every condition that somebody might deploy."""

from collections.abc import Sequence

from memkit.analysis.comparisons import Comparison
from memkit.analysis.effort import MEASURE_NAMES
from memkit.analysis.support import every_run_passed
from memkit.report.model import Report
from memkit.words import few, listed

LONGEST_LIST = 70  # characters
# For one condition, and for several.
VERBS = {
    "helps": ("helps", "help"),
    "harms": ("harms", "harm"),
    "no-meaningful-difference": ("makes no meaningful difference", "make no meaningful difference"),
    "inconclusive": ("is inconclusive", "are inconclusive"),
    "withheld": ("has no verdict", "have no verdict"),
    "saves": ("saves {}", "save {}"),
    "costs": ("takes more {}", "take more {}"),
    "costs-money": ("costs more", "cost more"),
    "saves-money": ("costs less", "cost less"),
}
ALONE = {
    "no-meaningful-difference": "No meaningful difference",
    "inconclusive": "Inconclusive",
    "withheld": "No verdict",
}


def headline_of(report: Report) -> str:
    if report.calibration:
        return "Calibration only: no verdict on memory"
    if report.controls and not report.tasks:
        return "Controls only: no verdict on memory"
    sound = [one for one, decision in report.candidates if not decision.high_risks]
    if not sound:
        return "No claim can be made"
    group, verdicts = report.groups[0], {one.condition: str(one.verdict) for one in sound}
    verdicts |= {one.condition: "withheld" for one, decision in report.candidates if decision.high_risks}
    stale = [one for name, one in report.ranked_comparisons.items() if group.has_stale(name)]
    verdicts |= {one.condition: "harms" for one in stale if one.verdict == "harms"}
    clear, unclear = (_clauses(verdicts, keys) for keys in (["helps", "harms"], list(ALONE)))
    effort = _effort_clauses(sound)
    if every_run_passed(group):
        headline = "; ".join(["Every run passed, so the pass rate shows nothing", *effort])
    elif len(verdicts) == 1 and not (clear or effort):
        headline = ALONE[sound[0].verdict]
    elif effort and (not clear or group.decide_on != "pass-rate"):
        headline = "; ".join([*effort, "on pass rate, " + "; ".join([*clear, *unclear])])
    else:
        headline = "; ".join([*clear, *unclear, *effort])
    return headline + _reservation(report, sound)


def _reservation(report: Report, sound: Sequence[Comparison]) -> str:
    text = " on tasks chosen by screening" if report.screened else ""
    clear = [one for one in sound if one.verdict in ("helps", "harms")]
    if narrow := [one for one in clear if one.covers == "these-series"]:
        text += " on this series" if narrow[0].series == 1 else " on these series"
    if driven := {one.condition: one.driven_by.causes for one in sound if one.driven_by}:
        is_alone = len(report.candidates) == 1 and not _effort_clauses(sound)
        what = "this result" if is_alone else f"the pass rate of {names_text(list(driven))}"
        return f"{text}, but {next(iter(driven.values()))} may drive {what}"
    if any(one.verdict == "helps" and not report.groups[0].shows_memory(one.condition) for one in clear):
        return f"{text}, but that does not show a gain from memory"
    return text


def _effort_clauses(comparisons: Sequence[Comparison]) -> list[str]:
    verdicts: dict[str, dict[str, str]] = {}
    for one in comparisons:
        for effort in filter(None, (one.effort, *one.other_rises)):
            money = "-money" if effort.measure == "cost" else ""
            verdicts.setdefault(effort.measure, {})[one.condition] = effort.verdict + money
    keys = ["saves", "saves-money", "costs", "costs-money"]
    return [
        clause for measure, own in verdicts.items() for clause in _clauses(own, keys, MEASURE_NAMES[measure])
    ]


def _clauses(verdicts: dict[str, str], keys: Sequence[str], measure: str = "") -> list[str]:
    found = {key: [name for name, verdict in verdicts.items() if verdict == key] for key in keys}
    return [
        f"{names_text(names)} {VERBS[key][len(names) > 1].format(measure)}"
        for key, names in found.items()
        if names
    ]


def names_text(names: Sequence[str]) -> str:
    """Long lists are cut, so that the rest of their sentence still fits."""
    texts = [listed(names), *(few(names, most) for most in range(len(names) - 1, 0, -1))]
    return next((text for text in texts if len(text) <= LONGEST_LIST), texts[-1])
