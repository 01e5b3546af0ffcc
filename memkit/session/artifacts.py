"""Keeps the evidence on what an agent left: its documents, and what the fixture's own measure says."""

import re
from collections.abc import Sequence
from pathlib import PurePosixPath

from memkit import tree
from memkit.fixtures.submission import as_submitted
from memkit.models.outcome import Measurement, Outcome
from memkit.models.task import Task
from memkit.passages import is_document, normalise, texts_of
from memkit.storage.run_folder import RunFolder

TEXT_CHARACTERS = 8_000_000
READ_BYTES = 256 * 1024 * 1024
IMAGE_TYPES = {b"\x89PNG": "png", b"\xff\xd8\xff": "jpg", b"GIF8": "gif"}
IMAGES = 8


def keep_texts(
    folder: RunFolder, claims: Sequence[str], project: tree.Tree, work: tree.Tree, outcome: Outcome
) -> None:
    """The documents, if one is new, and each file that holds a stale claim, apart from by-products."""
    bulk = {change.path for change in outcome.changes or [] if change.left_out}
    work = {name: entry for name, entry in work.items() if name not in bulk} if bulk else work
    is_new = any(map(is_document, work.keys() - project.keys()))
    documents = {name: work[name] for name in work if is_document(name)} if is_new or claims else {}
    sizes = [entry.source.stat().st_size for entry in documents.values() if entry.kind == "file"]
    if max(sizes, default=0) > TEXT_CHARACTERS or sum(sizes) > READ_BYTES:
        return
    whole = texts_of(documents, TEXT_CHARACTERS)
    texts = dict(whole) if is_new else {}
    if claims:
        wanted = [normalise(claim) for claim in claims]
        readable = whole | texts_of({name: entry for name, entry in work.items() if name not in documents})
        for name in (name for name in work if name in readable):
            words = normalise(readable[name])
            if any(claim in words for claim in wanted):
                texts[name] = readable[name]
    outcome.texts_kept = sum(map(len, texts.values())) <= TEXT_CHARACTERS
    if texts and outcome.texts_kept:
        folder.write_json(folder.TEXTS, texts)


def measure(folder: RunFolder, task: Task, work: tree.Tree, prefix: str = "") -> Measurement | None:
    if not task.measure:
        return None
    work = as_submitted(task.project, work, task.protection)
    result, errors, images = task.checker.measure(task.measure, task.check_files, work)
    kept: dict[str, bytes] = {}
    for name, data in images.items():
        suffix = next((suffix for start, suffix in IMAGE_TYPES.items() if data.startswith(start)), None)
        if suffix and len(kept) < IMAGES:
            stem = re.sub(r"[^\w-]", "-", folder.redactor.text(PurePosixPath(name).stem), flags=re.ASCII)[:60]
            kept[f"{folder.IMAGES}/{prefix}{stem}.{suffix}"] = data
    tree.write_files(kept, folder.root)
    printed, errors = (folder.redactor.text(text) for text in (result.output, errors))
    return Measurement(
        exit_code=result.exit_code, printed=printed, errors=errors[-4000:], images=sorted(kept)
    )
