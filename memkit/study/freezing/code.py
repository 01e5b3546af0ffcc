"""Compares the code that a protocol brings along with what a study froze of it."""

from collections.abc import Iterator, Mapping

from memkit.config.protocol import Protocol
from memkit.config.user_code import (
    AGENT,
    LIBRARY,
    MODULE,
    PROGRAM_LIBRARY,
    READ_BY_SESSIONS,
    SANDBOX,
    Parts,
    memory_of,
    program_code_of,
    search_path,
)
from memkit.errors import MemkitError
from memkit.models.run_spec import IN_CONDITION
from memkit.sandbox.source_files import PythonCode, source_hash
from memkit.scoring.score import score
from memkit.storage.manifest import Manifest
from memkit.storage.run_folder import RunFolder
from memkit.storage.study_folder import RUNS, Study, open_study, write_manifest

LIBRARIES = LIBRARY, PROGRAM_LIBRARY


def changed_code(study: Study, current: Manifest) -> Iterator[str]:
    """Code that no run has worked with may still be corrected, such as a class that failed every time."""
    frozen, latest = study.manifest.code, current.code or {}
    if frozen is None or frozen == latest:
        return
    changes: dict[str, list[str]] = {}
    for owner in sorted(owners_in_use(study)):
        if parts := _differing(frozen.get(owner, {}), latest.get(owner, {})):
            changes.setdefault(parts, []).append(owner)
    yield from (f"the code of {' and '.join(owners)} differs in {parts}" for parts, owners in changes.items())


def note_edited_programs(study: Study, protocol: Protocol) -> None:
    """When a command ends. Nobody can tell which of its sessions had the edit, so the study keeps it."""
    try:
        latest = program_code_of(protocol)
    except (MemkitError, OSError):
        return  # the sessions that could not start it have said so
    edits = {}
    for owner, current in latest.items():
        frozen = (study.manifest.code or {}).get(owner, {})
        read = {part: value for part, value in frozen.items() if part.startswith(READ_BY_SESSIONS)}
        if parts := _differing(read, current):
            edits[owner] = f"{parts} changed while sessions were running"
    if edits and (used := sorted(edits.keys() & owners_in_use(study))):
        manifest = open_study(study.path).manifest
        noted = list(dict.fromkeys([*manifest.edits_during_runs, *(edits[owner] for owner in used)]))
        write_manifest(study.path, manifest.model_copy(update={"edits_during_runs": noted}))


def owners_in_use(study: Study) -> set[str]:
    """The folders are read, since the database may be behind them or damaged."""
    owners: set[str] = set()
    for folder in (RunFolder(file.parent) for file in study.path.glob(f"{RUNS}/*/{RunFolder.SPEC}")):
        run = folder.spec().identity
        # A capture also gets the files of the systems that will deliver its records.
        readers = study.manifest.conditions if run.kind == "capture" else []
        own = memory_of(run.condition if run.kind in IN_CONDITION else None)
        used = {AGENT, SANDBOX, own, *map(memory_of, readers)}
        if not used <= owners and _may_count(folder):
            owners |= used
    return owners


def _may_count(folder: RunFolder) -> bool:
    """Work that was kept from a run with an error may yet be checked."""
    run = score(folder)
    return run.status not in ("infra-error", "invalid") or any((run.created, run.modified, run.deleted))


def edited_modules(manifest: Manifest) -> Iterator[str]:
    """For a report, which imports nothing. It can only tell where this Python would find the module."""
    code = PythonCode(search_path())
    frozen = {
        part.removeprefix(MODULE): digest
        for parts in (manifest.code or {}).values()
        for part, digest in parts.items()
        if part.startswith(MODULE)
    }
    for module, digest in sorted(frozen.items()):
        if module != "__main__" and (file := code.file_of(module)) and source_hash(file) != digest:
            yield f"{MODULE}{module} differs"


def _differing(frozen: Parts, current: Mapping[str, str]) -> str:
    parts = [
        f"{part} (it was {frozen[part]})" if part.startswith(LIBRARIES) and part in frozen else part
        for part in sorted({part for part, _ in frozen.items() ^ current.items()})
    ]
    return ", ".join(parts[:5]) + (f" and {len(parts) - 5} more" if len(parts) > 5 else "")
