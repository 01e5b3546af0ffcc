"""Everything that can be refused before a session starts, and before anything is written to the study."""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from memkit import tree
from memkit.config.conditions import ConditionLoader
from memkit.config.protocol import Protocol, capture_slots
from memkit.config.user_classes import programs_of
from memkit.errors import MemkitError, naming
from memkit.fixtures.capture import capture_task
from memkit.fixtures.practice import practice_tasks
from memkit.fixtures.proof import commands_of, prove, prove_afresh
from memkit.fixtures.proof_cache import ProofCache
from memkit.gateway.outbound import Outbound
from memkit.memory.base import MemorySystem
from memkit.models.chain import role_of_practice
from memkit.models.condition import role_of_capture
from memkit.models.progress import Progress
from memkit.models.record import Role
from memkit.models.task import Task
from memkit.sandbox import sandbox_class, sandbox_if_available
from memkit.sandbox.base import Sandbox
from memkit.sandbox.certificates import certificate_files
from memkit.session import variables
from memkit.session.delivery import deliver
from memkit.session.settings import StudySettings, TaskSource
from memkit.userfiles import resolve_path


def fixture_sources(protocol: Protocol, *, afresh: bool = False) -> list[TaskSource]:
    """The protocol's fixtures, and any other whose lesson is a placebo. `afresh` uses no kept proof."""
    if not any(map(protocol.conditions_for, protocol.fixtures)):
        raise MemkitError(
            f"{protocol.path}: no fixture has a record for these 'conditions'; add another condition."
        )
    others = [one for name, one in protocol.catalog.fixtures.items() if name not in protocol.catalog.tasks]
    prover = prove_afresh if afresh else partial(prove, cache=ProofCache())
    return [
        TaskSource(
            one.task, f"The fixture {one.folder}", [one.folder], commands_of(one), partial(prover, one)
        )
        for one in (*protocol.fixtures, *others)
    ]


def paths_to_hide(protocol: Protocol, out: Path, sources: Sequence[TaskSource]) -> list[Path]:
    paths = [*(one.folder for one in protocol.fixtures), *(path for one in sources for path in one.paths)]
    for path in paths:
        if out.resolve().is_relative_to(path.resolve()):
            raise MemkitError(
                f"{out} is inside the fixture or project {path}; give --out a folder elsewhere."
            )
    texts = ConditionLoader(protocol.path, protocol.settings).files().values()
    return [path.absolute() for path in dict.fromkeys([protocol.path, out, *paths, *texts])]


def passed_environment(protocol: Protocol) -> dict[str, str]:
    for system in protocol.memory_systems:
        for name in (name for name in system.secret_names() if not os.environ.get(name)):
            raise MemkitError(
                f"{protocol.path}: the memory system {system.kind} needs {name}, which is not set; "
                "export it first."
            )
    with naming(protocol.path):
        return protocol.agent.secret_variables()


def login_files(protocol: Protocol) -> dict[str, Path]:
    files = {place: resolve_path(protocol.folder, name) for place, name in protocol.agent.login_files.items()}
    for file in files.values():
        if not file.is_file():
            raise MemkitError(
                f"{protocol.path}: 'agent.login_files' names {file}, which is not a file; log in with your "
                "agent, or correct the path."
            )
    return files


def refuse_manual(protocol: Protocol) -> None:
    if protocol.agent.started_by_hand:
        raise MemkitError(f"{protocol.path}: memkit cannot start a manual agent; use `memkit prepare`.")


def refuse_unusable_memory(protocol: Protocol) -> None:
    agent = protocol.agent
    who = (
        "an agent that you start by hand"
        if agent.started_by_hand
        else f"the agent {agent.kind}, as it is set up,"
    )
    for system in protocol.memory_systems:
        if system.uses_mcp and not agent.speaks_mcp():
            raise MemkitError(
                f"{protocol.path}: the memory system {system.kind} is an MCP server, which {who} "
                "cannot use. Leave that system out, or choose claude-code, codex, gemini-cli, opencode, "
                'chat with mode = "tools", or a command with mcp = true.'
            )
        if system.uses_native and not agent.native_memory():
            raise MemkitError(
                f"{protocol.path}: {who} has no memory of its own that memkit can turn on. Leave out the "
                "memory system native, or choose claude-code, codex or gemini-cli with no setting that "
                "turns it on or off."
            )


