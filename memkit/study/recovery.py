"""Tidies up after a runner that was killed, and rebuilds a damaged database."""

import os
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from memkit import tree
from memkit.errors import MemkitError
from memkit.models.outcome import Fault, OutputFormat
from memkit.sandbox.workspace import Workspace
from memkit.scoring.score import score
from memkit.session import logins, manual
from memkit.session.agent import read_logs
from memkit.session.edit_watcher import Watched
from memkit.session.saving import save_work
from memkit.session.session import InvalidRun, Session
from memkit.session.settings import StudySettings
from memkit.storage import journal, locks
from memkit.storage.database import DamagedDatabase, RunTable, open_runs
from memkit.storage.run_folder import RunFolder
from memkit.storage.study_folder import DATABASE, RUNS, read_imports
from memkit.userfiles import read_bytes


def recover_runs(study: Path, table: RunTable) -> None:
    """Brings the database up to date with the run folders. A session that did finish is scored, not rerun."""
    # A later import may have filled in an earlier one's row.
    unsaved, settled = {run.run_id: run for run in read_imports(study)}, set()
    for run in table.each():
        settled |= {run.run_id} if run.status != "pending" else set()
        if unsaved.get(run.run_id) == run:
            del unsaved[run.run_id]
    journal.mirror(study, table)
    folders = [
        RunFolder(file.parent)
        for file in study.glob(f"{RUNS}/*/{RunFolder.SPEC}")
        if file.parent.name not in settled
    ]
    for folder in folders:
        if folder.outcome() is None and folder.spec().identity.source == "run":
            folder.finish_early(Fault(status="interrupted", reason="the runner died during this run"))
    table.save(*unsaved.values(), *map(score, folders))
    for folder in folders:
        if folder.outcome():
            manual.remove_workspace(folder)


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


def remove_old_scratch(study: Path, settings: StudySettings) -> None:
    """A killed runner leaves its workspaces behind. Call this only while holding the study's lock."""
    left = locks.abandoned_scratch(settings.scratch.parent, scratch_prefix(study))
    if left:
        prefix = scratch_prefix(study)
        for declared in study.glob(f"{RUNS}/*/{RunFolder.FORMAT}"):
            if not (declared.parents[1] / RunFolder.OUTCOME).exists():
                _recover_logs(RunFolder(declared.parents[1], settings.redactor), settings, prefix)
        for file in study.glob(f"{RUNS}/*/{RunFolder.UNCHECKED}"):
            needed = _recover_work(RunFolder(file.parent, settings.redactor), settings, prefix)
            left = [folder for folder in left if folder != needed]
    for folder in left:
        tree.remove(folder)


def _recover_work(folder: RunFolder, settings: StudySettings, prefix: str) -> Path | None:
    """Saves work that the runner was still copying. Gives its scratch folder if that has to wait."""
    unchecked, spec = folder.unchecked(), folder.spec()
    if not (unchecked and unchecked.workspace and re.fullmatch(rf"{prefix}\w+/\w+", unchecked.workspace)):
        return None
    workspace = Workspace(settings.scratch.parent / unchecked.workspace)
    if (
        spec.identity.task not in settings.tasks
    ):  # it is a control and this command runs tasks, or the reverse
        return workspace.root.parent
    if workspace.root.is_dir():
        secrets = logins.secrets_in({place: read_bytes(file) for place, file in settings.login_files.items()})
        folder = replace(folder, redactor=folder.redactor.extended(secrets))
        with suppress(InvalidRun, MemkitError, OSError):  # the run then gets another attempt
            save_work(Session(spec, settings, workspace, folder, unchecked.outcome), Watched())
    return None


def _recover_logs(folder: RunFolder, settings: StudySettings, prefix: str) -> None:
    """The agent's logs in an abandoned workspace tell what the run has cost."""
    output = folder.format()
    if output and output.workspace and re.fullmatch(rf"{prefix}\w+/\w+", output.workspace):
        home = Workspace(settings.scratch.parent / output.workspace).home
        redactor = folder.redactor.extended(logins.secrets_in(logins.take_back(settings.login_files, home)))
        replace(folder, redactor=redactor).keep_logs(read_logs(settings.protocol.agent, home))
        folder.declare(OutputFormat(kind=output.kind))
