"""Everything that can be refused before a session starts, and before anything is written."""

import os
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from memkit import tree
from memkit.agents.manual import ManualAgent
from memkit.config.protocol import Protocol, context_files
from memkit.errors import MemkitError, naming
from memkit.fixtures.check import programs_in
from memkit.memory.systems.helper import ExternalHelper
from memkit.models.task import Task
from memkit.redact import SHORTEST_SECRET, is_plain_word
from memkit.sandbox.base import Sandbox, find_bubblewrap
from memkit.sandbox.view import build_view
from memkit.session.settings import Bench
from memkit.userfiles import resolve_path


@dataclass(frozen=True)
class TaskSource:
    """A fixture, or a variant of a control, before it is proved."""

    name: str
    label: str
    paths: Sequence[Path]
    commands: Sequence[str]  # its checks and set-up
    prove: Callable[[Sandbox, Path], Task]

    @property
    def programs(self) -> tuple[Path, ...]:
        """Those that the commands start, as this machine has them."""
        return tuple(programs_in(self.commands))


def secrets_of(protocol: Protocol, out: Path, material: Sequence[TaskSource]) -> list[Path]:
    paths = [
        *(fixture.folder for fixture in protocol.fixtures),
        *(path for item in material for path in item.paths),
    ]
    for path in paths:
        if out.resolve().is_relative_to(path.resolve()):
            raise MemkitError(
                f"{out} is inside the fixture or project {path}; give --out a folder elsewhere."
            )
    return [
        path.absolute()
        for path in dict.fromkeys(
            [protocol.path, out, *paths, *context_files(protocol.path, protocol.settings).values()]
        )
    ]


def passed_environment(protocol: Protocol) -> dict[str, str]:
    with naming(protocol.path):
        return protocol.agent.secret_variables()


def login_files(protocol: Protocol) -> dict[str, Path]:
    files = {place: resolve_path(protocol.folder, name) for place, name in protocol.agent.login_files.items()}
    for file in files.values():
        if not file.is_file():
            raise MemkitError(
                f"{protocol.path}: 'agent.login_files' names {file}, which is no file; log in, "
                "or correct the path."
            )
    return files


def refuse_manual(protocol: Protocol) -> None:
    if isinstance(protocol.agent, ManualAgent):
        raise MemkitError(f"{protocol.path}: memkit cannot start a manual agent; use `memkit prepare`.")


def refuse_blind_budget(protocol: Protocol) -> None:
    agent = protocol.agent
    if protocol.settings.max_cost_usd and not (agent.reports_cost or agent.prices):
        raise MemkitError(
            f"{protocol.path}: {agent.kind} reports no cost, which 'max_cost_usd' needs; add [agent.prices]."
        )


def check_sandbox(protocol: Protocol, agents: Sandbox) -> Sandbox:
    """An agent that is started by hand has no sandbox, but the checks of its work do."""
    # Dependencies that were installed in the sandbox would not work for that agent.
    plain = not any(fixture.settings.setup for fixture in protocol.fixtures)
    if isinstance(protocol.agent, ManualAgent) and protocol.settings.sandbox != "none" and plain:
        return replace(agents, bubblewrap=find_bubblewrap()[0])
    return agents


def own_programs(protocol: Protocol) -> list[Path]:
    """Those of the agent, and of any helper that is not memkit's."""
    systems = (context.memory for context in (protocol.default, *protocol.contexts.values()))
    helpers = [system for system in systems if isinstance(system, ExternalHelper)]
    return [
        *protocol.agent.programs(protocol.folder),
        *(file for helper in helpers for file in helper.programs(protocol.folder)),
    ]


def agent_sandbox(protocol: Protocol, secrets: Sequence[Path], material: Sequence[TaskSource]) -> Sandbox:
    """The agent sees its own program, and those of the checks so that it can run the project."""
    with naming(protocol.path):
        programs = own_programs(protocol)
        programs += dict.fromkeys(program for item in material for program in item.programs)
        view = build_view(secrets, programs, protocol.agent.shown_paths(protocol.folder))
    if protocol.settings.sandbox == "none" or isinstance(protocol.agent, ManualAgent):
        return Sandbox(None, view)
    bubblewrap, reason = find_bubblewrap()
    if not bubblewrap and not (protocol.agent.is_scripted and protocol.settings.sandbox == "auto"):
        raise MemkitError(
            f"{protocol.path}: {reason}, so the agent could read the answers and write anywhere; "
            'mend that, or accept it with sandbox = "none".'
        )
    return Sandbox(bubblewrap, view)


def cautions(protocol: Protocol, sandbox: Sandbox, passed_env: Mapping[str, str]) -> list[str]:
    """What may be as the user meant it, but probably is not."""
    found = [
        f"The value of {name} is too short to be masked in the study; use [agent.env] for what is not secret."
        for name, value in passed_env.items()
        if len(value) < SHORTEST_SECRET
    ]
    found += [
        f"The value of {name} is a plain word and is masked wherever the agent uses it, which can spoil "
        "measures; use [agent.env] for what is not secret."
        for name, value in passed_env.items()
        if len(value) >= SHORTEST_SECRET and is_plain_word(value)
    ]
    keys = protocol.agent.model_dump()
    words = [*keys.get("command", [])[1:], *keys.get("args", [])] if sandbox.bubblewrap else []
    for word in dict.fromkeys(" ".join(words).replace("=", " ").split()):
        path = Path(word.strip("'\";"))
        if path.is_absolute() and os.path.isfile(path) and not sandbox.view.shows(path.resolve()):  # noqa: PTH113
            found.append(f"The sandbox hides {path}; if the agent needs it, add it to 'agent.read_paths'.")
    return found


def prove_all(
    material: Sequence[TaskSource], sandbox: Sandbox, secrets: Sequence[Path], space: Path, jobs: int
) -> dict[str, Task]:
    # A check's view never depends on the agent, so a proof here is the one of `fixture check`.
    programs = [item.programs for item in material]
    views = {needed: build_view(secrets, needed) for needed in set(programs)}

    def prove_one(index: int, item: TaskSource) -> Task:
        (space / str(index)).mkdir()
        return item.prove(replace(sandbox, view=views[programs[index]]), space / str(index))

    with ThreadPoolExecutor(jobs) as pool:
        try:
            tasks = list(pool.map(prove_one, range(len(material)), material))
        except BaseException:
            sandbox.stop.set()
            raise
    failures = [
        f"{item.label} failed its proof; mend it or leave it out.\n{task.proof.explain_failure()}"
        for item, task in zip(material, tasks, strict=True)
        if not task.proof.ok
    ]
    if failures:
        raise MemkitError("\n\n".join(failures))
    return {task.name: task for task in tasks}


def new_bench(
    protocol: Protocol,
    sandbox: Sandbox,
    secrets: Sequence[Path],
    space: Path,
    passed_env: Mapping[str, str],
    logins: Mapping[str, Path],
) -> Bench:
    tree.write_tree(protocol.installed, space / "home")  # so that a later edit reaches no session
    return Bench(
        agent=protocol.agent,
        context=protocol.default,
        sandbox=sandbox,
        timeout_s=protocol.settings.timeout,
        protocol_folder=protocol.folder,
        passed_env=passed_env,
        secrets=secrets,
        scratch=space,
        installed=tree.scan(space / "home"),
        logins=logins,
    )
