"""Runs a protocol's tasks into a study, or resumes them."""

from pathlib import Path

from memkit.config.protocol import Protocol, as_protocol, capture_slots
from memkit.errors import MemkitError
from memkit.models.progress import Progress
from memkit.session.preflight import fixture_sources, refuse_manual
from memkit.storage.study_folder import Study, existing_study
from memkit.study.capturing import use_captured_records, waiting_tasks
from memkit.study.opening import open_for_sessions
from memkit.study.rounds import run_rounds
from memkit.study.run_queue import next_attempts


def run_study(
    protocol: str | Path | Protocol,
    out: str | Path,
    *,
    jobs: int | None = None,
    retry_errors: bool = False,
    progress: Progress | None = None,
    scheduler: str | None = None,
) -> Study:
    """Does the protocol's runs that the study at `out` still lacks, here or on a Dask cluster."""
    protocol, progress = as_protocol(protocol), progress or Progress()
    refuse_manual(protocol)
    sources, slots = fixture_sources(protocol), protocol.sessions()
    done = _runs_if_finished(Path(out), protocol)
    with open_for_sessions(
        protocol, Path(out), sources, jobs, progress, scheduler=scheduler, is_finished=bool(done)
    ) as dispatcher:
        if done:
            progress.planned(0, done)
            return dispatcher.study
        if captures := capture_slots(protocol):
            dispatcher.run(captures, retry_errors)
            use_captured_records(dispatcher)
            waiting = waiting_tasks(captures, dispatcher.table.all())
            for name in sorted(waiting):
                progress.caution(
                    f"The runs of {name} have to wait, because a capture for it was not graded. "
                    "Repeat the command with --retry-errors."
                )
            slots = [slot for slot in slots if slot.task not in waiting]
        return run_rounds(dispatcher, slots, retry_errors)


def _runs_if_finished(out: Path, protocol: Protocol) -> int:
    """Their number, or 0 if any is missing or ungraded, and so may need a session or a check."""
    try:
        study = existing_study(out)
        runs = [run for run in study.runs(sharing=True) if run.source != "import"] if study else []
    except MemkitError:
        return 0  # opening the study repairs it, or says what is wrong
    if not (study and runs) or study.manifest.repetitions != protocol.settings.repetitions:
        return 0
    planned = study.manifest.sessions()
    is_finished = all(run.graded for run in runs) and not next_attempts(planned, runs, retry_errors=True)
    return len(planned) if is_finished else 0
