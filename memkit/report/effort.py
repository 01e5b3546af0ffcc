"""What the report says of the verdicts on effort."""

from memkit.analysis.comparisons import Comparison
from memkit.analysis.effort import MEASURE_NAMES, Effort, effort_text
from memkit.report.model import Report
from memkit.report.text import NOT_AVAILABLE, Section
from memkit.words import p_value, plural

READINGS = {
    "saves": "which is a saving",
    "costs": "which is more than chance would explain",
    "no-meaningful-difference": "which is no meaningful difference",
    "inconclusive": "which is inconclusive",
}


def sentences(one: Comparison) -> str:
    if not (one.effort and one.effort.ratio):
        return f"There is no verdict on effort, because {why_unknown(one)}."
    why = f": {one.effort.note}" if one.effort.note and one.effort_verdict == "inconclusive" else ""
    return f"It {effort_text(one.effort)}, {READINGS[one.effort_verdict]}{why}.{_prices(one)}"


def as_measured(one: Comparison) -> str:
    """For a study that supports no claim."""
    if not (one.effort and one.effort.ratio):
        return f"The effort of {one.condition} has no verdict, because {why_unknown(one)}."
    return (
        f"In these runs, against {one.baseline}, {one.condition} {effort_text(one.effort)}, "
        f"{READINGS[one.effort_verdict]}.{_prices(one)}"
    )


def why_unknown(one: Comparison) -> str:
    measure = "effort" if one.decide_on == "pass-rate" else MEASURE_NAMES[one.decide_on]
    return one.effort.note if one.effort else f"no run has a figure for its {measure}"


def _prices(one: Comparison) -> str:
    cost, uncached = (
        found.ratio if (found := one.effort_in(key)) else None for key in ("cost", "uncached-cost")
    )
    text = f" Its cost was {cost:.2f} times the baseline's." if cost and one.effort_measure != "cost" else ""
    if uncached and f"{uncached:.2f}" != f"{cost or 0:.2f}":
        text += f" At uncached prices the ratio of costs is {uncached:.2f}."
    return text


def ratio_text(one: Effort | None) -> str:
    if not (one and one.ratio):
        return NOT_AVAILABLE
    return f"{one.ratio:.2f}" + (" ({:.2f} to {:.2f})".format(*one.interval) if one.interval else "")


def verdicts(report: Report) -> Section:
    rows, remarks = [], []
    for one in report.comparisons:
        for effort in one.efforts:
            name = MEASURE_NAMES[effort.measure]
            star = " *" if effort.measure == one.effort_measure else ""
            p = NOT_AVAILABLE if effort.p_adjusted is None else p_value(effort.p_adjusted)
            total = f"{effort.total_ratio:.2f}" if effort.total_ratio else NOT_AVAILABLE
            rows.append([one.split, one.condition, name + star, ratio_text(effort), total, p, effort.verdict])
            if effort.note:
                remarks.append(f"For the {name} of {one.condition} on {one.split} tasks, {effort.note}.")
            elif unknown := effort.missing + effort.baseline_missing:
                rows[-1][3] += f", {plural(unknown, 'run')} unknown"
    legend = (
        "The ratio is the condition's effort divided by the baseline's on a typical task, with a 95% "
        "interval. It includes any sessions in which the agent wrote the memory. A saving must also show "
        "among the runs that passed, in the total, and whatever the unknown figures were. A star (*) marks "
        "the measure that gives the comparison its verdict on effort. The verdicts are not corrected for "
        "the number of measures."
    )
    headers = ["split", "condition", "measure", "ratio", "in total", "p", "verdict"]
    return Section("Does it save effort?", " ".join([legend, *remarks]), headers, rows)
