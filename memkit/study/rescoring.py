"""Scores a study again from its run folders, with no agent, and keeps the earlier scores."""

import re
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from memkit import tree
from memkit.config.protocol import Protocol, as_protocol
from memkit.errors import MemkitError, naming
from memkit.models.outcome import NOT_KEPT, Outcome, Recheck
from memkit.models.run import GRADED, Run
from memkit.models.task import Task
from memkit.redact import Redactor
from memkit.sandbox import sandbox_class, sandbox_if_available
from memkit.sandbox.workspace import scratch
from memkit.scoring.score import score
from memkit.session import artifacts, preflight
from memkit.session.changes import rebuild_work
from memkit.session.grading import run_checks
from memkit.storage import journal, locks, study_folder
from memkit.storage.database import open_runs
from memkit.storage.manifest import Correction, now
from memkit.storage.study_folder import Study, as_study
from memkit.study import recovery
from memkit.study.freezing.compare import changed_images, fixture_hashes

EXPLANATIONS: dict[str, Any] = {
    "verdict_reason": True,
    "findings": {"__all__": {"evidence"}},
    "criteria": {"__all__": {"evidence"}},
}
# A run of an earlier memkit has no value for these.
LATER_KEYS = ("retrieved_source", "model_calls", "tool_calls")
GROUPING = ("split", "knowledge", "series")  # changed afterwards, they would let results choose the groups
UNSEEN_BY_AGENT = re.compile(
    r"fixture\.toml|task/(check|solution|alternative|shortcut)(/.*|\.patch)", re.IGNORECASE
)


@dataclass(frozen=True)
class Rescored:
    scored: int
    changes: dict[str, dict[str, tuple[Any, Any]]]  # by run id and key: the earlier value and the new one
    corrected: list[str] = field(default_factory=list)  # tasks
    remarks: list[str] = field(default_factory=list)


def rescore(
    study: str | Path | Study, *, recheck: bool = False, protocol: str | Path | Protocol | None = None
) -> Rescored:
    """With `recheck`, the work of each task whose check has been corrected is rebuilt and checked again."""
    path = as_study(study).path
    with locks.exclusive_lock(path):
        study, remarks = study_folder.open_study(path), recovery.set_damaged_database_aside(path)
        with open_runs(path / study_folder.DATABASE) as table:
            recovery.recover_runs(path, table)
            earlier = [run for run in table.all() if run.folder]
            for folder in (study.folder(run) for run in earlier if run.status != "pending"):
                if folder.outcome() is None:
                    raise MemkitError(
                        f"{folder.root / folder.OUTCOME} is missing; restore it from a copy of the study."
                    )
            corrected = _recheck(study, earlier, protocol, remarks) if recheck or protocol else {}
            pairs = [(run, score(study.folder(run))) for run in earlier]
            changes = {old.run_id: found for old, new in pairs if (found := differences(old, new))}
            kept = [
                journal.EarlierScore(
                    run_id=run.run_id, changed=list(changes[run.run_id]), earlier=run.model_dump()
                )
                for run in earlier
                if run.run_id in changes
            ]
            if corrected:
                _record_corrections(
                    study, corrected, [old.task for old, new in pairs if old.passed != new.passed]
                )
            journal.append(path, kept)
            table.save(*(new for old, new in pairs if new.run_id in changes or _filled_in(old, new)))
    return Rescored(len(earlier), changes, list(corrected), remarks)


def differences(old: Run, new: Run) -> dict[str, tuple[Any, Any]]:
    """An explanation that is only worded differently is no change of a score, nor is a key that is new."""
    before, after = old.model_dump(), new.model_dump()
    was, now_is = (run.model_dump(exclude=EXPLANATIONS) for run in (old, new))
    changed = (key for key in now_is if was[key] != now_is[key])
    return {key: (before[key], after[key]) for key in changed if key not in _filled_in(old, new)}


def _filled_in(old: Run, new: Run) -> list[str]:
    return [key for key in LATER_KEYS if getattr(old, key) is None and getattr(new, key) is not None]


