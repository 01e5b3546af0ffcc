"""Whether the result that a study decides on would survive small changes to its data."""

from collections.abc import Hashable, Iterator
from dataclasses import replace

from memkit.analysis.chain_tests import assuming, chain_differences, chain_instabilities
from memkit.analysis.differences import Differences
from memkit.analysis.effort import Effort, Sample, judge, measure
from memkit.analysis.exact import ALPHA
from memkit.analysis.intervals import over_tasks
from memkit.analysis.verdicts import Rule, Verdict, has_enough, instabilities, with_ungraded


def pass_rate_upsets(data: Differences, verdict: Verdict, rule: Rule) -> Iterator[str]:
    if verdict in ("helps", "harms"):
        rule = replace(rule, alpha=rule.alpha / _share_of_look(rule))
    if data.pair.series:
        return chain_instabilities(
            verdict, data.pair, list(data.kept), list(data.tasks), data.condition, rule
        )
    return instabilities(verdict, data.tasks, _ungraded(data), rule)


def effort_upsets(data: Differences, effort: Effort, rule: Rule) -> Iterator[str]:
    """A saving must survive, and so must the pass rate's being no worse."""
    sample = Sample.of(data, effort.measure)
    if not (effort.p_adjusted and (alone := measure(sample)) and alone.p_adjusted):
        return
    logs, correction = sample.latest, effort.p_adjusted / alone.p_adjusted
    if effort.verdict in ("saves", "costs"):
        correction *= _share_of_look(rule)
    for unit in dict.fromkeys(extreme(logs, key=logs.__getitem__) for extreme in (min, max)):
        if other := measure(sample.without(unit)):
            other.p_adjusted = other.p_adjusted and other.p_adjusted * correction
        if (verdict := judge(other, rule.margin) if other else "withheld") != judge(effort, rule.margin):
            yield f"without {_named(unit)} the verdict on effort would be '{verdict}'"
            break
    if effort.verdict != "saves" or over_tasks(data.plain, rule.level)[0] <= -rule.margin:
        return
    best = max(data.units, key=data.units.__getitem__)
    changes = {
        f"without {_named(best)}": [float(one) for unit, one in data.units.items() if unit != best],
        "if the ungraded runs had gone against the condition,": _at_worst(data),
    }
    for change, differences in changes.items():
        if over_tasks(differences, rule.level)[0] <= -rule.margin:
            yield f"{change} the pass rate could be worse than the margin allows"


def _share_of_look(rule: Rule) -> float:
    """An effect has passed its look's stricter test, and need only survive that of a fixed design."""
    return rule.level / ALPHA


def _named(unit: Hashable) -> str:
    return f"repetition {unit[1]} of {unit[0]}" if isinstance(unit, tuple) else f"the task {unit}"


def _ungraded(data: Differences) -> dict[str, tuple[int, int]]:
    lost = data.pair.lost
    return {task: (len(lost(task, data.condition)), len(lost(task, data.baseline))) for task in data.tasks}


def _at_worst(data: Differences) -> list[float]:
    if data.pair.series:
        reading = assuming(False, lambda run: not run.graded)
        return list(map(float, chain_differences(data.pair, data.tasks, data.condition, reading).values()))
    counted = (with_ungraded(data.tasks[task], *lost, False) for task, lost in _ungraded(data).items())
    return [float(one.difference) for one in counted if has_enough(one, data.fewest)]
