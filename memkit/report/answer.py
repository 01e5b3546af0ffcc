"""The answer in plain sentences: what helped, at what cost, what may be recommended, and what to do next."""

from collections.abc import Iterator

from memkit.analysis.comparisons import Comparison
from memkit.analysis.decisions import Decision
from memkit.analysis.effort import MEASURE_NAMES
from memkit.analysis.knowledge import parts_of_verdict
from memkit.analysis.support import NOT_ENOUGH, every_run_passed, next_step
from memkit.report.headline import names_text
from memkit.report.knowledge import kind_text
from memkit.report.model import Report
from memkit.report.summary import contrary_evidence, not_from_memory, too_easy
from memkit.words import listed, plural, points, points_between


def answer_of(report: Report) -> list[str]:
    """The last two sentences say what may be recommended, and what to do next."""
    group = next(iter(report.groups), None)
    sentences = [too_easy(group)] if group and every_run_passed(group) else []
    sentences += [_effect(one, decision, report) for one, decision in report.candidates]
    sentences += [*_stale(report), *_mix(report)]
    if not report.high_risks:
        sentences += contrary_evidence(report)
    return [*sentences, _recommendation(report), f"Next: {_next_step(report)}"]


def _effect(one: Comparison, decision: Decision, report: Report) -> str:
    if one.difference is None or not one.interval:
        return f"{one.condition} has no graded {one.split} runs to compare with those of {one.baseline}."
    size, interval = points(one.difference).lstrip("+-"), points_between(one.interval)
    if decision.high_risks:
        effect = f"differed in pass rate by {points(one.difference)} points ({interval})"
    elif one.no_room:
        effect = f"{'passed' if _passes(one) else 'failed'} every run, as did {one.baseline}"
    elif one.verdict in ("helps", "harms"):
        effect = (
            f"{'raised' if one.verdict == 'helps' else 'lowered'} the pass rate by {size} points ({interval})"
        )
    else:
        kind = "clear" if one.verdict == "inconclusive" else "meaningful"
        effect = f"had no {kind} effect on the pass rate ({interval} points)"
    text = f"{one.condition} {effect}{_effort(one, is_claim=not decision.high_risks)}."
    if one.verdict == "helps" and not report.groups[0].shows_memory(one.condition):
        text += " " + not_from_memory(report.groups[0], one)
    return text


def _passes(one: Comparison) -> bool:
    return any(counts.passed for counts in one.data.kept.values())


def _effort(one: Comparison, is_claim: bool) -> str:
    if not ((effort := one.effort) and effort.ratio):
        return "; its effort is unknown" + _rises(one)
    measure, verdict = MEASURE_NAMES[effort.measure], one.effort_verdict if is_claim else None
    total = effort.total_ratio or 1
    if verdict == "saves":
        text = f", and saved {1 - effort.ratio:.0%} of the {measure}"
        text += f" on a typical task ({1 - total:.0%} in total)" if effort.total_differs else ""
    elif verdict == "no-meaningful-difference":
        text = f", for about the same {measure}"
    else:
        text = f", at {effort.ratio:.2f} times the {measure}"
        text += f" on a typical task ({total:.2f} in total)" if effort.total_differs else ""
    if verdict == "inconclusive":
        text += (
            f", which does not count, since {effort.note}" if effort.note else ", which is no clear change"
        )
    return text + _rises(one)


def _rises(one: Comparison) -> str:
    return "".join(
        f", but at {rise.ratio:.2f} times the {MEASURE_NAMES[rise.measure]}" for rise in one.other_rises
    )


def _stale(report: Report) -> Iterator[str]:
    shown = {one.condition for one, _ in report.candidates}
    stale = {
        name: one
        for name, one in report.ranked_comparisons.items()
        if one.tasks and name not in shown and report.groups[0].has_stale(name)
    }
    if worse := [one for one in stale.values() if one.shows_harm]:
        falls = [
            f"{points(one.difference or 0).lstrip('-')} points under {one.condition}" for one in worse[::-1]
        ]
        chance = "" if all(one.verdict == "harms" for one in worse) else ", though chance is not ruled out"
        yield f"With stale records the pass rate fell by {listed(falls)}{chance}."
    elif misled := {
        one.task for one in report.findings if one.finding == "introduced-shortcut" and one.condition in stale
    }:
        yield f"Stale records misled the agent on {plural(len(misled), 'task')}."
    elif any(counts.baseline_passed for one in stale.values() for counts in one.data.kept.values()):
        yield "Stale records did not clearly lower the pass rate."
    elif stale:
        yield "The baseline passed no run, so stale records could not lower the pass rate."


