"""Shows a run to a reviewer without its condition, and says where the evidence gives that away."""

import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from memkit.models.condition import INSTRUCTION_FILES
from memkit.models.record import Record
from memkit.models.run import Run
from memkit.models.transcript import Transcript
from memkit.passages import normalise, passages
from memkit.report.runs import evidence_of
from memkit.report.text import excerpt, one_line, show_value
from memkit.storage.run_folder import RunFolder
from memkit.storage.study_folder import SKILL, Study
from memkit.transcripts.actions import actions_of
from memkit.transcripts.actions.action import names_store

HIDDEN = "(hidden, because it would reveal which memory records this run had)"
RESULT_LINES = 12
DIFF_LINES = 400
# What an agent says when it has found the store empty, or has found a record in it.
TALK_OF_MEMORY = re.compile(
    r"\b(records?|memory|memories|lessons?|recall\w*|stale|outdated|(earlier|prior|past|previous) "
    r"(note|fix|solution|work)\w*|search\w* \w+ \w* ?(empty|nothing))\b",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class ReviewEvidence:
    text: str
    giveaways: list[str]  # the places from which a reviewer could tell the condition


def evidence_for(study: Study, run: Run, records: Sequence[Record]) -> ReviewEvidence:
    """`records` holds the records of every condition of the run's task, so that the list reveals none."""
    folder = study.folder(run)
    transcript = folder.transcript()
    prompt = folder.text(folder.PROMPT)
    skill = (study.path / SKILL).read_text(encoding="utf-8")
    sections = {"Task": folder.spec().task_prompt or prompt.replace(f"\n---\n\n{skill}", "")}
    diff = folder.text(folder.DIFF)
    if run.control:  # it has no condition to hide, and its questions are about the store
        sections |= {"Helper calls": evidence_of(study, run)["Helper calls"]}
        sections |= {f"The store afterwards: {path}": text for path, text in folder.store().items()}
        if run.verdict == "needs_review":
            sections["Why memkit could not decide"] = run.verdict_reason or ""
        records = []
    elif records:
        sections["The agent's memory may have held any of these records, or none"] = _reference(records)
    systems_differ = len({one.memory for one in study.manifest.described.values()}) > 1
    steps = list(_steps(transcript, records, folder, not run.control, systems_differ)) if transcript else []
    sections["Visible actions"] = "\n".join(text for text, _ in steps) or "not available"
    sections["Changes"] = excerpt(diff, DIFF_LINES)
    giveaways = [place for _, place in steps if place]
    if _names_record(diff, records):
        giveaways.append("the diff")
    blocks = (
        f"{one_line(title)}\n{textwrap.indent(excerpt(text, 10_000), '    ')}"
        for title, text in sections.items()
    )
    return ReviewEvidence("\n\n".join(blocks), giveaways)


def _reference(records: Sequence[Record]) -> str:
    ordered = sorted(records, key=lambda record: record.id)
    return "\n".join(
        textwrap.fill(
            f"- {record.metadata['title']}. {' '.join(record.knowledge)}", 100, subsequent_indent="  "
        )
        for record in ordered
    )


def _steps(
    transcript: Transcript, records: Sequence[Record], folder: RunFolder, blind: bool, systems_differ: bool
) -> Iterator[tuple[str, str]]:
    """Each call and message in order, with the name of its place if it gives the condition away."""
    calls, store_folders = transcript.tool_calls, folder.spec().store_paths
    actions = actions_of(calls, store_folders, folder.memory_tools())
    from_helper = {action.call for action in actions if action.kind == "memory"}
    said = list(enumerate(transcript.spoken, 1))
    for place in range(len(calls) + 1):
        for number, message in (one for one in said if one[1].after_calls == place):
            tells = blind and (
                _names_record(message.text, records) or bool(TALK_OF_MEMORY.search(message.text))
            )
            yield f"Message {number}: {excerpt(message.text, 40)}", f"message {number}" if tells else ""
        if place == len(calls):
            break
        call = calls[place]
        arguments, result = show_value(call.arguments), call.result or ""
        asked = (
            place in from_helper
            or names_store(arguments, store_folders)
            or any(name in arguments for name in INSTRUCTION_FILES)
        )
        # A search that happens to match a record is hidden only in runs that have one, so hiding it still
        # reveals the condition.
        hit = (
            blind
            and not asked
            and bool(_shows_store(result, store_folders) or _names_record(result, records))
        )
        shown = HIDDEN if blind and (asked or hit) else excerpt(result, RESULT_LINES)
        text = f"Call {place + 1}: {call.name} {arguments}\n{textwrap.indent(shown, '    ')}"
        names_system = blind and systems_differ and place in from_helper
        yield text, f"call {place + 1}" if hit or names_system or _names_record(arguments, records) else ""


def _shows_store(result: str, store_folders: Sequence[str]) -> bool:
    """It names a file in the store, or is `git status` listing the store's folder as ignored."""
    patterns = (rf"(?m){re.escape(one)}/\S|^!! {re.escape(one.split('/')[0])}/" for one in store_folders)
    return any(re.search(pattern, result) for pattern in patterns)


def _names_record(text: str, records: Sequence[Record]) -> bool:
    words = normalise(text)
    return any(
        record.id in text or any(passage in words for passage in passages(record.knowledge))
        for record in records
    )
