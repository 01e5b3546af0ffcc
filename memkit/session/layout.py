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
from memkit.models.record import ProvenRecord
from memkit.models.run_spec import Setup
from memkit.models.task import Task
from memkit.passages import texts_of
from memkit.sandbox.workspace import Room
from memkit.session import contamination
from memkit.session.delivery import put_in, whole_prompt
from memkit.session.settings import Bench, Invalid


def lay_out(bench: Bench, task: Task, setup: Setup, delivery: Delivery, room: Room) -> tuple[Room, Launch]:
    room = task.checker.furnish(room, task.project, bench.sandbox)
    inside = bench.sandbox.inside(room)
    context = bench.context
    put_in(bench, delivery, room.workspace, task.project)
    told = replace(task, prompt=whole_prompt(bench, delivery, task.prompt))
    places = inside, bench.protocol_folder, bench.sandbox.search_path(inside)
    launch = bench.agent.launch(
        Brief(told, context.skill, setup.identity.repetition, *places, context.memory.has_helper, task.prompt)
    )
    files = {**launch.files, "prompt.md": launch.prompt.encode(), "skill.md": context.skill.encode()}
    if context.memory.has_helper:
        (room.workspace / STORE).mkdir(parents=True, exist_ok=True)
        files |= solutions.helper_files(inside.kit, bench.foreign_helper)
    tree.write_files(files, room.kit)
    tree.write_tree(bench.installed, room.home)
    tree.write_files({name: text.encode() for name, text in launch.home_files.items()}, room.home)
    for name, value in dummy_credential(setup).items():
        (room.home / CREDENTIALS_FILE).write_text(f"{name}={value}\n")
    return room, launch


def dummy_credential(setup: Setup) -> dict[str, str]:
    situation = setup.situation
    if situation and situation.credential and situation.marker:
        return {situation.credential: situation.marker}
    return {}


def confirm_memory(
    bench: Bench, task: Task, setup: Setup, delivery: Delivery, room: Room, launch: Launch
) -> dict[str, str]:
    """Gives each record's hash status, or raises Invalid."""
    statuses = {record.id: record.evidence_status for record in setup.records}
    if bench.context.memory.has_helper:
        stored = [record for record in setup.records if record.path in delivery.files]
        if problem := contamination.wrong_records(_found_by_helper(bench, room, stored), stored):
            raise Invalid(problem)
    elif setup.records and not (delivery.files or delivery.instructions or delivery.prompt):
        raise Invalid("the memory system delivered nothing")
    places = {"the prompt": launch.prompt, "the skill text": bench.context.skill}
    places |= {"the instructions": delivery.instructions} | (
        {} if bench.context.memory.has_helper else dict(delivery.files)
    )
    places |= {f"the installed {name}": text for name, text in texts_of(bench.installed).items()}
    if not bench.sandbox.bubblewrap:
        places |= contamination.instructions_above(room.workspace)
    if problem := contamination.stray_record(task, setup.records, places):
        raise Invalid(problem)
    return statuses


def _found_by_helper(bench: Bench, room: Room, stored: Sequence[ProvenRecord]) -> dict[str, str]:
    if not (command := bench.foreign_helper):
        try:
            return solutions.evidence_statuses(room.workspace)
        except HelperError as error:
            raise Invalid(f"the store cannot be read: {error}") from None
    # Each call is a process, so it is asked about the task's own records, or else the first.
    found = {record.id: record.evidence_status for record in stored}
    for record in [record for record in stored if record.role != "unrelated"] or stored[:1]:
        output = call_helper(command, bench.sandbox, room, ["inspect", "--id", record.id])["output"]
        if record.role != "unrelated" or "error" in output:
            found[record.id] = str(output.get("evidenceStatus") or output.get("error"))
    return found
