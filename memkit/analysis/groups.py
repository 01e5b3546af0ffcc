"""Splits a study's runs into groups that may be pooled: one source, agent, model and protocol each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from memkit.models.condition import BUILT_IN
from memkit.models.run import Run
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
    roles: Mapping[str, str | None]  # by condition: which of the task's own records it has

    def shows_memory(self, condition: str) -> bool:
        """Whether beating the baseline would show a gain from memory. Beating stale memory would not."""
        stale = "stale" in (self.roles.get(self.conditions[0]), self.roles.get(condition))
        return not stale and condition not in ("no-memory", "placebo-memory")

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

    def lost(self, task: str, condition: str) -> int:
        """The repetitions that were attempted and never graded."""
        attempted = {run.repetition for run in self.attempts(task, condition)}
        return len(attempted - {run.repetition for run in self.graded(task, condition)})

    @property
    def label(self) -> str:
        protocol = f"protocol {self.fingerprint}" if self.fingerprint and self.source == "import" else None
        return ", ".join(filter(None, (SOURCES[self.source], self.agent, self.model, protocol)))

    @property
    def scripted(self) -> bool:
        if (self.agent or "").lower() == "scripted":
            return True
        return bool(self.runs and self.runs[0].settings.get("scripted"))


def has_tasks(manifest: Manifest, runs: Sequence[Run]) -> bool:
    """False for a study of controls or imported runs alone."""
    started = any(run.kind != "control" and run.source != "import" for run in runs)
    return not manifest.imports_only and (started or not manifest.controls)


def groups_of(manifest: Manifest, runs: Sequence[Run]) -> list[Group]:
    """The observed groups come first."""
    own = [run for run in runs if run.kind == "task" and run.source != "import"]
    observed = _by_model(own) if has_tasks(manifest, runs) else {}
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
            runs=members,
            has_baseline=True,
            roles={name: frozen.role for name, frozen in manifest.described.items()},
            primary=next(iter(manifest.conditions[1:]), None),
        )
        for model, members in observed.items()
    ]
    imported: dict[tuple[str | None, str | None], list[Run]] = {}
    for run in (run for run in runs if run.kind == "task" and run.source == "import"):
        imported.setdefault((run.agent, run.protocol_fingerprint), []).append(run)
    for (agent, fingerprint), alike in imported.items():
        # Rows that memkit exported have a fingerprint, and may use the protocol's alias for the model.
        # Other rows are grouped by the model exactly as they name it.
        models: dict[str | None, list[Run]] = {}
        if fingerprint:
            models = _by_model(alike)
        else:
            for run in alike:
                models.setdefault(run.model, []).append(run)
        design = manifest.imports or ImportDesign()
        groups += [_imported(design, agent, model, fingerprint, members) for model, members in models.items()]
    return groups


def _by_model(runs: Sequence[Run]) -> dict[str | None, list[Run]]:
    """Groups runs by their model.

    A run that ended early or has no transcript may carry the protocol's alias for the model, or no model.
    A separate group for it would remove failures from the real group, so it joins the previous run's group.
    """
    # For a run that did not complete, trust the model's name only if it came from a transcript.
    named = (
        run
        for run in runs
        if _names_model(run) and (run.status == "completed" or run.model != run.settings.get("model"))
    )
    models = list(dict.fromkeys(run.model for run in named))
    current = models[0] if models else next((run.model for run in runs), None)
    found: dict[str | None, list[Run]] = {current: []}
    for run in runs:
        current = run.model if run.model in models else current
        found.setdefault(current, []).append(run)
    return found


def _names_model(run: Run) -> bool:
    untold = run.source == "manual" and (run.input_tokens is None or "input_tokens" in run.entered)
    return bool(run.model) and not (untold and run.model == run.settings.get("model"))


def _imported(
    design: ImportDesign, agent: str | None, model: str | None, fingerprint: str | None, runs: Sequence[Run]
) -> Group:
    present = {run.condition for run in runs}
    first = [name for name in (design.baseline, design.primary) if name in present]
    conditions = list(dict.fromkeys([*first, *sorted(present)]))
    splits = dict.fromkeys((run.task for run in runs), "dev") | {
        run.task: run.split for run in runs if run.split
    }
    cells = {(run.task, run.condition) for run in runs}
    available = {task: [name for name in conditions if (task, name) in cells] for task in splits}
    primary = design.primary if len(set(first)) == 2 else None
    baseline = design.baseline in present
    roles = {name: next(iter(table.roles), None) for name, table in BUILT_IN.items()}
    return Group(
        "import",
        agent,
        model,
        fingerprint,
        conditions,
        splits,
        available,
        None,
        runs,
        baseline,
        primary,
        roles,
    )
