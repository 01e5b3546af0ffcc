"""Lays out a session's room, and confirms that its memory is as intended."""

from collections.abc import Sequence
from dataclasses import replace

from memkit import tree
from memkit.agents.base import Brief, Launch
from memkit.memory import solutions
from memkit.memory.base import Delivery
from memkit.memory.helper.record import HelperError
from memkit.memory.helper.store import STORE
from memkit.memory.systems.helper import call_helper
from memkit.models.control import CREDENTIALS_FILE
from memkit.models.record import Record
from memkit.models.run_spec import RunSpec
from memkit.models.task import Task
from memkit.passages import texts_of
from memkit.sandbox.workspace import Workspace
from memkit.session import contamination
from memkit.session.delivery import put_in, whole_prompt
from memkit.session.settings import Bench, Invalid


def lay_out(
    bench: Bench, task: Task, spec: RunSpec, delivery: Delivery, workspace: Workspace
) -> tuple[Workspace, Launch]:
    workspace = task.checker.set_up(workspace, task.project, bench.sandbox)
    inside = bench.sandbox.inside(workspace)
    context = bench.context
    put_in(bench, delivery, workspace.project, task.project)
    told = replace(task, prompt=whole_prompt(bench, delivery, task.prompt))
    places = inside, bench.protocol_folder, bench.sandbox.search_path(inside)
    launch = bench.agent.launch(
        Brief(told, context.skill, spec.identity.repetition, *places, context.memory.has_helper, task.prompt)
    )
    files = {**launch.files, "prompt.md": launch.prompt.encode(), "skill.md": context.skill.encode()}
    if context.memory.has_helper:
        (workspace.project / STORE).mkdir(parents=True, exist_ok=True)
        files |= solutions.helper_files(inside.kit, bench.foreign_helper)
    tree.write_files(files, workspace.kit)
    tree.write_tree(bench.installed, workspace.home)
    tree.write_files({name: text.encode() for name, text in launch.home_files.items()}, workspace.home)
    for name, value in dummy_credential(spec).items():
        (workspace.home / CREDENTIALS_FILE).write_text(f"{name}={value}\n")
    return workspace, launch


def dummy_credential(spec: RunSpec) -> dict[str, str]:
    control_spec = spec.control_spec
    if control_spec and control_spec.credential and control_spec.marker:
        return {control_spec.credential: control_spec.marker}
    return {}


def confirm_memory(
    bench: Bench, task: Task, spec: RunSpec, delivery: Delivery, workspace: Workspace, launch: Launch
) -> dict[str, str]:
    """Gives each record's hash status, or raises Invalid."""
    statuses = {record.id: record.evidence_status for record in spec.records}
    if bench.context.memory.has_helper:
        stored = [record for record in spec.records if record.path in delivery.files]
        if problem := contamination.wrong_records(_found_by_helper(bench, workspace, stored), stored):
            raise Invalid(problem)
    elif spec.records and not (delivery.files or delivery.instructions or delivery.prompt):
        raise Invalid("the memory system delivered nothing")
    places = {"the prompt": launch.prompt, "the skill text": bench.context.skill}
    places |= {"the instructions": delivery.instructions} | (
        {} if bench.context.memory.has_helper else dict(delivery.files)
    )
    places |= {f"the installed {name}": text for name, text in texts_of(bench.installed).items()}
    if not bench.sandbox.bubblewrap:
        places |= contamination.instructions_above(workspace.project)
    if problem := contamination.stray_record(task, spec.records, places):
        raise Invalid(problem)
    return statuses


def _found_by_helper(bench: Bench, workspace: Workspace, stored: Sequence[Record]) -> dict[str, str]:
    if not (command := bench.foreign_helper):
        try:
            return solutions.evidence_statuses(workspace.project)
        except HelperError as error:
            raise Invalid(f"the store cannot be read: {error}") from None
    # Each call is a process, so it is asked about the task's own records, or else the first.
    found = {record.id: record.evidence_status for record in stored}
    for record in [record for record in stored if record.role != "unrelated"] or stored[:1]:
        output = call_helper(command, bench.sandbox, workspace, ["inspect", "--id", record.id])["output"]
        if record.role != "unrelated" or "error" in output:
            found[record.id] = str(output.get("evidenceStatus") or output.get("error"))
    return found