def _recheck(
    study: Study, runs: Sequence[Run], given: str | Path | Protocol | None, remarks: list[str]
) -> dict[str, dict[str, str]]:
    """Gives the new file hashes of each corrected task. Nothing is written until all are checked."""
    if not given and not study.protocol_file.is_file():
        raise MemkitError(f"The protocol of {study.path} is no longer where it was; name it with --protocol.")
    protocol = as_protocol(
        given
        or (study.path / study_folder.PROTOCOL if study.manifest.follows_frozen_copy else study.protocol_file)
    )
    corrected = _corrected_tasks(study, protocol, runs)
    if not corrected:
        remarks.append("No fixture differs from the study's, so no check was run.")
        return {}
    sources = [source for source in preflight.fixture_sources(protocol) if source.name in corrected]
    hidden = preflight.paths_to_hide(protocol, study.path, sources)
    kind = sandbox_if_available(protocol.settings.sandbox)
    sandbox = preflight.configured(kind(kind.view_of(hidden)), protocol)
    if study.manifest.images and sandbox.images != study.manifest.images:
        changes = "; ".join(changed_images(study.manifest.images, sandbox.images)) or "an image is left out"
        raise MemkitError(
            f"The checks of {study.path} must run in the same images again, but {changes}. Undo that."
        )
    if study.manifest.was_isolated and not sandbox.isolates:
        problem = sandbox_class(protocol.settings.sandbox).unavailable() or "The protocol now has none."
        raise MemkitError(f"The checks of {study.path} ran in a sandbox, and must do so again. {problem}")
    with scratch() as space:
        tasks = preflight.prove_all(sources, sandbox, hidden, space, 2)
        for proof in (proof for proof in study.proofs() if proof.task in tasks):
            if proof.records != tasks[proof.task].proof.records:
                raise MemkitError(
                    f"The records of {proof.task} differ from those that were seeded; undo that change."
                )
        graded = [run for run in runs if run.kind == "task" and run.status in GRADED and run.task in tasks]
        results = [(run, _check_again(study, run, tasks[run.task], space)) for run in graded]
    for run, result in results:
        study.folder(run).add_recheck(result)
        remarks += [f"{run.run_id}: {result.obstacle}."] if result.obstacle else []
    for name, task in tasks.items():
        file = (
            study.path / study_folder.PROOFS / f"{name}.corrected-{len(study.manifest.corrections) + 1}.json"
        )
        tree.write_atomically(file, task.proof.model_dump_json(indent=1).encode())
    return corrected


def _corrected_tasks(study: Study, protocol: Protocol, runs: Sequence[Run]) -> dict[str, dict[str, str]]:
    corrected: dict[str, dict[str, str]] = {}
    for fixture in (fixture for fixture in protocol.fixtures if fixture.task in study.manifest.tasks):
        frozen, files = study.manifest.tasks[fixture.task], fixture_hashes(fixture)
        paths = sorted({path for path, _ in files.items() ^ frozen.files.items()})
        seen = [path for path in paths if not UNSEEN_BY_AGENT.fullmatch(path)]
        seen += [f"its {key}" for key in GROUPING if getattr(fixture.settings, key) != getattr(frozen, key)]
        if seen:
            raise MemkitError(
                f"{fixture.folder} differs in {seen[0]}, which is more than a correction of its check; undo "
                "that change, or run a new study."
            )
        earlier = next(
            (study.folder(run).spec() for run in runs if run.task == fixture.task and run.kind == "task"),
            None,
        )
        lists = fixture.settings.task
        if (
            paths
            and earlier
            and (earlier.criteria, earlier.stale_claims, earlier.poison)
            != (fixture.settings.criterion, lists.stale_claims, fixture.poison)
        ):
            raise MemkitError(
                f"{fixture.folder} differs in its criteria or lists, which are frozen; undo that, "
                "or run a new study."
            )
        corrected |= {fixture.task: files} if paths else {}
    return corrected


def _check_again(study: Study, run: Run, task: Task, space: Path) -> Recheck:
    work = rebuild_work(study.folder(run), task.project, Path(tempfile.mkdtemp(dir=space)))
    if work is None:
        return Recheck(obstacle=NOT_KEPT)
    outcome = Outcome()
    with naming(f"No score was changed, because {run.run_id} could not be checked"):
        run_checks(task, work, Redactor({}), outcome)
        outcome.measurement = artifacts.measure(
            study.folder(run), task, work, f"{len(study.manifest.corrections) + 1}-"
        )
    results = {key: getattr(outcome, key) for key in ("check", "shortcut_check", "undone", "measurement")}
    return Recheck(required_tests=task.proof.required_tests, **results)


def _record_corrections(
    study: Study, corrected: Mapping[str, dict[str, str]], changed: Sequence[str]
) -> None:
    """The study goes on with the corrected fixtures, and its reports say so."""
    old = study.manifest
    tasks = {
        name: task.model_copy(update={"files": corrected.get(name, task.files)})
        for name, task in old.tasks.items()
    }
    events = [Correction(at=now(), task=name, changed=changed.count(name)) for name in corrected]
    update = {
        "tasks": tasks,
        "corrections": [*old.corrections, *events],
        "first_fingerprint": old.fingerprint,
    }
    study_folder.write_manifest(study.path, old.model_copy(update=update))
