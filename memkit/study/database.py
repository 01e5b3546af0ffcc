"""runs.db: one row an attempt."""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sqlite_utils import Database

from memkit.errors import MemkitError
from memkit.measures.row import Run
from memkit.study.migrations import migrations

JSON_COLUMNS = (
    *("record_ids", "false_matches", "looked_first", "created", "modified", "deleted", "undone"),
    *("intervention_notes", "settings", "notes", "findings", "review_questions", "helper_refusals"),
    *("entered", "selection", "duplicates", "stale_claims", "measures", "images", "criteria"),
)


class DamagedDatabase(MemkitError):
    pass


class RunTable:
    def __init__(self, db: Database) -> None:
        self._db = db

    def save(self, *runs: Run) -> None:
        """Commits these rows, all or none."""
        rows = [run.model_dump() for run in runs]
        for row in rows:
            lists = (name for name in JSON_COLUMNS if row[name] is not None)
            row |= {name: json.dumps(row[name], ensure_ascii=False) for name in lists}
        with self._db.atomic():
            self._db.table("runs").upsert_all(rows, pk="run_id")

    def replace(self, table: str, rows: Sequence[dict[str, Any]]) -> None:
        """Makes a journal's table equal to its file."""
        if rows or self._db.table(table).count:
            with self._db.atomic():
                self._db.table(table).delete_where()
                self._db.table(table).insert_all(rows)

    def next_sequence(self) -> int:
        return int(self._db.execute("select coalesce(max(sequence), 0) + 1 from runs").fetchone()[0])

    def all(self) -> list[Run]:
        """In the order they started."""
        return [
            Run.model_validate(
                row | {name: json.loads(row[name]) for name in JSON_COLUMNS if row[name] is not None}
            )
            for row in self._db.query("select * from runs order by sequence")
        ]


@contextmanager
def open_runs(path: Path, *, writing: bool = True) -> Iterator[RunTable]:
    """Opens the database with its schema up to date. Reading an older one migrates a copy in memory."""
    connection = None
    try:
        connection = sqlite3.connect(path, timeout=30)
        db = Database(connection, execute_plugins=False)
        known = {
            migration.name for migration in migrations.pending(Database(memory=True, execute_plugins=False))
        }
        if any(applied.name not in known for applied in migrations.applied(db)):
            raise MemkitError(f"{path} was written by a newer memkit; upgrade to open it.")
        if migrations.pending(db):
            if not writing:
                db = Database(memory=True, execute_plugins=False)
                connection.backup(db.conn)
            migrations.apply(db)
        yield RunTable(db)
    except sqlite3.DatabaseError as error:
        if isinstance(error, sqlite3.OperationalError):
            mend = "see that the disk has room and can be written to"
            raise MemkitError(f"{path} cannot be used ({error}); {mend}.") from None
        raise DamagedDatabase(
            f"{path} is damaged ({error}); `memkit rescore` rebuilds it from the run folders."
        ) from None
    finally:
        if connection:
            connection.close()
