"""Lays out a session's room, and confirms that its memory is as intended."""

from memkit import tree
from memkit.agents.base import Brief, Launch
from memkit.control.situation import CREDENTIALS_FILE
from memkit.fixture.task import Task
from memkit.memory import solutions
from memkit.memory.helper.record import HelperError
from memkit.memory.helper.store import STORE
from memkit.passages import texts_of
from memkit.sandbox.room import Room
from memkit.session import contamination
from memkit.session.bench import Bench, Invalid
from memkit.session.folder import Setup


def lay_out(bench: Bench, task: Task, setup: Setup, room: Room) -> tuple[Room, Launch]:
    room = task.checker.furnish(room, task.project, bench.sandbox)
    inside = bench.sandbox.inside(room)
    (room.workspace / STORE).mkdir(parents=True, exist_ok=True)
    tree.write_files({record.path: record.text.encode() for record in setup.records}, room.workspace)
    path = bench.sandbox.search_path(inside)
    launch = bench.agent.launch(
        Brief(task, bench.skill, setup.identity.repetition, inside, bench.protocol_folder, path)
    )
    texts = {"prompt.md": launch.prompt.encode(), "skill.md": bench.skill.encode()}
    tree.write_files({**launch.files, **texts, **solutions.helper_files(inside.kit)}, room.kit)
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


def confirm_memory(bench: Bench, task: Task, setup: Setup, room: Room, launch: Launch) -> dict[str, str]:
    """Gives each record's hash status, or raises Invalid."""
    try:
        statuses = solutions.evidence_statuses(room.workspace)
    except HelperError as error:
        raise Invalid(f"the store cannot be read: {error}") from None
    if problem := contamination.wrong_records(statuses, setup.records):
        raise Invalid(problem)
    places = {"the prompt": launch.prompt, "the skill text": bench.skill}
    places |= {f"the installed {name}": text for name, text in texts_of(bench.installed).items()}
    if not bench.sandbox.bubblewrap:
        places |= contamination.instructions_above(room.workspace)
    if problem := contamination.stray_record(task, setup.records, places):
        raise Invalid(problem)
    return statuses
