"""Finishes a session by hand, once the evaluator's agent has worked."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from memkit.config.protocol import Protocol, as_protocol
from memkit.errors import MemkitError
from memkit.models.outcome import Entered, Outcome
from memkit.models.plan import Slot
from memkit.models.progress import Progress
from memkit.models.run import Run
from memkit.models.transcript import TOKEN_KEYS
from memkit.scoring.score import score
from memkit.session import manual
from memkit.storage import locks, study_folder
from memkit.storage.database import RunTable, open_runs
from memkit.storage.study_folder import Study, as_study
from memkit.study.by_hand.prepare import as_manual, open_for_slot
from memkit.transcripts.reading import UNRECOGNISED, decode, format_of, read_native
from memkit.userfiles import read_bytes


def finish_run(
    study: str | Path | Study,
    run_id: str,
    *,
    transcript: Sequence[str | Path] = (),
    agent: str | None = None,
    protocol: str | Path | Protocol | None = None,
    progress: Progress | None = None,
    **entered: Any,
) -> Run:
    """Takes the work, runs the hidden check and scores the run. `entered` are keys of the run."""
    study, typed = as_study(study), _validated(entered)
    run = study.run(run_id)
    if run.source != "manual" or run.status != "pending":
        raise MemkitError(
            f"The run {run.run_id} of {study.path} is already finished; `memkit prepare` gives the next."
        )
    folder = study.folder(run)
    place = manual.ManualWorkspace.of(folder)
    files = [read_bytes(Path(file)) for file in transcript]
    texts = [decode(data) for data in files]
    kind = format_of(transcript, texts, agent)
    parsed = read_native(kind, texts)
    if files and not parsed and progress:
        progress.caution(f"{transcript[0]}: {UNRECOGNISED}.")
    some_counts = any(getattr(typed, key) is not None for key in TOKEN_KEYS)
    if (
        parsed
        and parsed.usage.total_tokens
        and some_counts
        and None in (typed.input_tokens, typed.output_tokens)
    ):
        raise MemkitError(
            "Token counts that you enter replace all of the transcript's, so "
            "give both the input and the output tokens, or neither."
        )
    sessions = [typed.session_id, parsed.session_id if parsed else None]

    if not place.workspace.project.is_dir():
        if typed.status not in ("interrupted", "infra-error"):
            raise MemkitError(
                f"{place.workspace.project} is gone; put it back, or give --status interrupted."
            )
        with locks.exclusive_lock(study.path), open_runs(study.path / study_folder.DATABASE) as table:
            _refuse_reuse(study, table, run, sessions, texts if parsed else ())
            folder.finish(Outcome(entered=typed))
            table.save(score(folder))
    else:
        if protocol is None and not place.protocol.is_file():
            raise MemkitError(f"{place.protocol} is gone; name the study's protocol with --protocol.")
        loaded = as_manual(as_protocol(protocol or place.protocol))
        only = [run.control] if run.control else []
        with open_for_slot(loaded, study.path, Slot.of(run), progress, only, prove_all=False) as dispatcher:
            _refuse_reuse(study, dispatcher.table, run, sessions, texts if parsed else ())
            if folder.outcome() is None:  # else an earlier call was killed just before its commit
                manual.finish(dispatcher.settings, dispatcher.folder_for(folder.spec()), typed, kind, files)
            dispatcher.table.save(score(folder))
    manual.remove_workspace(folder)
    return study.run(run.run_id)


def _validated(entered: dict[str, Any]) -> Entered:
    given = {
        key: value.strip() or None if isinstance(value, str) else value for key, value in entered.items()
    }
    notes = given.get("intervention_notes") or []
    if notes and given.get("interventions") is None:
        given["interventions"] = len(notes)
    if given.get("unsplit_tokens") is not None and any(given.get(key) is not None for key in TOKEN_KEYS):
        raise MemkitError("Both a total of tokens and its parts were given; leave one out.")
    try:
        return Entered.model_validate(given)
    except ValidationError as error:
        problem = error.errors()[0]
        raise MemkitError(
            f"{problem['loc'][0]} is {problem['input']!r}: {problem['msg']}; correct it."
        ) from None


def _refuse_reuse(
    study: Study, table: RunTable, run: Run, sessions: Sequence[str | None], texts: Sequence[str]
) -> None:
    wanted = {session.lower() for session in sessions if session}
    for other in (other for other in table.all() if other.run_id != run.run_id):
        if other.source == "manual" and texts and set(texts) <= set(study.folder(other).logs()):
            raise MemkitError(
                f"This transcript was already used for the run {other.run_id}; give this run's own."
            )
        # A typed id may hide the transcript's own.
        transcript = (
            study.folder(other).transcript()
            if wanted and other.folder and "session_id" in other.entered
            else None
        )
        used = {name.lower() for name in (other.session_id, transcript and transcript.session_id) if name}
        if reused := wanted & used:
            raise MemkitError(
                f"The session {reused.pop()} was already used for the run {other.run_id}. Each run needs a "
                "fresh session; correct the id or the transcript, or give this run up with --status "
                "interrupted."
            )
