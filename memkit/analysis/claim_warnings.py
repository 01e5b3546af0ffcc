"""The warnings about what one comparison claims."""

from collections.abc import Iterator, Sequence

from memkit.analysis.comparisons import Comparison
from memkit.analysis.effort import effort_text
from memkit.analysis.findings import TaskFinding
from memkit.analysis.groups import Group
from memkit.words import few, points, too_few


def about_the_claim(
    deciding: Comparison | None,
    comparisons: Sequence[Comparison],
    findings: Sequence[TaskFinding],
    groups: Sequence[Group],
    margin: float,
) -> Iterator[str]:
    if not deciding:
        return
    if deciding.driven_by:
        yield deciding.driven_by.explanation
    if deciding.split != "holdout":
        yield (
            "There are no holdout tasks (tasks kept back for the final test), so the verdict rests on dev "
            "tasks, which the setup may have been tuned to."
        )
    if deciding.left_out and deciding.tasks:
        yield (
            f"These tasks were left out of the comparison, because they have {too_few(deciding.fewest_runs)} "
            f"under one of the two conditions: {few(deciding.left_out)}."
        )
    if deciding.decide_on != "pass-rate":
        yield from _about_a_saving(deciding, groups[0], margin)
    elif deciding.size_unknown:
        yield (
            f"The verdict is '{deciding.verdict}', but the 95% interval includes zero, so the size of the "
            "effect is not established."
        )
    elif deciding.verdict == "helps" and (deciding.difference or 0) < margin:
        yield (
            f"The gain of {points(deciding.difference or 0)} points is smaller than the margin of "
            f"{margin * 100:g} points, the least that counts as meaningful."
        )
    own = [one for one in comparisons if one.group == deciding.group and one.difference is not None]
    for one in (one for one in own if groups[0].bears_on(one.condition, deciding.condition)):
        change = (
            f"the pass rate by {points(one.difference or 0)} points on {one.split} tasks (verdict: "
            f"{one.verdict})"
        )
        if one.shows_harm and groups[0].has_stale(one.condition):
            yield f"There are signs of harm under stale memory: {one.condition} moved {change}."
        elif _placebo_matches(groups[0], one, deciding, margin):
            yield (
                f"An unrelated record did about as well as {deciding.condition}, so the gain may not come "
                f"from what the memory says: {one.condition} "
                + (f"moved {change}." if one.decide_on == "pass-rate" else "saved as well.")
            )
        elif one.condition == deciding.condition and one is not deciding and one.verdict == "harms":
            yield (
                f"The dev and holdout tasks disagree: {one.condition} moved {change}."
                if deciding.verdict != "harms"
                else f"Both the dev and the holdout tasks show harm: {one.condition} moved {change}."
            )
    misled = [one for one in findings if one.group == deciding.group and one.finding == "introduced-shortcut"]
    misled = [one for one in misled if groups[0].bears_on(one.condition, deciding.condition)]
    for condition in dict.fromkeys(one.condition for one in misled):
        tasks = [one.task for one in misled if one.condition == condition]
        yield (
            f"{condition} misled the agent: failures with a trace of the outdated advice were more common "
            f"than in the baseline on {few(tasks)}."
        )


def _placebo_matches(group: Group, one: Comparison, deciding: Comparison, margin: float) -> bool:
    if one is deciding or one.split != deciding.split:
        return False
    if not all(held.placebo for held in group.held(one.condition)):
        return False
    if deciding.decide_on == "pass-rate":
        lead = (deciding.difference or 0) - (one.difference or 0)
        return one.verdict == deciding.verdict == "helps" and lead < margin
    own, other = (each.effort.ratio if each.effort else None for each in (deciding, one))
    return one.effort_verdict == deciding.effort_verdict == "saves" and (other or 1) - (own or 1) < margin


def _about_a_saving(deciding: Comparison, group: Group, margin: float) -> Iterator[str]:
    if not (deciding.effort and deciding.effort.ratio and deciding.effort_verdict == "saves"):
        return
    if (saved := 1 - deciding.effort.ratio) < margin:
        yield (
            f"The saving of {saved:.0%} is smaller than the margin of {margin * 100:g}%, the least that "
            "counts as meaningful."
        )
    elif (in_total := 1 - (deciding.effort.total_ratio or 0)) < margin:
        yield (
            f"The saving is {saved:.0%} on a typical task, but {in_total:.0%} in total, which is less than "
            "the margin."
        )
    if (cost := deciding.effort_in("cost")) and cost.verdict == "costs":
        yield f"Despite its saving, {deciding.condition} {effort_text(cost)}."
    if deciding.verdict == "harms" and deciding.is_no_worse:
        yield (
            f"{deciding.condition} moved the pass rate by {points(deciding.difference or 0)} points. That is "
            "within the margin, but is unlikely to be chance."
        )
    runs = (run for run in group.runs if run.condition in (deciding.baseline, deciding.condition))
    if deciding.decide_on == "cost" and any(run.cache_read_tokens or run.cache_write_tokens for run in runs):
        uncached = deciding.effort_in("uncached-cost")
        known = uncached if uncached and uncached.ratio else deciding.effort_in("tokens")
        if not (known and known.verdict == "saves"):
            where = (
                "at uncached prices" if known is uncached else "in tokens, and uncached prices are unknown"
            )
            yield (
                f"The saving of {deciding.condition} may come from prompt caching, which depends on the "
                f"order of the runs: it is not shown {where}."
            )