def install_systems(protocol: Protocol, progress: Progress) -> None:
    with naming(protocol.path):
        for system in protocol.memory_systems:
            system.install_system(progress.installing)


def refuse_budget_without_cost(protocol: Protocol) -> None:
    agent = protocol.agent
    if protocol.settings.max_cost_usd and not (agent.reports_cost or agent.prices):
        raise MemkitError(
            f"{protocol.path}: {agent.kind} reports no cost, which 'max_cost_usd' needs; add [agent.prices]."
        )
    for system in protocol.memory_systems if protocol.settings.max_cost_usd else ():
        if (endpoint := system.own_endpoint()) and not endpoint.prices and endpoint.embedding_price is None:
            raise MemkitError(
                f"{protocol.path}: the memory system {system.kind} calls a model, whose cost "
                "'max_cost_usd' needs; add 'prices' or 'embedding_price' to its endpoint."
            )


def refuse_unusable_network(protocol: Protocol, sandbox: Sandbox) -> None:
    agent, network = protocol.agent, protocol.settings.network
    with naming(protocol.path):
        if endpoint := protocol.gateway_endpoint:
            url = urlsplit(endpoint.url)
            Outbound.of({**os.environ, **agent.env}).proxy_for(url.scheme, url.hostname or "", url.port or 0)
        if network == "none" and not (sandbox.isolates or agent.is_scripted):
            raise MemkitError(
                'network = "none" needs a sandbox that can cut the agent off; choose one, or remove it.'
            )
        if agent.max_cost_usd and not agent.keeps_cost_limit() and not (endpoint and agent.prices):
            raise MemkitError(
                f"for {agent.kind}, only the gateway can keep 'agent.max_cost_usd'; "
                "set network = \"model\", and give 'agent.base_url' and [agent.prices]."
            )


def own_programs(protocol: Protocol) -> list[Path]:
    """Those of the agent and of the memory systems."""
    systems = (programs_of(system, protocol.folder) for system in protocol.memory_systems)
    return [*programs_of(protocol.agent, protocol.folder), *(file for files in systems for file in files)]


def agent_sandbox(protocol: Protocol, hidden_paths: Sequence[Path], sources: Sequence[TaskSource]) -> Sandbox:
    """The agent sees its own program, and those of the checks so that it can run the project."""
    agent, name = protocol.agent, "none" if protocol.agent.started_by_hand else protocol.settings.sandbox
    with naming(protocol.path):
        wanted, programs = sandbox_class(name), own_programs(protocol)
        tools = dict.fromkeys(program for source in sources for program in source.programs)
        read_paths = [*agent.shown_paths(protocol.folder), *certificate_files(variables.given_to(agent))]
        view = wanted.view_of(hidden_paths, programs, read_paths, tools)
        if agent.is_scripted and name == "auto":
            return sandbox_if_available()(view)
    if problem := wanted.unavailable():
        raise MemkitError(
            f"{protocol.path}: {problem} Without a sandbox the agent could read the answers and write "
            'anywhere. To accept that risk, set sandbox = "none".'
        )
    return configured(wanted(view), protocol)


def configured(sandbox: Sandbox, protocol: Protocol) -> Sandbox:
    with naming(protocol.path):
        return sandbox.configured(protocol.settings.container, protocol.fixture_images)


def cautions(settings: StudySettings) -> list[str]:
    """What may be as the user meant it, but probably is not."""
    protocol, agent, sandbox = settings.protocol, settings.protocol.agent, settings.sandbox
    found = [
        *variables.masking_cautions(settings.passed_env),
        *variables.hidden_files(agent, sandbox),
        *_network_cautions(protocol, sandbox),
    ]
    found += [
        f'{one.task} names the image {one.settings.image}, which only sandbox = "container" uses.'
        for one in protocol.fixtures
        if one.settings.image and not settings.check_sandbox.images
    ]
    keys = agent.model_dump()
    words = [*keys.get("command", [])[1:], *keys.get("args", [])] if sandbox.isolates else []
    for word in dict.fromkeys(" ".join(words).replace("=", " ").split()):
        path = Path(word.strip("'\";"))
        if path.is_absolute() and os.path.isfile(path) and not sandbox.view.shows(path.resolve()):  # noqa: PTH113
            found.append(f"The sandbox hides {path}; if the agent needs it, add it to 'agent.read_paths'.")
    return found


