"""Splits a study's runs into groups that may be pooled: one source, agent, model and protocol each."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from memkit.measures.row import Run
from memkit.study.manifest import ImportDesign, Manifest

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

    @property
    def label(self) -> str:
        protocol = f"protocol {self.fingerprint}" if self.fingerprint and self.source == "import" else None
        return ", ".join(filter(None, (SOURCES[self.source], self.agent, self.model, protocol)))

    @property
    def scripted(self) -> bool:
        return (self.agent or "").lower() == "scripted"


def has_tasks(manifest: Manifest, runs: Sequence[Run]) -> bool:
    """False for a study of controls or imported runs alone."""
    started = any(run.kind != "control" and run.source != "import" for run in runs)
    return not manifest.imports_only and (started or not manifest.controls)


def groups_of(manifest: Manifest, runs: Sequence[Run]) -> list[Group]:
    """The observed groups come first."""
    own = [run for run in runs if run.kind == "task" and run.source != "import"]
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
        )
        for model, members in (_by_model(own).items() if has_tasks(manifest, runs) else ())
    ]
    imported: dict[tuple[str | None, str | None], list[Run]] = {}
    for run in (run for run in runs if run.kind == "task" and run.source == "import"):
        imported.setdefault((run.agent, run.protocol_fingerprint), []).append(run)
    for (agent, fingerprint), alike in imported.items():
        # A row that memkit exported may name the model as its protocol did; any other is taken at its word.
        models = _by_model(alike) if fingerprint else {}
        for run in () if fingerprint else alike:
            models.setdefault(run.model, []).append(run)
        design = manifest.imports or ImportDesign()
        groups += [_imported(design, agent, model, fingerprint, members) for model, members in models.items()]
    return groups


def _by_model(runs: Sequence[Run]) -> dict[str | None, list[Run]]:
    """A run that broke off may bear the protocol's alias for the model, or none.

    Setting it apart would take failures out of their group, so it joins the run before it.
    """
    models = list(dict.fromkeys(run.model for run in runs if run.status == "completed" and run.model))
    current = models[0] if models else next((run.model for run in runs), None)
    found: dict[str | None, list[Run]] = {current: []}
    for run in runs:
        current = run.model if run.model in models else current
        found.setdefault(current, []).append(run)
    return found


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
    return Group("import", agent, model, fingerprint, conditions, splits, available, None, runs)
