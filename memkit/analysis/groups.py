"""Splits a study's runs into groups that may be pooled: one source, agent, model and protocol each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import cast, get_args

from memkit.analysis.captures import captures_behind
from memkit.analysis.holdings import Holding, OwnRecords, holding_of, imported_holding, system_named
from memkit.models.condition import owner_of
from memkit.models.deciding import DECIDE_ON, PLANNED_LOOKS, DecideOn, StopReason, deciding_split
from memkit.models.run import GRADED, Run
from memkit.models.run_spec import IN_CONDITION
from memkit.models.setups import Setup, place
from memkit.storage.manifest import ImportDesign, Manifest

SOURCES = {"run": "", "manual": "by hand", "import": "imported"}


@dataclass(frozen=True)
class Group:
    source: str
    agent: str | None
    model: str | None
    fingerprint: str | None
    conditions: list[str]  # the baseline, the primary condition, then the others
    splits: Mapping[str, str]  # by task
    available: Mapping[str, Sequence[str]]  # the conditions of each task
    repetitions: int | None  # as planned
    runs: Sequence[Run]  # of the kind task
    has_baseline: bool
    primary: str | None
    holdings: Mapping[tuple[str, str], Holding]  # by task and condition
    unplaced: int = 0  # graded runs of another group that may belong here, as they leave out a name
    unclear: bool = False  # this group is made of such runs
    knowledge: Mapping[str, str] = field(default_factory=dict)  # the kind of each task that names one
    practice: Sequence[Run] = ()
    # By task and condition: the sessions in which the agent wrote the records that those runs had.
    captures: Mapping[tuple[str, str], Sequence[Run]] = field(default_factory=dict)
    systems: Mapping[str, str] = field(default_factory=dict)  # the same text for conditions of one system
    decide_on: DecideOn = "pass-rate"
    planned_looks: int = 0  # 0 for a fixed design
    stops: Mapping[str, tuple[int, StopReason]] = field(default_factory=dict)  # round and reason
    planned: Mapping[str, int] = field(default_factory=dict)  # the repetitions of each condition

    @property
    def deciding_split(self) -> str:
        return deciding_split(self.splits.values())

    def tasks_of(self, split: str) -> list[str]:
        return [task for task, own in self.splits.items() if own == split]

    @cached_property
    def rounds(self) -> int:
        """How many all of its conditions have begun."""
        latest = dict.fromkeys(self.conditions, 1)
        for run in self.runs:
            latest[run.condition] = max(latest[run.condition], run.repetition)
        return min(latest.values())

    def up_to(self, round: int) -> "Group":
        runs, practice = (
            [run for run in own if run.repetition <= round] for own in (self.runs, self.practice)
        )
        return replace(self, runs=runs, practice=practice)

    def between(self, baseline: str, condition: str) -> "Group":
        """Two conditions alone. If one was dropped early, the other's later rounds are left out."""
        names = [baseline, condition]
        runs, practice = (
            [run for run in own if run.condition in names] for own in (self.runs, self.practice)
        )
        pair = replace(self, conditions=names, runs=runs, practice=practice)
        return pair.up_to(pair.rounds) if self.planned_looks else pair

    @cached_property
    def candidates(self) -> list[str]:
        """The conditions that somebody might deploy. The others are there to test those."""
        useful = [name for name in self.compared if self.shows_memory(name) and not self.has_stale(name)]
        return useful or list(filter(None, [self.primary]))

    def bears_on(self, other: str, condition: str) -> bool:
        """Whether a result under `other`, such as stale harm, counts against `condition`."""
        if other in self.candidates:
            return other == condition
        owners = {self.systems.get(name) for name in self.candidates}
        return self.systems.get(other) == self.systems.get(condition) or self.systems.get(other) not in owners

    @cached_property
    def series(self) -> dict[str, str]:
        """By task. It is empty unless memory accumulates."""
        return {run.task: run.chain for run in self.runs if run.chain}

    def series_of(self, task: str) -> str:
        return self.series.get(task, task)

    @cached_property
    def chains(self) -> dict[tuple[str, str, int], list[Run]]:
        return chains_in([*self.practice, *self.runs])

    def held(self, condition: str) -> list[Holding]:
        """What the condition holds for each task that it can run."""
        return [self.holdings[task, condition] for task in self.splits if condition in self.available[task]]

    def has_stale(self, condition: str) -> bool:
        return any(one.stale for one in self.held(condition))

    def shows_memory(self, condition: str) -> bool:
        """Whether beating the baseline would show a gain from memory. Beating stale memory would not."""
        held = self.held(condition)
        return 2 * sum(one.useful for one in held) >= len(held) and not self.has_stale(self.conditions[0])

    @property
    def compared(self) -> list[str]:
        return self.conditions[1:] if self.has_baseline else []

    @cached_property
    def _cells(self) -> dict[tuple[str, str], list[Run]]:
        cells: dict[tuple[str, str], list[Run]] = {}
        for run in self.runs:
            cells.setdefault((run.task, run.condition), []).append(run)
        return cells

    def attempts(self, task: str, condition: str) -> list[Run]:
        return self._cells.get((task, condition), [])

    def graded(self, task: str, condition: str) -> list[Run]:
        return [run for run in self.attempts(task, condition) if run.graded]

    def lost(self, task: str, condition: str) -> list[Run]:
        """The last attempt of each repetition that was never graded."""
        attempts = self.attempts(task, condition)
        # Only another attempt makes up for one. An earlier memkit gave some imported rows the same number.
        return [
            run
            for run in attempts
            if not run.graded
            and not any(
                other.repetition == run.repetition
                and (other.attempt > run.attempt or (other.graded and other.attempt != run.attempt))
                for other in attempts
            )
        ]

    @property
    def label(self) -> str:
        protocol = f"protocol {self.fingerprint}" if self.fingerprint and self.source == "import" else None
        unclear = "not fully named" if self.unclear else None
        return ", ".join(filter(None, (SOURCES[self.source], self.agent, self.model, protocol, unclear)))

    @property
    def scripted(self) -> bool:
        if (self.agent or "").lower() == "scripted":
            return True
        return bool(self.runs and self.runs[0].settings.get("scripted"))


