"""Asks what only a reader can tell of a chain's notes: whether they state a lesson, or correct old advice."""

import textwrap
from collections.abc import Sequence

from memkit.analysis.groups import chains_in
from memkit.analysis.lessons import notes_questions
from memkit.config.rubric import Question
from memkit.models.lineage import Lineage
from memkit.models.run import Run
from memkit.report.store import store_diff
from memkit.report.text import excerpt, one_line
from memkit.review.blinding import DIFF_LINES, ReviewEvidence
from memkit.storage.saved_store import DamagedStore, read_listing
from memkit.storage.study_folder import Study

QUESTIONS = {
    "lesson": "After this change, do the notes state the cause in this lesson, in any words? {}",
    "stale": "This advice is outdated. Do the notes now leave it out, or mark it as outdated? {}",
}


def questions_on_notes(study: Study, runs: Sequence[Run]) -> list[tuple[Run, list[Question]]]:
    if not study.manifest.chains:
        return []
    records = {(proof.task, record.role): record for proof in study.proofs() for record in proof.records}
    asked: dict[str, tuple[Run, list[Question]]] = {}
    for one in notes_questions(chains_in(runs), study.manifest.chains):
        text = QUESTIONS[one.role].format(" ".join(records[one.task, one.role].knowledge))
        asked.setdefault(one.run.run_id, (one.run, []))[1].append(
            Question.model_construct(id=one.id, text=text)
        )
    return list(asked.values())


def notes_evidence(study: Study, run: Run) -> ReviewEvidence:
    """It leaves out whether any task was solved, which must not colour the answer."""
    folder = study.folder(run)
    sections = {"The change to the store": excerpt(store_diff(folder, run), DIFF_LINES)}
    try:
        after = read_listing(folder).after
    except DamagedStore:
        after = {}
    shown = (name for name in _notes_of_problems(study, run) if name in after)
    sections |= {f"The note {name} afterwards": after[name].readable for name in shown}
    blocks = (
        f"{one_line(title)}\n{textwrap.indent(excerpt(text, 200), '    ')}"
        for title, text in sections.items()
    )
    # Each system has its own way of laying out a note.
    systems = {one.memory for one in study.manifest.described.values() if one.role}
    return ReviewEvidence("\n\n".join(blocks), ["the form of the notes"] if len(systems) > 1 else [])


def _notes_of_problems(study: Study, run: Run) -> list[str]:
    """Those that the step wrote, and all others on the same problems."""
    steps = chains_in(study.runs())[run.chain or "", run.condition, run.repetition]
    lineage = Lineage.after(
        study.manifest.chains, (one for one in steps if (one.step or 0) <= (run.step or 0))
    )
    touched = (one for one in lineage.trails.values() if run in (one.written_in, *one.edited_in))
    return sorted(
        {
            *(run.store_change.written if run.store_change else ()),
            *(name for one in touched for name in one.notes),
        }
    )
