"""Imports runs that were made elsewhere. They are labelled, and never pooled with observed ones."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from memkit import tree
from memkit.errors import MemkitError
from memkit.importers.matching import Matcher
from memkit.importers.rows import COLUMNS, REQUIRED, condition_name, read_rows
from memkit.importers.sheet import Row, Sheet, read_sheet
from memkit.storage import locks, study_folder
from memkit.storage.database import open_runs
from memkit.storage.manifest import SCREENING, ImportDesign, imports_only
from memkit.storage.study_folder import Study
from memkit.study import recovery
from memkit.userfiles import suggest
from memkit.words import few, plural


@dataclass(frozen=True)
class Imported:
    study: Study
    added: int
    filled_in: int  # runs already in the study that gained new values
    known: int
    ignored_columns: list[str]
    warnings: list[str] = field(default_factory=list)  # what else was left out or assumed


def import_runs(
    file: str | Path,
    out: str | Path,
    *,
    baseline: str | None = None,
    primary: str | None = None,
    sheet: str | None = None,
) -> Imported:
    """Adds the file's new rows to the study at `out`, or to a new one. A refused file changes nothing.

    `sheet` is the title of the sheet to read, for a workbook in which several hold runs.
    """
    file, out = Path(file), Path(out)
    read = read_sheet(file, COLUMNS, REQUIRED, sheet)
    if not (rows := read_rows(read)):
        raise MemkitError(f"{file} has no rows of data; add one row for each run.")
    _refuse_screening(rows, study_folder.existing_study(out))

    def match(study: Study | None) -> tuple[Matcher, ImportDesign]:
        stored = study.runs() if study else []
        matcher = Matcher(stored, rows)
        conditions = {run.condition for run in (*stored, *matcher.changed) if run.source == "import"}
        earlier = study.manifest.imports if study else None
        return matcher, _design(
            earlier or ImportDesign(), {"baseline": baseline, "primary": primary}, conditions
        )

    if not study_folder.existing_study(out):
        match(None)  # validate first, so that a refused file leaves no folder behind
        out.mkdir(parents=True, exist_ok=True)
    with locks.exclusive_lock(out):
        if not study_folder.existing_study(out):
            study_folder.write_manifest(out, imports_only(out.resolve().name))
        with open_runs(out / study_folder.DATABASE) as table:
            recovery.recover_runs(out, table)
            study = study_folder.open_study(out)
            matcher, design = match(study)
            if matcher.changed:
                _archive(out, file, "".join(run.model_dump_json() + "\n" for run in matcher.changed))
                table.save(*matcher.changed)
            if design != study.manifest.imports:
                study_folder.write_manifest(out, study.manifest.model_copy(update={"imports": design}))
    filled_in = len(matcher.changed) - matcher.added
    warnings = list(_warnings(file, read, rows))
    return Imported(
        study_folder.open_study(out), matcher.added, filled_in, matcher.known, read.ignored, warnings
    )


def _refuse_screening(rows: Sequence[tuple[Row, dict[str, Any]]], study: Study | None) -> None:
    if study and study.manifest.screening:
        raise MemkitError(
            f"{study.path} is a screening study, which takes no other runs; give --out another."
        )
    for row, keys in rows:
        marked = (keys.get("protocol_fingerprint") or "").startswith(f"{SCREENING}-")
        if marked or keys.get("settings", {}).get(SCREENING) is True:
            raise row.refuse(
                "protocol_fingerprint" if marked else "settings",
                "this is a screening run, which would bias a verdict on the tasks that it chose; remove the "
                "screening runs from the file",
            )


def _warnings(file: Path, sheet: Sheet, rows: Sequence[tuple[Row, dict[str, Any]]]) -> Iterator[str]:
    if sheet.unread_sheets:
        yield (
            f"These sheets of {file} were not imported, because they lack one of the columns "
            f"{', '.join(REQUIRED)}: {few(sheet.unread_sheets)}."
        )
    assumed = [str(row.number) for row, keys in rows if "passed" in keys and "status" not in keys]
    if assumed and any(keys.get("status") == "completed" for _, keys in rows):
        yield (
            f"{file} has a result but no status in {plural(len(assumed), 'row')} ({few(assumed)}). Such runs "
            "count as completed."
        )


def _design(earlier: ImportDesign, requested: dict[str, str | None], conditions: set[str]) -> ImportDesign:
    names = {role: condition_name(name) for role, name in requested.items() if name}
    for role, name in names.items():
        if name not in conditions:
            raise MemkitError(
                f"--{role} is '{name}', but no imported row has that condition; "
                f"{suggest(name, sorted(conditions))}"
            )
    if len(names) == 2 and len(set(names.values())) == 1:
        raise MemkitError(
            "--baseline and --primary name the same condition; choose two different conditions."
        )
    return earlier.model_copy(update=names)


def _archive(out: Path, file: Path, rows: str) -> None:
    """Saves the file and its rows beside the database, so that the database can be rebuilt from them."""
    folder = out / study_folder.IMPORTS
    folder.mkdir(exist_ok=True)
    number = len(list(folder.glob("*.rows.jsonl"))) + 1
    tree.write_atomically(folder / f"{number:05}.original{file.suffix.lower()}", file.read_bytes())
    tree.write_atomically(folder / f"{number:05}.rows.jsonl", rows.encode())
