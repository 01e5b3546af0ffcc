"""runs.db: one row an attempt."""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any

from pydantic_core import from_json
from sqlite_utils import Database

from memkit.errors import MemkitError
from memkit.models.run import Run
from memkit.storage.migrations import migrations

JSON_COLUMNS = (
    *("record_ids", "false_matches", "looked_first", "created", "modified", "deleted", "undone"),
    *("intervention_notes", "settings", "notes", "findings", "review_questions", "helper_refusals"),
    *("entered", "selection", "duplicates", "stale_claims", "measures", "images", "criteria", "store_change"),
)
COLUMNS = set(Run.model_fields)
UPSERT = (
    f"insert into runs ({', '.join(Run.model_fields)}) values (:{', :'.join(Run.model_fields)}) "
    "on conflict (run_id) do update set "
    f"{', '.join(f'{name} = excluded.{name}' for name in Run.model_fields)}"
)
MACHINE_FAULTS = tuple(
    f"SQLITE_{name}" for name in ("BUSY", "LOCKED", "FULL", "IOERR", "READONLY", "CANTOPEN", "PERM", "NOMEM")
)
_to_json = json.JSONEncoder(ensure_ascii=False).encode


class DamagedDatabase(MemkitError):
    pass


class RunTable:
    def __init__(self, db: Database) -> None:
        self._db = db

    def save(self, *runs: Run) -> None:
        """Commits these rows, all or none."""
        if runs:
            with self._db.atomic():
                self._db.conn.executemany(UPSERT, map(_stored, runs))

    def replace(self, table: str, rows: Sequence[dict[str, Any]]) -> None:
        """Makes a journal's table equal to its file."""
        if rows or self._db.table(table).count:
            with self._db.atomic():
                self._db.table(table).delete_where()
                self._db.table(table).insert_all(rows)

    def next_sequence(self) -> int:
        return int(self._db.execute("select coalesce(max(sequence), 0) + 1 from runs").fetchone()[0])

    def own_attempts(self) -> int:
        return self._db.table("runs").count_where("source != 'import'")

    def all(self) -> list[Run]:
        return list(self.each())

    def all_sharing(self) -> list[Run]:
        """Equal values are one object, so the runs are only to be read. Most values repeat in every row."""
        kept: dict[tuple[str, Any], Any] = {}
        return [
            Run.model_construct(
                COLUMNS, **{name: kept.setdefault((name, row[name]), value) for name, value in _loaded(row)}
            )
            for row in self._db.query("select * from runs order by sequence")
        ]

    def each(self) -> Iterator[Run]:
        """In the order they started."""
        return map(_loaded, self._db.query("select * from runs order by sequence"))

    def verify(self) -> None:
        """Reads every page and index, since damage may lie where no other query reads."""
        (verdict,) = self._db.execute("pragma integrity_check(1)").fetchone()
        if verdict != "ok":
            raise sqlite3.DatabaseError(verdict.rpartition("\n")[2])
        for _ in self.each():
            pass


def _stored(run: Run) -> dict[str, Any]:
    row = run.model_dump()
    return row | {name: _to_json(row[name]) for name in JSON_COLUMNS if row[name] is not None}


def _loaded(row: dict[str, Any]) -> Run:
    try:
        lists = {name: from_json(row[name]) for name in JSON_COLUMNS if row[name] is not None}
        # Every row has every column. Otherwise pydantic lists them again for each run, in 2 KB or more.
        return Run.model_construct(COLUMNS, **vars(Run.model_validate(row | lists)))
    except (ValueError, TypeError, KeyError):
        raise sqlite3.DatabaseError("a row cannot be read") from None


@contextmanager
def open_runs(path: Path, *, writing: bool = True) -> Iterator[RunTable]:
    """Opens the database with its schema up to date. Reading an older one migrates a copy in memory."""
    connection = None
    try:
        connection = sqlite3.connect(path, timeout=30)
        db = Database(connection, execute_plugins=False)
        if any(applied.name not in _known_migrations() for applied in migrations.applied(db)):
            raise MemkitError(f"{path} was written by a newer memkit; upgrade to open it.")
        if migrations.pending(db):
            if not writing:
                db = Database(memory=True, execute_plugins=False)
                connection.backup(db.conn)
            migrations.apply(db)
        yield RunTable(db)
    except sqlite3.IntegrityError:
        raise  # a fault of memkit's, and no damage
    except sqlite3.DatabaseError as error:
        if getattr(error, "sqlite_errorname", "").startswith(MACHINE_FAULTS):
            fix = "check that the disk has free space and can be written to"
            raise MemkitError(f"{path} cannot be used ({error}); {fix}.") from None
        raise DamagedDatabase(
            f"{path} is damaged ({error}); `memkit rescore` rebuilds it from the run folders."
        ) from None
    finally:
        if connection:
            connection.close()


@cache
def _known_migrations() -> set[str]:
    return {migration.name for migration in migrations.pending(Database(memory=True, execute_plugins=False))}
