"""Keeps a study to one runner at a time, and tidies up after one that was killed."""

import os
from pathlib import Path

from memkit import tree
from memkit.models.outcome import Fault, Outcome
from memkit.redact import Redactor
from memkit.scoring.score import score
from memkit.session import manual
from memkit.session.agent import salvage
from memkit.session.settings import Bench
from memkit.storage import journal
from memkit.storage.database import DamagedDatabase, RunTable, open_runs
from memkit.storage.locks import abandoned_scratch
from memkit.storage.run_folder import RunFolder
from memkit.storage.study_folder import DATABASE, RUNS, read_imports


def recover_runs(study: Path, table: RunTable) -> None:
    """Brings the database level with the run folders. A session that did finish is scored, not rerun."""
    # A later import may have filled in an earlier one's row.
    unsaved, settled = {run.run_id: run for run in read_imports(study)}, set()
    for run in table.each():
        settled |= {run.run_id} if run.status != "pending" else set()
        if unsaved.get(run.run_id) == run:
            del unsaved[run.run_id]
    journal.mirror(study, table)
    folders = [
        RunFolder(spec.parent)
        for spec in study.glob(f"{RUNS}/*/{RunFolder.SETUP}")
        if spec.parent.name not in settled
    ]
    for folder in folders:
        if folder.outcome() is None and folder.spec().identity.source == "run":
            folder.finish(
                Outcome(fault=Fault(status="interrupted", reason="the runner died during this run"))
            )
    table.save(*unsaved.values(), *map(score, folders))
    for folder in folders:
        if folder.outcome():
            manual.clear(folder)


def set_damaged_database_aside(study: Path) -> list[str]:
    """Says what it did. `recover_runs` then builds a new one."""
    if not (study / DATABASE).exists():
        return []
    try:
        with open_runs(study / DATABASE, writing=False) as table:
            table.verify()
    except DamagedDatabase:
        aside = study / f"{DATABASE}.damaged-{len(list(study.glob(f'{DATABASE}.damaged-*'))) + 1}"
        (study / DATABASE).rename(aside)
        (study / f"{DATABASE}-journal").unlink(missing_ok=True)
        return [f"The database was damaged. It is rebuilt from the run folders, and kept as {aside.name}."]
    return []


def scratch_prefix(study: Path) -> str:
    return f"memkit-{tree.sha256(os.fsencode(study.resolve()))[:8]}-"


def remove_old_scratch(study: Path, bench: Bench, redactor: Redactor) -> None:
    """A killed runner leaves its workspaces behind. Call this only as the study's sole runner."""
    left = abandoned_scratch(bench.scratch.parent, scratch_prefix(study))
    for declared in study.glob(f"{RUNS}/*/{RunFolder.FORMAT}") if left else ():
        if not (declared.parents[1] / RunFolder.OUTCOME).exists():
            salvage(bench, RunFolder(declared.parents[1], redactor), scratch_prefix(study))
    for folder in left:
        tree.remove(folder)
