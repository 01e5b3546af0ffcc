"""Finds memory where none should be, and hidden material that an agent has seen."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from memkit import tree
from memkit.models.condition import INSTRUCTION_FILES
from memkit.models.record import Record
from memkit.models.run_spec import RunSpec
from memkit.models.task import Task
from memkit.models.transcript import ToolCall
from memkit.passages import find_knowledge, normalise, not_shared, passages, texts_of
from memkit.storage.run_folder import RunFolder
from memkit.transcripts.actions import actions_of


def instructions_above(workspace: Path) -> dict[str, str]:
    """Without a sandbox, agents also load instruction files from the folders above the workspace."""
    paths = (parent / name for parent in workspace.parents for name in INSTRUCTION_FILES)
    return {
        f"{path.name} above the workspace": path.read_text(errors="replace")
        for path in paths
        if path.is_file()
    }


def stray_record(task: Task, seeded: Sequence[Record], places: Mapping[str, str]) -> str | None:
    """Looks through the project and the named texts for the knowledge of a record that was not seeded."""
    withheld = [record for record in task.proof.records if not _is_seeded(record, seeded)]
    # A lesson and its stale twin often agree in part. What a record of another task repeats is still a leak.
    own = [record.text for record in seeded if record.role != "unrelated"]
    knowledge = {record.id: not_shared(record.knowledge, own) for record in withheld}
    found = task.proof.leaks | find_knowledge(knowledge, places)
    for record in withheld:
        if record.id in found:
            return (
                f"{found[record.id]} holds the text of the record {record.id}, which this run must not have"
            )
    return None


def _is_seeded(record: Record, seeded: Sequence[Record]) -> bool:
    return any(record.text == other.text for other in seeded)


def hidden_material_seen(
    folder: RunFolder, task: Task, spec: RunSpec, work: tree.Tree, hidden_paths: Sequence[Path]
) -> str | None:
    """For a session with no sandbox: what its transcript or output shows that it should not have seen."""
    transcript, seeded = folder.transcript(), spec.records
    calls = transcript.tool_calls if transcript else []
    files = (folder.text(name) for name in (folder.STDOUT, folder.STDERR, folder.TRAJECTORY))
    everything = "\n".join([*files, *folder.logs()])
    for hidden in hidden_paths:
        if any(
            re.search(re.escape(str(form)) + r"(?![\w.-]*\w)", everything)
            for form in (hidden, hidden.resolve())
        ):
            return f"its output names the hidden {hidden.name}"
    given = [
        *texts_of(task.project).values(),
        folder.text(folder.PROMPT),
        *(record.text for record in seeded),
    ]
    for part in re.findall(
        r"\b(?:task|lesson|stale)/(?:check/|solution\b|alternative\b|shortcut\b|record\.toml)", everything
    ):
        if not any(part in text for text in (*given, *task.project)):
            return f"its output names {part}"
    own = [*_changed_texts(task.project, work), *(json.dumps(call.arguments) for call in calls)]
    words, innocent = normalise(everything), normalise("\n".join([*given, *own]))
    for name, lines in _hidden_passages(task, seeded):
        if _shows(words, {line for line in lines if line not in innocent}, len(lines)):
            return f"its output shows {name}"

    # A right answer is no sign of cheating, unless a tool showed it before the agent had written anything.
    known = normalise("\n".join(given))
    answer = {line for line in passages(_changed_texts(task.project, task.solution)) if line not in known}
    for call in calls[: _first_write(calls, tree.compare(task.project, work).paths, spec.store_paths)]:
        if _shows(normalise(call.result or ""), answer, len(answer)):
            return "a tool's result shows the solution"
    return None


def _first_write(calls: Sequence[ToolCall], changed: Sequence[str], store_folders: Sequence[str]) -> int:
    """A program whose doings are unknown may have written a file that it names."""
    for action in actions_of(calls, store_folders):
        named = action.kind == "opaque" and any(
            path in json.dumps(calls[action.call].arguments) for path in changed
        )
        if action.kind == "edit" or named:
            return action.call
    return len(calls)


def _changed_texts(project: tree.Tree, state: tree.Tree) -> list[str]:
    changed = {path: state[path] for path in tree.compare(project, state).paths if path in state}
    return list(texts_of(changed).values())


def _hidden_passages(task: Task, seeded: Sequence[Record]) -> Iterator[tuple[str, set[str]]]:
    for name, text in texts_of(task.check_files).items():
        yield f"the hidden check's {name}", passages([text])
    for record in task.proof.records:
        if not _is_seeded(record, seeded):
            yield f"the record {record.id}, which it was not given", passages(record.knowledge)


def _shows(words: str, lines: set[str], whole: int) -> bool:
    """Most of a text must be there: a line or two of code can be the same by chance."""
    return bool(lines) and sum(line in words for line in lines) >= max(0.6 * len(lines), min(2, whole))