def _network_cautions(protocol: Protocol, sandbox: Sandbox) -> Iterator[str]:
    agent, table = protocol.agent, protocol.settings
    if table.network == "open":
        yield from variables.network_cautions(agent)
    elif agent.is_scripted or agent.started_by_hand:
        return
    elif not sandbox.isolates:
        yield "Without a sandbox, the gateway logs the model calls, but the agent can reach any host past it."
    elif table.network == "model" and not (agent.model_endpoint() or table.allow_hosts):
        yield (
            'With network = "model" this agent can reach nothing. Give its model\'s address as '
            "'agent.base_url', and have it call $MEMKIT_MODEL_URL; see docs/gateway.md."
        )


def prove_tasks(settings: StudySettings, jobs: int) -> StudySettings:
    """Proves every source, and copies all that sessions read, so that a later edit reaches none of them."""
    protocol, space = settings.protocol, settings.scratch
    tasks = prove_all(settings.sources, settings.check_sandbox, settings.hidden_paths, space, jobs)
    captures = {
        (slot.task, slot.condition): capture_task(
            tasks[slot.task], role_of_capture(slot.condition), space / f"capture-{slot.task}-{slot.condition}"
        )
        for slot in capture_slots(protocol)
        if slot.task in tasks
    }
    tree.write_tree(protocol.installed, space / "home")
    settings = replace(settings, tasks=tasks, capture_tasks=captures, installed=tree.scan(space / "home"))
    return _with_practice(settings, jobs) if protocol.chains else settings


def _with_practice(settings: StudySettings, jobs: int) -> StudySettings:
    protocol, tasks = settings.protocol, settings.tasks
    slots = [one for one in protocol.sessions() if one.kind == "practice" and one.task in tasks]
    for name, task in {slot.condition: tasks[slot.task] for slot in slots}.items():
        _refuse_unwritable(protocol, name, task)
    problems = list(dict.fromkeys((slot.task, role_of_practice(slot.variant)) for slot in slots))

    def prepare(name: str, role: Role) -> dict[tuple[str, str | None], Task]:
        space = settings.scratch / f"practice-{name}-{role}"
        variants = practice_tasks(tasks[name], protocol.catalog.fixtures[name], role, space)
        return {(name, variant): task for variant, task in variants.items()}

    with ThreadPoolExecutor(jobs) as pool:
        found = pool.map(lambda problem: prepare(*problem), problems)
        return replace(settings, practice_tasks={key: task for one in found for key, task in one.items()})


def _refuse_unwritable(protocol: Protocol, name: str, task: Task) -> None:
    memory = protocol.conditions[name].memory
    given = deliver(protocol.conditions[name], [], protocol.agent, task)
    has_place = given.store_paths or given.memory_files or given.file_is_store
    if not (has_place or type(memory).save_store is not MemorySystem.save_store):
        raise MemkitError(
            f"{protocol.path}: in the condition {name}, the memory system {memory.kind} has no store that "
            "the agent could write to, so nothing would accumulate. Choose another system, or give its "
            "class `owned_paths`, or `save_store` and `restore_store`."
        )


def prove_all(
    sources: Sequence[TaskSource], sandbox: Sandbox, hidden_paths: Sequence[Path], space: Path, jobs: int
) -> dict[str, Task]:
    # What a check sees never depends on the agent, so this is the same proof as that of `fixture check`.
    programs = [source.programs for source in sources]
    views = {needed: sandbox.view_of(hidden_paths, tools=needed) for needed in set(programs)}

    def prove_one(index: int, source: TaskSource) -> Task:
        (space / str(index)).mkdir()
        return source.prove(replace(sandbox, view=views[programs[index]]), space / str(index))

    with ThreadPoolExecutor(jobs) as pool:
        try:
            tasks = list(pool.map(prove_one, range(len(sources)), sources))
        except BaseException:
            sandbox.stop.set()
            raise
    failures = [
        f"{source.label} failed its proof; fix it or leave it out.\n{task.proof.explain_failure()}"
        for source, task in zip(sources, tasks, strict=True)
        if not task.proof.ok
    ]
    if failures:
        raise MemkitError("\n\n".join(failures))
    return {task.name: task for task in tasks}
