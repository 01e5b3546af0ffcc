"""Gives a step of a chain the store that the last step left, with its notes as the run's records."""

import base64
from collections.abc import Mapping, Sequence
from typing import Any

from memkit.fixtures.practice import follow_up_prompt
from memkit.memory.base import MemorySystem
from memkit.memory.entry_store import as_record, slug_for
from memkit.models.chain import Note, is_follow_up, role_of_practice
from memkit.models.lineage import Lineage
from memkit.models.record import Record
from memkit.models.run import Run
from memkit.models.run_spec import RunSpec
from memkit.models.task import Task
from memkit.passages import normalise, texts_of
from memkit.session.settings import StudySettings
from memkit.storage.saved_store import SavedStore, read_packed
from memkit.storage.study_folder import Study
from memkit.study.run_specs import files_to_look_at


def continued(spec: RunSpec, earlier: Sequence[Run], study: Study, settings: StudySettings) -> RunSpec:
    """`earlier` are the graded steps before it. Raises DamagedStore."""
    if not (earlier and spec.chain):
        return spec
    run, last = spec.identity, earlier[-1]
    task, packed = settings.task_of(run), read_packed(study.folder(last))
    listing, lineage = SavedStore.of(packed).listing, Lineage.after(study.manifest.chains, earlier)
    roles: dict[str, str] = {}
    edited = False  # only a reviewer can say whether edited stale notes still mislead
    for role in ("stale", "lesson") if run.kind == "task" else ():
        if trail := lineage.trail(run.task, role):
            roles |= dict.fromkeys(trail.notes, role)
            edited |= role == "stale" and bool(trail.edited_in)
    records = _records(settings.protocol.conditions[run.condition].memory, listing.after, roles, task)
    lessons, outdated = ([one.id for one in records if one.role == role] for role in ("lesson", "stale"))
    update: dict[str, Any] = {
        "chain": spec.chain.model_copy(
            update={"continues": last.run_id, "instructions": listing.instructions}
        ),
        "store": base64.b64encode(packed).decode(),
        "records": records,
        "tracked_files": files_to_look_at(task, [one for one in records if one.role != "unrelated"]),
        "expect": [] if task.expect == [] else lessons,
        "poison": outdated if task.poison and not edited else [],
    }
    if is_follow_up(run.variant):
        update["task_prompt"] = _follow_up(last, study, settings)
    return spec.model_copy(update=update)


def _follow_up(work: Run, study: Study, settings: StudySettings) -> str:
    folder = study.folder(work)
    check = outcome.check if (outcome := folder.outcome()) else None
    problem = settings.protocol.catalog.fixtures[work.task].problems[role_of_practice(work.variant)]
    diff, output = folder.text(folder.DIFF), check.output if check else ""
    return follow_up_prompt(settings.task_of(work), diff, output, bool(work.passed), problem.feedback)


def _records(
    memory: MemorySystem, notes: Mapping[str, Note], roles: Mapping[str, str], task: Task
) -> list[Record]:
    """The `path` of each is its note's name."""
    texts = {} if memory.has_entries else {name: note.text for name, note in notes.items()}
    records = {one.id: one for one in memory.captured_records(texts, [], "lesson", task.project)}
    others = notes.keys() - {one.path for one in records.values()}
    known = normalise("\n".join([task.prompt, *texts_of(task.project).values()])) if others else ""
    for name in sorted(others):
        # A line that is quoted from the project would count as retrieved when the agent reads the code.
        lines = (line for line in notes[name].readable.splitlines() if normalise(line) not in known)
        slug = slug_for(name, records)
        records[slug] = as_record(slug, name, notes[name].text, "\n".join(lines), "lesson", task.project)
    return [one.model_copy(update={"role": roles.get(one.path, "unrelated")}) for one in records.values()]