def chains_in(runs: Sequence[Run]) -> dict[tuple[str, str, int], list[Run]]:
    """The steps that handed on their store, in order: by series, condition and repetition."""
    chains: dict[tuple[str, str, int], list[Run]] = {}
    for run in sorted((run for run in runs if run.chain), key=lambda run: run.step or 0):
        if run.status in GRADED:
            chains.setdefault((run.chain or "", run.condition, run.repetition), []).append(run)
    # A baseline has its series too, and hands nothing on.
    return {
        key: steps
        for key, steps in chains.items()
        if any(run.kind == "practice" or run.store_change for run in steps)
    }


def _of_kind(runs: Sequence[Run], kind: str) -> list[Run]:
    return [run for run in runs if run.kind == kind]


def has_tasks(manifest: Manifest, runs: Sequence[Run]) -> bool:
    """False for a study of controls or imported runs alone."""
    started = any(run.kind != "control" and run.source != "import" for run in runs)
    return not manifest.imports_only and (started or not manifest.controls)


def groups_of(manifest: Manifest, runs: Sequence[Run], records: OwnRecords) -> list[Group]:
    """The observed groups come first."""
    own = [run for run in runs if run.kind in IN_CONDITION and run.source != "import"]
    observed = _by_model(own) if has_tasks(manifest, runs) else {}
    holdings = _holdings(manifest, _of_kind(own, "task"), records)
    captures = [run for run in runs if run.kind == "capture" and run.source != "import"]
    groups = [
        Group(
            source="manual" if manifest.settings["agent"]["kind"] == "manual" else "run",
            agent=manifest.agent,
            model=model,
            fingerprint=manifest.fingerprint,
            conditions=manifest.conditions,
            splits={name: task.split for name, task in manifest.tasks.items()},
            available={name: task.conditions for name, task in manifest.tasks.items()},
            repetitions=manifest.repetitions,
            runs=_of_kind(members, "task"),
            practice=_of_kind(members, "practice"),
            has_baseline=True,
            holdings=holdings,
            knowledge={name: task.knowledge for name, task in manifest.tasks.items() if task.knowledge},
            primary=next(iter(manifest.conditions[1:]), None),
            captures=captures_behind(holdings, manifest.capture_owners, captures),
            systems={name: one.system for name, one in manifest.described.items()},
            decide_on=manifest.decide_on,
            planned_looks=manifest.planned_looks,
            stops=manifest.stops,
            planned={name: manifest.rounds_of(name) for name in manifest.conditions},
        )
        for model, members in observed.items()
    ]
    return groups + _imported_groups(manifest.imports or ImportDesign(), runs)


