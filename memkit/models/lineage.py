"""Follows the notes that each earlier problem left, through the later steps of one chain."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from memkit.models.chain import ChainMember, StoreChange, role_of_practice
from memkit.models.record import Role
from memkit.models.run import Run


@dataclass
class Trail:
    """The notes that were written while one problem was practised."""

    role: Role
    notes: set[str] = field(default_factory=set)  # those still in the store, by their present names
    written_in: Run | None = None  # the last of the problem's own sessions that wrote
    edited_in: list[Run] = field(default_factory=list)  # later steps that changed or removed one of them
    lost_text_in: list[Run] = field(default_factory=list)  # those of them that did more than add to it

    def follow(self, change: StoreChange) -> None:
        self.notes = {change.renamed.get(name, name) for name in self.notes - {*change.removed}}


@dataclass
class Lineage:
    members: Mapping[str, ChainMember]
    trails: dict[str, Trail] = field(default_factory=dict)  # by problem
    duplicates: dict[str, str] = field(default_factory=dict)

    @staticmethod
    def after(members: Mapping[str, ChainMember], steps: Iterable[Run]) -> "Lineage":
        lineage = Lineage(members)
        for run in steps:
            lineage.add(run)
        return lineage

    def trail(self, task: str, role: Role) -> Trail | None:
        """None if that problem has not been practised."""
        return self.trails.get(self.members[task].problems.get(role, ""))

    def add(self, run: Run) -> None:
        own = None
        if run.kind == "practice":
            role = role_of_practice(run.variant)
            own = self.trails.setdefault(self.members[run.task].problems[role], Trail(role))
        if not (change := run.store_change):
            return
        for trail in self.trails.values():
            if trail is not own and trail.notes & {*change.edited, *change.removed}:
                trail.edited_in.append(run)
                if trail.notes & {*change.rewritten, *change.removed}:
                    trail.lost_text_in.append(run)
            trail.follow(change)
        if own and change.written:
            # If the agent writes a new note and also corrects an outdated one, its lesson is in the new one.
            outdated = (one.notes for one in self.trails.values() if one.role == "stale" and one is not own)
            corrected = set[str]().union(*outdated) if own.notes or change.added else set()
            if written := {*change.written} - corrected:
                own.notes, own.written_in = own.notes | written, run
        gone = {*change.removed, *change.renamed, *change.rewritten}
        kept = {name: other for name, other in self.duplicates.items() if gone.isdisjoint((name, other))}
        self.duplicates = kept | {
            one: other for one, other in change.duplicates.items() if kept.get(other) != one
        }
