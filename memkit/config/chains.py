"""Finds each fixture's part in its chain, and refuses conditions in which no memory could accumulate."""

from collections.abc import Mapping, Sequence
from typing import Literal

from memkit.config.record_catalog import RecordCatalog
from memkit.errors import MemkitError
from memkit.fixtures.definition import Fixture
from memkit.models.chain import ChainMember
from memkit.models.condition import ConditionTable
from memkit.models.record import Role


def chain_members(fixtures: Sequence[Fixture]) -> dict[str, ChainMember]:
    """A fixture with no `series` is a chain by itself."""
    return {fixture.task: _member(fixture) for fixture in fixtures}


def _member(fixture: Fixture) -> ChainMember:
    series, history = fixture.settings.series or fixture.task, fixture.settings.history
    if not history or not all(getattr(history, role) for role in fixture.problems):
        return ChainMember(
            series=series, problems={role: f"{fixture.task}/{role}" for role in fixture.problems}
        )
    # A commit can be one fixture's task and another's lesson. Its practice must then come after that task.
    places: dict[Role | Literal["task"], int] = {"task": 3 * history.task.order}
    for role, problem in fixture.problems.items():
        # A problem that was proved on the task's code shows every commit up to the task.
        places[role] = 3 * getattr(history, role).order + 1 if problem.after else places["task"] - 1
    commits = {role: getattr(history, role).commit for role in fixture.problems}
    return ChainMember(series=series, problems=commits, places=places)


def refuse_unchainable(
    members: Mapping[str, ChainMember], conditions: Mapping[str, ConditionTable], catalog: RecordCatalog
) -> None:
    for name, table in conditions.items():
        if table.roles and table.up_front:
            raise MemkitError(
                f"the condition {name} puts its records in the prompt, so nothing could accumulate; leave it "
                'out, or remove records = "accumulated".'
            )
        allowed = {*table.roles, "filler", "corpora", *catalog.folders}
        for entry in (entry for entry in table.records if table.roles and entry not in allowed):
            raise MemkitError(
                f"in the condition {name} the agent fills the store, and '{entry}' would add a fixture's own "
                "record to it; remove that. A chain can start with filler, corpora or a folder of notes."
            )
    for task, member in members.items():
        for other in (one for one in members if members[one].series == member.series and members[one].places):
            if not member.places:
                raise MemkitError(
                    f"the series {member.series} must run in commit order, because {other} was mined, but "
                    f"{task} has no [history] for each of its problems; give {task} another 'series'."
                )
