"""The study folder: its layout, and reading it."""

import json
import os
from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from memkit import tree
from memkit.errors import MemkitError
from memkit.models.proof import Proof
from memkit.models.record import Record
from memkit.models.run import Run
from memkit.storage.database import open_runs
from memkit.storage.manifest import FORMAT, Manifest
from memkit.storage.run_folder import RunFolder

MANIFEST = "study.json"
DATABASE = "runs.db"
PROTOCOL = "protocol.toml"
SKILL = "skill.md"
PROOFS = "proofs"
CONTROLS = "controls"  # the proof of each variant
RECORDS = "records"  # what each capture wrote, by its run id
RUNS = "runs"
CONTEXT = "context"  # the ballast, and each condition's preamble and skill text
CAPTURE_SKILL = "capture-skill"  # kept there if captures do not use the protocol's skill text
JOURNAL = "journal"
IMPORTS = "imports"  # each imported file, and the rows that it added
_RECORD_LIST = TypeAdapter(list[Record])


@dataclass(frozen=True)
class Study:
    path: Path
    manifest: Manifest

    @property
    def protocol_file(self) -> Path:
        """Where the protocol lay at the last run. It may be gone."""
        return Path(os.path.normpath(self.path / self.manifest.protocol_path))

    def runs(self, *, sharing: bool = False) -> list[Run]:
        """Every attempt, in the order they started. `sharing` saves memory if no run is changed."""
        database = self.path / DATABASE
        # SQLite takes an emptied file for a new database, which would report a study of no runs.
        if not database.exists() or not database.stat().st_size:
            if any(self.path.glob(f"{RUNS}/*")) or read_imports(self.path):
                raise MemkitError(
                    f"{database} is missing or empty; `memkit rescore` rebuilds it from the run folders."
                )
            return []
        with open_runs(database, writing=False) as table:
            return table.all_sharing() if sharing else table.all()

    def run(self, run_id: str) -> Run:
        """The attempt with this id, or the only one whose id starts with it."""
        runs, start = self.runs(), run_id.strip().lower()
        matches = [run for run in runs if run.run_id == run_id] or [
            run for run in runs if run.run_id.lower().startswith(start)
        ]
        if len(matches) != 1:
            problem = "several runs whose ids start with" if matches else "no run"
            raise MemkitError(f"{self.path} has {problem} '{run_id}'; `memkit runs` lists the ids.")
        return matches[0]

    def folder(self, run: Run) -> RunFolder:
        if run.folder is None:
            raise MemkitError(f"The run {run.run_id} was imported, so it has no run folder.")
        return RunFolder(self.path / run.folder)

    def owns(self, file: Path) -> bool:
        """Whether writing to `file` would overwrite evidence."""
        parts = (
            MANIFEST,
            DATABASE,
            PROTOCOL,
            SKILL,
            PROOFS,
            CONTROLS,
            RECORDS,
            RUNS,
            IMPORTS,
            JOURNAL,
            CONTEXT,
        )
        return any(file.resolve().is_relative_to(self.path.resolve() / part) for part in parts)

    def captured_records(self) -> dict[str, list[Record]]:
        return {
            file.stem: _RECORD_LIST.validate_json(file.read_bytes())
            for file in self.path.glob(f"{RECORDS}/*.json")
        }

    def freeze_records(self, run_id: str, records: list[Record]) -> None:
        (self.path / RECORDS).mkdir(exist_ok=True)
        tree.write_atomically(
            self.path / RECORDS / f"{run_id}.json", _RECORD_LIST.dump_json(records, indent=1)
        )

    def seeded_records(self) -> list[tuple[str, str, Record]]:
        """Each task and condition with a record that its runs are given."""
        if self.manifest.settings.get("records") == "captured":
            captures = {
                name: RunFolder(self.path / RUNS / name).spec().identity for name in self.captured_records()
            }
            ordered = sorted(self.captured_records().items(), key=lambda entry: captures[entry[0]].sequence)
            return [
                (captures[name].task, captures[name].condition, one) for name, own in ordered for one in own
            ]
        return [
            (proof.task, condition, record)
            for proof in self.proofs()
            for condition, frozen in self.manifest.described.items()
            for record in proof.records
            if record.id in frozen.records or (record.role in frozen.records and not self.manifest.chains)
        ]

    def proofs(self) -> list[Proof]:
        files = (self.path / PROOFS / f"{task}.json" for task in self.manifest.tasks)
        return [Proof.model_validate_json(file.read_bytes()) for file in files if file.exists()]


def as_study(study: str | Path | Study) -> Study:
    return study if isinstance(study, Study) else open_study(study)


def read_imports(study: Path) -> list[Run]:
    files = sorted(study.glob(f"{IMPORTS}/*.rows.jsonl"))
    return [
        Run.model_validate_json(line) for file in files for line in file.read_bytes().split(b"\n") if line
    ]


def open_study(path: str | Path) -> Study:
    path = Path(path)
    file = path / MANIFEST
    if not file.is_file():
        raise MemkitError(
            f"{path} is not a study, as it has no {MANIFEST}; name the --out folder of `memkit run`."
        )
    try:
        data = json.loads(file.read_bytes())
        if data["memkit_study"] > FORMAT:
            raise MemkitError(f"{path} was written by a newer memkit; upgrade to open it.")
        return Study(path, Manifest.model_validate(data))
    except (ValueError, LookupError, TypeError, ValidationError):
        raise MemkitError(
            f"{file} is damaged or is not memkit's; restore it, or name another folder."
        ) from None


def existing_study(path: Path) -> Study | None:
    """The study at `path`, or None if a new one may be made there."""
    if (path / MANIFEST).exists():
        return open_study(path)
    blocker = next(
        place for place in (path, *path.absolute().parents) if place.exists() or place.is_symlink()
    )
    if not blocker.is_dir():
        raise MemkitError(f"{blocker} is not a folder; give --out a new or empty folder.")
    harmless = {".DS_Store", f".{MANIFEST}.partial"}
    if others := sorted(child.name for child in path.glob("*") if child.name not in harmless):
        raise MemkitError(
            f"{path} is not a study and already holds {others[0]}; "
            "give --out a new or empty folder, or a study to resume."
        )
    return None


def write_manifest(path: Path, manifest: Manifest) -> None:
    tree.write_atomically(path / MANIFEST, manifest.model_dump_json(indent=1).encode() + b"\n")


def frozen_text_name(part: str, condition: str | None = None) -> str:
    """Where a study keeps a skill text, a preamble or the ballast."""
    if condition:
        return f"{CONTEXT}/{condition}.{part}.md"
    return SKILL if part == "skill" else f"{CONTEXT}/{part}.md"


def read_frozen_text(study: Study, part: str, condition: str | None = None) -> str | None:
    file = study.path / frozen_text_name(part, condition)
    if part == "skill" and not file.is_file():  # a condition's own is only kept where it differs
        file = study.path / SKILL
    return file.read_bytes().decode() if file.is_file() else None
