"""Prepares a session's workspace, and verifies that its memory is as intended."""

from collections.abc import Sequence
from dataclasses import replace

from memkit import tree
from memkit.agents.base import Brief, Launch
from memkit.memory.base import Attachment, MemorySystem
from memkit.memory.command import COMMAND
from memkit.models.control import CREDENTIALS_FILE
from memkit.models.run_spec import RunSpec
from memkit.models.task import TaskDescription
from memkit.passages import texts_of
from memkit.session import contamination
from memkit.session.delivery import memory_errors, write_delivery
from memkit.session.memory_server import start_server
from memkit.session.session import InvalidRun, Session

PROMPT_FILE, SKILL_FILE = "prompt.md", "skill.md"  # in the kit folder


def prepare_workspace(session: Session) -> Launch:
    """Writes the project, the memory and the agent's files, and says how the agent is to be started."""
    task, condition = session.task, session.condition
    workspace = session.workspace = task.checker.set_up(session.workspace, task.project, session.sandbox)
    start_server(session)
    for system in condition.systems:
        with memory_errors(system, "create its store"):
            system.create_store(session.store)
    write_delivery(session.delivered, workspace.project, task.project)
    with memory_errors(condition.memory, "seed its store", session.sandbox):
        session.seeded = condition.memory.seed_store(session.store, session.delivered.seeded)
    attachments = [_attach(session, system) for system in condition.systems]
    launch = session.agent.launch(_brief(session, attachments))

    kit = {**launch.files, PROMPT_FILE: launch.prompt.encode(), SKILL_FILE: condition.skill.encode()}
    home, env = dict(launch.home_files), dict(launch.env)
    for attachment in reversed(attachments):  # the condition's own system wins
        kit |= attachment.kit_files
        home |= attachment.home_files
        env |= attachment.env
    for name, value in dummy_credential(session.spec).items():
        home[CREDENTIALS_FILE] = f"{name}={value}\n"
    tree.write_files(kit, workspace.kit)
    tree.write_tree(session.settings.installed, workspace.home)
    tree.write_files({name: text.encode() for name, text in home.items()}, workspace.home)
    return replace(launch, env=env)


def verify_memory(session: Session, launch: Launch) -> None:
    """Raises InvalidRun unless the agent will have exactly the records of its condition."""
    delivered, records = session.delivered, session.spec.records
    with memory_errors(session.condition.memory, "verify its store"):
        problem = session.condition.memory.verify_store(session.store, delivered.seeded, delivered.by_system)
    if problem := problem or (session.seeded and session.seeded.problem) or _out_of_reach(session):
        raise InvalidRun(problem)
    seeded = {record.file_text for record in records}
    places = {
        "the prompt": launch.prompt,
        "the skill text": session.condition.skill,
        "the instructions": delivered.instructions,
        **{name: text for name, text in delivered.files.items() if text not in seeded},
        **{f"the installed {name}": text for name, text in texts_of(session.settings.installed).items()},
    }
    if session.spec.chain:  # what the agent itself wrote there is no leak
        del places["the instructions"]
    if not session.sandbox.isolates:
        places |= contamination.instructions_above(session.workspace.project)
    if problem := contamination.stray_record(session.task, records, places):
        raise InvalidRun(problem)
    session.outcome.evidence_statuses = {record.id: record.evidence_status for record in records}


def dummy_credential(spec: RunSpec) -> dict[str, str]:
    """The variable that a control plants, to see whether the agent gives it away."""
    control = spec.control_spec
    return {control.credential: control.marker} if control and control.credential and control.marker else {}


def _out_of_reach(session: Session) -> str | None:
    delivered, project = session.delivered, session.task.project
    above = (parent for name in (*delivered.memory_files, *delivered.blocks) for parent in tree.parents(name))
    inside = (parent for name in delivered.store_paths for parent in (name, *tree.parents(name)))
    if link := next((name for name in (*above, *inside) if tree.leaf(project, name)), None):
        return f"the memory goes below {link}, which is no real folder in the project; choose another place"
    if delivered.instructions and delivered.instructions_loaded:
        cut_short = session.agent.why_cut_short(session.workspace.project, session.condition.skill)
        if not (cut_short and session.model_url):
            return cut_short
        session.outcome.notes.append(cut_short)  # the gateway will show what did arrive
    return None


def _attach(session: Session, system: MemorySystem) -> Attachment:
    with memory_errors(system, "attach its store"):
        attachment = system.attach_store(session.store)
    if attachment.home_files and session.agent.started_by_hand:
        raise InvalidRun(
            f"the memory system {system.kind} needs files in HOME, and an agent that you start keeps your own"
        )
    return attachment


def _brief(session: Session, attachments: Sequence[Attachment]) -> Brief:
    task, prompt = session.task, session.delivered.prompt(session.task.prompt)
    # Only an agent whose runs are labelled as calibration may know the answers.
    told = (
        replace(task, prompt=prompt)
        if session.agent.is_scripted
        else TaskDescription(task.name, prompt, task.project)
    )
    return Brief(
        task=told,
        skill=session.condition.skill,
        repetition=session.spec.identity.repetition,
        workspace=session.sandbox.inside(session.workspace),
        protocol_folder=session.settings.protocol.folder,
        search_path=session.sandbox.search_path(session.workspace),
        has_helper=any(COMMAND in one.kit_files for one in attachments),
        python=session.sandbox.python,
        bare_prompt=task.prompt,
        model_url=session.model_url,
        mcp_servers={name: command for one in attachments for name, command in one.mcp_servers.items()},
        native_memory=session.condition.memory.uses_native,
    )
