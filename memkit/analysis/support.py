"""How far a study's runs support a claim."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Literal

from pydantic import BaseModel

from memkit.analysis.comparisons import Comparison
from memkit.analysis.findings import TaskFinding
from memkit.analysis.groups import Group
from memkit.analysis.verdicts import FEWEST_REPETITIONS
from memkit.models.run import Run
from memkit.words import few, plural, points, points_between


class Recommendation(BaseModel, frozen=True):
    intent: Literal["deploy", "do_not_deploy", "collect_more_data"]


def deciding_comparison(comparisons: Sequence[Comparison], groups: Sequence[Group]) -> Comparison | None:
    """The first group's primary comparison, on holdout tasks if there are any."""
    return next((one for one in comparisons if one.primary and one.group == groups[0].label), None)


def recommend(deciding: Comparison | None, groups: Sequence[Group]) -> Recommendation:
    if (
        not deciding
        or deciding.verdict in ("inconclusive", "withheld")
        or deciding.no_room
        or not groups[0].shows_memory(deciding.condition)
    ):
        return Recommendation(intent="collect_more_data")
    return Recommendation(intent="deploy" if deciding.verdict == "helps" else "do_not_deploy")


def high_risks(
    groups: Sequence[Group], runs: Sequence[Run], deciding: Comparison | None, scripted: bool
) -> list[str]:
    """Each reason for which the runs support no claim at all."""
    group = groups[0] if groups else None
    graded = [run for run in group.runs if run.graded] if group else []
    risks = ["the agent is scripted"] * scripted
    if not (group and graded):
        risks.append("no task run is graded" if runs else "the study has no runs")
    elif max(Counter((run.task, run.condition) for run in graded).values()) < FEWEST_REPETITIONS or (
        deciding and deciding.verdict == "withheld"
    ):
        where = " on the holdout tasks" if deciding and deciding.split == "holdout" else ""
        risks.append(f"there are fewer than three graded repetitions{where}")
    imported = bool(group and group.source == "import")
    if invalid := sum(run.status == "invalid" and (run.source == "import") == imported for run in runs):
        risks.append(f"contamination made {plural(invalid, 'run')} invalid")
    return risks


def uncertainty(deciding: Comparison | None, findings: Sequence[TaskFinding]) -> Iterator[str]:
    if not deciding:
        return
    if deciding.interval and deciding.difference is not None:
        yield (
            f"On {plural(deciding.tasks, deciding.split + ' task')}, {deciding.condition} less "
            f"{deciding.baseline} is {points(deciding.difference)} points, with a 95% interval of "
            f"{points_between(deciding.interval)}."
        )
    yield from deciding.notes
    yield from (f"The verdict is not stable: {upset}." for upset in deciding.upset_by)
    own = (one for one in findings if one.group == deciding.group and one.baseline_always_passes)
    if ceiling := list(dict.fromkeys(one.task for one in own)):
        yield f"The baseline always passes {few(ceiling)}, where no gain in correctness can show."
