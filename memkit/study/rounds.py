"""Runs a study round by round, and drops the conditions that need no more sessions."""

from collections.abc import Sequence

from memkit.analysis.groups import groups_of
from memkit.analysis.holdings import own_records
from memkit.analysis.stopping import stops_after
from memkit.analysis.unknowns import with_unknowns
from memkit.models.deciding import Look
from memkit.models.plan import Slot
from memkit.models.run import Run
from memkit.storage.manifest import Manifest, now
from memkit.storage.study_folder import Study, write_manifest
from memkit.study.ceiling import CeilingWatch
from memkit.study.dispatch import Dispatcher

REASONS = {"effect": "its effect is clear", "futility": "a clear effect has become unlikely"}


def run_rounds(dispatcher: Dispatcher, slots: Sequence[Slot], retry_errors: bool) -> Study:
    """A look waits for its whole round and sees nothing later, so --jobs and resuming cannot change it."""
    study = dispatcher.study
    watch = CeilingWatch(study.manifest, slots, dispatcher.table.each(), dispatcher.progress)
    while study.manifest.planned_looks:
        manifest, round = study.manifest, len(study.manifest.looks) + 1
        running = [name for name in manifest.conditions[1:] if name not in manifest.stops]
        if round == manifest.planned_looks or not running:
            break
        due = [slot for slot in slots if slot.repetition <= min(round, manifest.rounds_of(slot.condition))]
        dispatcher.run(due, retry_errors, watch.add)
        retry_errors = False  # once for each command
        study = _look(study, dispatcher.table.all(), round, running)
        dispatcher.progress.looked(_describe(study.manifest))
        if all(name in study.manifest.stops for name in running):
            return study
    due = [slot for slot in slots if slot.repetition <= study.manifest.rounds_of(slot.condition)]
    dispatcher.run(due, retry_errors, watch.add)
    return study


def _look(study: Study, runs: Sequence[Run], round: int, running: Sequence[str]) -> Study:
    manifest = study.manifest
    own = with_unknowns([run for run in runs if run.source != "import" and run.repetition <= round])
    group = next(iter(groups_of(manifest, own, own_records(study.proofs()))), None)
    stopped = stops_after(group, running, manifest.margin) if group else {}
    look = Look(round=round, at=now(), stopped=stopped)
    manifest = manifest.model_copy(update={"looks": [*manifest.looks, look]})
    write_manifest(study.path, manifest)
    return Study(study.path, manifest)


def _describe(manifest: Manifest) -> str:
    look = manifest.looks[-1]
    stops = "; ".join(f"{name} stops, since {REASONS[reason]}" for name, reason in look.stopped.items())
    return f"After round {look.round} of at most {manifest.planned_looks}: {stops or 'no condition stops'}."
