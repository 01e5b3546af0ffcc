"""Imports runs that were made elsewhere. They are labelled, and never pooled with observed ones."""

from dataclasses import dataclass
from pathlib import Path

from memkit import tree
from memkit.errors import MemkitError
from memkit.importers.matching import Matcher
from memkit.importers.rows import COLUMNS, REQUIRED, condition_name, read_rows
from memkit.importers.sheet import read_sheet
from memkit.storage import locks, study_folder
from memkit.storage.database import open_runs
from memkit.storage.manifest import ImportDesign, imports_only
from memkit.storage.study_folder import Study
from memkit.study import recovery
from memkit.userfiles import suggest


@dataclass(frozen=True)
class Imported:
    study: Study
    added: int
    filled_in: int  # runs already in the study that gained new values
    known: int
    ignored_columns: list[str]


def import_runs(
    file: str | Path, out: str | Path, *, baseline: str | None = None, primary: str | None = None
) -> Imported:
    """Adds the file's new rows to the study at `out`, or to a new one. A refused file changes nothing."""
    file, out = Path(file), Path(out)
    sheet = read_sheet(file, COLUMNS, REQUIRED)
    if not (rows := read_rows(sheet)):
        raise MemkitError(f"{file} has no rows of data; add one row for each run.")

    def match(study: Study | None) -> tuple[Matcher, ImportDesign]:
        stored = study.runs() if study else []
        matcher = Matcher(stored)
        for row, keys in rows:
            matcher.take(row, keys)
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
    return Imported(study_folder.open_study(out), matcher.added, filled_in, matcher.known, sheet.ignored)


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
