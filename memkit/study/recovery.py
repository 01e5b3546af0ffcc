"""Keeps a study to one runner at a time, and tidies up after one that was killed."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from memkit import tree
from memkit.errors import MemkitError
from memkit.measures.score import score
from memkit.sandbox.redact import Redactor
from memkit.sandbox.room import scratch
from memkit.session import desk
from memkit.session.agent import salvage
from memkit.session.bench import Bench
from memkit.session.facts import Fault, Outcome
from memkit.session.folder import RunFolder
from memkit.study import journal
from memkit.study.database import DamagedDatabase, RunTable, open_runs
from memkit.study.store import DATABASE, RUNS, read_imports


@contextmanager
def sole_runner(study: Path) -> Iterator[None]:
    # The kernel releases the lock when its holder dies, so there is never a stale one to remove.
    descriptor = os.open(study, os.O_RDONLY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise MemkitError(
                f"Another memkit is running the study {study}; wait for it or stop it."
            ) from None
        yield
    finally:
        os.close(descriptor)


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
        RunFolder(setup.parent)
        for setup in study.glob(f"{RUNS}/*/{RunFolder.SETUP}")
        if setup.parent.name not in settled
    ]
    for folder in folders:
        if folder.outcome() is None and folder.setup().identity.source == "run":
            folder.finish(
                Outcome(fault=Fault(status="interrupted", reason="the runner died during this run"))
            )
    table.save(*unsaved.values(), *map(score, folders))
    for folder in folders:
        if folder.outcome():
            desk.clear(folder)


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


@contextmanager
def held_scratch(prefix: str) -> Iterator[Path]:
    """A scratch folder that `abandoned_scratch` passes over while this process lives."""
    with scratch(prefix) as space, sole_runner(space):
        yield space


def abandoned_scratch(parent: Path, prefix: str) -> list[Path]:
    """This user's folders whose holder was killed. An empty one may be new, and not held yet."""
    found = []
    for folder in parent.glob(f"{prefix}*"):
        with suppress(MemkitError, OSError):
            if not folder.is_symlink() and folder.stat().st_uid == os.getuid() and any(folder.iterdir()):
                with sole_runner(folder):
                    found.append(folder)
    return found


def remove_old_scratch(study: Path, bench: Bench, redactor: Redactor) -> None:
    """A killed runner leaves its workspaces behind. Call this only as the study's sole runner."""
    left = abandoned_scratch(bench.scratch.parent, scratch_prefix(study))
    for declared in study.glob(f"{RUNS}/*/{RunFolder.FORMAT}") if left else ():
        if not (declared.parents[1] / RunFolder.OUTCOME).exists():
            salvage(bench, RunFolder(declared.parents[1], redactor), scratch_prefix(study))
    for folder in left:
        tree.remove(folder)
