"""The rule by which a condition is dropped after a round: for a clear effect, or for futility."""

from collections.abc import Collection, Sequence
from fractions import Fraction

from memkit.analysis.chain_tests import p_of
from memkit.analysis.comparisons import Comparison, compare
from memkit.analysis.effort import Sample
from memkit.analysis.exact import ALPHA, SignFlip
from memkit.analysis.groups import Group
from memkit.analysis.intervals import over_tasks
from memkit.analysis.sequential import History, Looks
from memkit.models.deciding import StopReason

MOST_UNGRADED = 0.1  # of the planned runs; with more, a look decides nothing


def stops_after(group: Group, running: Collection[str], margin: float) -> dict[str, StopReason]:
    """`group` has the rounds so far, and nothing later."""
    found = {}
    for one in compare(group, margin):
        if one.split == group.deciding_split and one.condition in running and _is_complete(one):
            # Holm's correction depends on results that are still to come, and Bonferroni's is never weaker.
            family = 1 if one.primary else len(group.compared) - 1
            if one.decide_on == "pass-rate":
                reason = pass_rate_stop(one.data.history, group.planned_looks, family, bool(one.chains))
            elif _does_harm(one, group.planned_looks, family):
                reason = "effect"
            else:
                reason = _effort_stop(one, family)
            if reason:
                found[one.condition] = reason
    return found


def pass_rate_stop(
    history: History, planned: int, family: int = 1, chains: bool = False
) -> StopReason | None:
    """A study that has stopped cannot go on, so an effect must also have a size and be stable."""
    looks, latest = Looks(history, planned), list(history[-1].values())
    if looks.significant_at(ALPHA / family):
        low, high = over_tasks(list(map(float, latest)), looks.level())
        if not low <= 0 <= high and _is_stable(latest, ALPHA / family, chains):
            return "effect"
    return "futility" if looks.is_futile else None


def _is_stable(differences: Sequence[Fraction], alpha: float, chains: bool) -> bool:
    if chains:
        rests = ([*differences[:place], *differences[place + 1 :]] for place in range(len(differences)))
        return all(p_of(rest) < alpha for rest in (differences, *rests))
    test = SignFlip(differences)
    return all(test.significant_without(one, alpha) for one in sorted({*differences}, key=abs, reverse=True))


def _does_harm(one: Comparison, planned: int, family: int) -> bool:
    """No saving could be recommended after that."""
    is_worse = (one.difference or 0) <= -one.rule.margin
    return is_worse and pass_rate_stop(one.data.history, planned, family, bool(one.chains)) == "effect"


def _effort_stop(one: Comparison, family: int) -> StopReason | None:
    if not (effort := one.effort) or effort.verdict == "withheld":
        return None
    test = Sample.of(one.data, effort.measure).test
    if effort.verdict in ("saves", "costs"):
        # More rounds can narrow the interval of the pass rate only if the conditions differ on some task.
        undecided = effort.verdict == "saves" and not one.is_no_worse and any(one.data.plain)
        is_clear = (effort.p_adjusted or 1) * family < ALPHA and not one.upsets()
        return "effect" if is_clear and (not undecided or one.verdict == "harms") else None
    is_futile = isinstance(test, Looks) and test.is_futile
    return "futility" if is_futile or effort.verdict == "no-meaningful-difference" else None


def _is_complete(one: Comparison) -> bool:
    pair = one.data.pair
    tasks = [task for task in one.data.tasks if {*pair.conditions} <= {*pair.available[task]}]
    graded = sum(len(pair.graded(task, name)) for task in tasks for name in pair.conditions)
    return bool(one.tasks) and graded >= (1 - MOST_UNGRADED) * 2 * len(tasks) * pair.rounds