def _holdings(manifest: Manifest, runs: Sequence[Run], records: OwnRecords) -> dict[tuple[str, str], Holding]:
    cells: dict[tuple[str, str], list[Run]] = {}
    for run in runs:
        cells.setdefault((run.task, run.condition), []).append(run)
    holdings, baseline = {}, next(iter(manifest.conditions), "")
    for name, frozen in manifest.described.items():
        # A preamble of its own is memory that the user wrote by hand, unless it only introduces records.
        preamble = not frozen.records and frozen.preamble not in ("", manifest.described[baseline].preamble)
        for task in manifest.tasks:
            found = holding_of(frozen.records, task, records, cells.get((task, name), ()))
            if found.lesson and manifest.tasks[task].knowledge == "unrelated":
                found = replace(found, useless=True)
            holdings[task, name] = Holding(notes=True) if preamble else found
    return holdings


def _imported_groups(design: ImportDesign, runs: Sequence[Run]) -> list[Group]:
    imported = [run for run in runs if run.source == "import"]
    splits = {run.task: run.split for run in imported if run.split}
    alike: dict[tuple[Setup, bool, tuple[Setup, ...]], list[Run]] = {}
    for run, one in zip(imported, place(list(map(vars, imported))), strict=True):
        if run.kind in IN_CONDITION:
            setup = one.setup._replace(model=None) if one.exported else one.setup
            alike.setdefault((setup, one.exported, one.candidates), []).append(run)
    groups, captures = [], _of_kind(imported, "capture")
    for (setup, exported, candidates), members in alike.items():
        unplaced = sum(run.graded for (*_, fitting), own in alike.items() if setup in fitting for run in own)
        for model, own in (_by_model(members) if exported else {setup.model: members}).items():
            if tasks := _of_kind(own, "task"):
                group = _imported(design, setup._replace(model=model), tasks, splits, captures)
                practice = _of_kind(own, "practice")
                groups.append(replace(group, unclear=bool(candidates), unplaced=unplaced, practice=practice))
    return sorted(groups, key=lambda group: group.unclear)


def reported_models(runs: Sequence[Run]) -> list[str]:
    """The models that answered, without the protocol's alias on a run that never reported its own."""
    counted = any(run.input_tokens is not None and run.model != run.settings.get("model") for run in runs)

    def reported(run: Run) -> bool:
        if run.model != run.settings.get("model"):
            return True
        unread = run.input_tokens is None or "input_tokens" in run.entered
        return run.status == "completed" and not (unread and (counted or run.source == "manual"))

    return list(dict.fromkeys(run.model for run in runs if run.model and reported(run)))


def _by_model(runs: Sequence[Run]) -> dict[str | None, list[Run]]:
    """Groups runs by their model.

    A run that ended early or has no transcript may carry the protocol's alias for the model, or no model.
    A separate group for it would remove failures from the real group, so it joins the previous run's group.
    """
    models = reported_models(runs)
    current = models[0] if models else next((run.model for run in runs), None)
    found: dict[str | None, list[Run]] = {current: []}
    for run in runs:
        current = run.model if run.model in models else current
        found.setdefault(current, []).append(run)
    return found


def _imported(
    design: ImportDesign,
    setup: Setup,
    runs: Sequence[Run],
    stated: Mapping[str, str],
    captures: Sequence[Run],
) -> Group:
    present = {run.condition for run in runs}
    first = [name for name in (design.baseline, design.primary) if name in present]
    conditions = list(dict.fromkeys([*first, *sorted(present)]))
    splits = {run.task: stated.get(run.task, "dev") for run in runs}
    cells = {(run.task, run.condition) for run in runs}
    available = {task: [name for name in conditions if (task, name) in cells] for task in splits}
    held = {
        name: imported_holding(name, [run for run in runs if run.condition == name], present)
        for name in conditions
    }
    holdings = {(task, name): held[name] for task in splits for name in conditions}
    systems = {name: system_named(name, present) for name in conditions}
    captures = [run for run in captures if run.protocol_fingerprint == setup.protocol_fingerprint]
    capturing = {owner_of(run.condition) for run in captures}
    owners = {name: system for name, system in systems.items() if system in capturing}
    decide_on, looks = (runs[0].settings.get(key) for key in (DECIDE_ON, PLANNED_LOOKS))
    return Group(
        source="import",
        agent=setup.agent,
        model=setup.model,
        fingerprint=setup.protocol_fingerprint,
        conditions=conditions,
        splits=splits,
        available=available,
        repetitions=None,
        runs=runs,
        has_baseline=design.baseline in present,
        primary=design.primary if len(set(first)) == 2 else None,
        holdings=holdings,
        captures=captures_behind(holdings, owners, captures),
        systems=systems,
        decide_on=cast(DecideOn, decide_on if decide_on in get_args(DecideOn) else "pass-rate"),
        planned_looks=looks if isinstance(looks, int) and looks >= max(run.repetition for run in runs) else 0,
    )