def _mix(report: Report) -> Iterator[str]:
    """A mean over told and findable tasks depends on how many there are of each."""
    best = next((one for one, decision in report.candidates if not decision.high_risks), None)
    parts = parts_of_verdict(report.by_knowledge, best)
    if best and any(one.knowledge for one in parts):
        figures = [
            f"{points(one.difference or 0)} points on {plural(one.compared, kind_text(one) + ' task')}"
            for one in parts
        ]
        told = (
            " A told task needs its lesson by design."
            if any(one.knowledge == "told" for one in parts)
            else ""
        )
        yield f"For {best.condition} that is {listed(figures)}.{told}"


def _recommendation(report: Report) -> str:
    decisions = [decision for _, decision in report.candidates]
    if all(one.high_risks for one in decisions):
        risks = report.high_risks or (decisions[0].high_risks if decisions else [])
        return (
            f"Nothing may be recommended: {'; '.join(risks) or 'no condition is compared with a baseline'}."
        )
    allowed = [one.condition for one in decisions if one.allows_deployment]
    held: dict[str, list[str]] = {}
    for one in decisions:
        if one.recommendation.intent == "deploy" and not (one.allows_deployment or one.high_risks):
            reasons = ["there are warnings"] if one.warnings else []
            reasons += [] if one.decision_stable else ["the verdict is not stable"]
            held.setdefault(listed(reasons), []).append(one.condition)
    sentences = [f"You may recommend {names_text(allowed)}."] if allowed else []
    sentences += [
        f"Do not recommend {names_text(names)} without a manual review, since {reason}."
        for reason, names in held.items()
    ]
    if sentences:
        return " ".join(sentences)
    subject = decisions[0].condition if len(decisions) == 1 else "any of them"
    decide_on = report.groups[0].decide_on
    basis = f" This study decides on {MEASURE_NAMES[decide_on]}." if decide_on != "pass-rate" else ""
    return f"These runs do not support recommending {subject}.{basis}"


def _planned_runs(report: Report) -> int:
    group = next(iter(report.groups), None)
    cells = (cell for cell in report.tasks if group and (cell.group, cell.source) == (group.label, "run"))
    return sum(cell.planned or 0 for cell in cells)


def _next_step(report: Report) -> str:
    decisions = [decision for _, decision in report.candidates]
    if report.calibration:
        return "run a study with a real agent. `memkit init` writes a protocol for one."
    if allowed := [one.condition for one in decisions if one.allows_deployment]:
        alike = [
            pair.second
            for pair in report.pairwise
            if pair.first == allowed[0] and pair.second in allowed and not pair.winner
        ]
        choice = (
            f"choose between {names_text([allowed[0], *alike])} by effort and upkeep, and " if alike else ""
        )
        return f"{choice}share the page that `memkit report --format html` makes."
    own = [cell for cell in report.tasks if cell.source == "run"]
    is_spoilt = any(run.status == "invalid" for run in report.runs)
    if sum(cell.graded for cell in own) < _planned_runs(report) and not is_spoilt:
        return (
            "finish the study. Repeat the `memkit run` command, with --retry-errors if runs ended in errors."
        )
    sound = [one for one in decisions if not one.high_risks]
    if held := next((one for one in sound if one.recommendation.intent == "deploy"), None):
        if report.groups[0].source == "import":
            return "have a person review the runs. Imported runs never pass the gate by themselves."
        if held.warnings:
            option = "" if held.primary else f" --condition {held.condition}"
            return f"deal with the warnings. `memkit assess STUDY{option}` lists those for {held.condition}."
        return "run more tasks, so that no single task or ungraded run decides the verdict."
    if not sound:
        best, risks = next(
            ((one, own.high_risks) for one, own in report.candidates), (None, report.high_risks)
        )
        return f"{next_step(best, report.groups, report.margin, risks)}."
    if unsettled := next((one for one in sound if one.recommendation.intent == "collect_more_data"), None):
        return unsettled.recommendation.explanation.removeprefix(NOT_ENOUGH)
    return "read some of the runs with `memkit show`, to see why memory did not help."
