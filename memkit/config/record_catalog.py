"""Chooses the records that belong to other tasks, or to none, for each of a protocol's conditions."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from memkit.bundle import BUNDLE
from memkit.config.corpus import load_corpus
from memkit.config.filler import filler_records
from memkit.errors import MemkitError
from memkit.fixtures.definition import Fixture, RecordTable, load_fixture
from memkit.memory.helper.record import Json
from memkit.memory.helper.search import search
from memkit.memory.helper.store import RecordFile
from memkit.models.condition import SOURCES, ConditionTable
from memkit.models.record import Record, Role
from memkit.userfiles import resolve_path, suggest

LIKE_LENGTH = 0.25
FixtureRecord = tuple[str, Role]  # a fixture's name, and which of its records


@dataclass(frozen=True)
class RecordCatalog:
    fixtures: Mapping[str, Fixture]  # the protocol's, and any shipped one whose lesson is a placebo
    tasks: Sequence[str]
    folders: Mapping[str, list[Record]]  # by the name that the protocol gives
    corpora: Sequence[str]
    placebos: Mapping[str, str]  # by task: the fixture whose lesson it gets
    filler: Sequence[Record] = ()

    def other_records(self, task: str, condition: ConditionTable) -> list[FixtureRecord | Record]:
        """The condition's records other than the task's own, each id once."""
        own = {problem.record.id: problem.record for problem in self.fixtures[task].problems.values()}
        chosen: dict[str, FixtureRecord | Record] = {}
        for item in (item for entry in condition.records for item in self._named_by(entry, task)):
            name, content = self._identity(item)
            earlier = own.get(name) or (self._identity(chosen[name])[1] if name in chosen else None)
            if earlier is None:
                chosen[name] = item
            elif earlier != content:
                raise MemkitError(
                    f"two different records for the task {task} have the id '{name}'; rename one."
                )
        return list(chosen.values())

    def own_roles(self, task: str, condition: ConditionTable) -> list[Role]:
        problems = self.fixtures[task].problems
        return [
            role
            for role in problems
            if role in condition.roles or problems[role].record.id in condition.records
        ]

    def _named_by(self, entry: str, task: str) -> Iterator[FixtureRecord | Record]:
        if entry == "other-lessons":
            yield from ((name, "lesson") for name in self.tasks if "lesson" in self.fixtures[name].problems)
        elif entry == "placebo":
            yield self.placebos[task], "lesson"
        elif entry == "filler":
            yield from self.filler
        elif entry == "corpora" or entry in self.folders:
            yield from (
                one
                for name in (self.corpora if entry == "corpora" else [entry])
                for one in self.folders[name]
            )
        elif entry not in SOURCES:
            yield from (item for item in self._everything() if self._identity(item)[0] == entry)

    def _everything(self) -> Iterator[FixtureRecord | Record]:
        yield from ((name, role) for name in self.tasks for role in self.fixtures[name].problems)
        yield from (record for records in self.folders.values() for record in records)

    def _identity(self, item: FixtureRecord | Record) -> tuple[str, RecordTable | str]:
        if isinstance(item, Record):
            return item.id, item.text
        record = self.fixtures[item[0]].problems[item[1]].record
        return record.id, record

    def refuse_unknown(self, names: Iterable[str], where: str, others: Sequence[str] = ()) -> None:
        known = [*others, *(self._identity(item)[0] for item in self._everything())]
        for name in (name for name in names if name not in known):
            fix = suggest(name, known) if known else "remove it"
            raise MemkitError(
                f"{where} names '{name}', which is not the id of any record in this protocol; {fix[:300]}"
            )


def folders_named(
    protocol: Path, corpora: Sequence[str], conditions: Iterable[ConditionTable]
) -> dict[str, Path]:
    entries = (entry for table in conditions for entry in table.records if entry not in SOURCES)
    paths = (entry for entry in entries if "/" in entry or resolve_path(protocol.parent, entry).is_dir())
    return {name: resolve_path(protocol.parent, name) for name in (*corpora, *paths)}


def build_catalog(
    protocol: Path,
    fixtures: Sequence[Fixture],
    conditions: Mapping[str, ConditionTable],
    corpora: Sequence[str],
    filler: int = 0,
) -> RecordCatalog:
    """Refuses an unknown record, and whatever else would stop a condition later."""
    folders = {
        name: load_corpus(path)
        for name, path in folders_named(protocol, corpora, conditions.values()).items()
    }
    with_lesson = [fixture for fixture in fixtures if "lesson" in fixture.problems]
    wanted = any("placebo" in table.records for table in conditions.values())
    placebo_fixtures = {fixture.task: _placebo_for(fixture, with_lesson) for fixture in with_lesson if wanted}
    known = {fixture.task: fixture for fixture in (*placebo_fixtures.values(), *fixtures)}
    placebos = {task: other.task for task, other in placebo_fixtures.items()}
    catalog = RecordCatalog(
        known, [fixture.task for fixture in fixtures], folders, corpora, placebos, filler_records(filler)
    )
    for name, table in conditions.items():
        catalog.refuse_unknown(table.records, f"the condition {name}", [*SOURCES, *folders])
        if "corpora" in table.records and not corpora:
            raise MemkitError(f"the condition {name} needs real notes; list their folders in 'corpora'.")
        for fixture in (fixture for fixture in fixtures if can_run(fixture, table)):
            catalog.other_records(fixture.task, table)
    for fixture in fixtures:
        lists = fixture.settings.task
        catalog.refuse_unknown(
            [*(lists.expect or []), *(lists.poison or [])],
            f"'task.expect' or 'task.poison' of {fixture.folder}",
        )
    return catalog


def can_run(fixture: Fixture, condition: ConditionTable) -> bool:
    if "placebo" in condition.records and "lesson" not in fixture.problems:
        return False
    return set(condition.roles) <= fixture.problems.keys()


def _placebo_for(fixture: Fixture, others: Sequence[Fixture]) -> Fixture:
    """The lesson of about the same length that has least to do with the task."""
    own = [problem.record for problem in fixture.problems.values()]
    related = {*(record.id for record in own), *(fixture.settings.task.expect or [])}

    def unlikeness(other: Fixture) -> tuple[bool, bool, float]:
        lesson = other.problems["lesson"].record
        gap = abs(len(lesson.model_dump_json()) / len(own[0].model_dump_json()) - 1)
        draft: Json = lesson.draft(command="", result="") | {"files": []}
        return gap > LIKE_LENGTH, bool(search(fixture.prompt, [RecordFile("", "", draft, "")])), gap

    def unrelated(pool: Iterable[Fixture]) -> list[Fixture]:
        lessons = ((other, other.problems["lesson"].record) for other in pool)
        return [
            other for other, one in lessons if one.id not in related and one.resolution != own[0].resolution
        ]

    candidates = unrelated(others)
    if not any(unlikeness(other)[:2] == (False, False) for other in candidates):
        taken = {other.task for other in others}
        shipped = (*BUNDLE.glob("fixtures/small/*/"), *BUNDLE.glob("fixtures/recall/*/"))
        candidates += unrelated(
            load_fixture(folder) for folder in sorted(shipped) if folder.name not in taken
        )
    return min(candidates, key=unlikeness)
