"""Everything that can be refused before a session starts, and before anything is written."""

import os
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

from memkit.errors import MemkitError
from memkit.fixture.model import Fixture
from memkit.fixture.proof import Task, check_programs, prove
from memkit.sandbox.process import Sandbox, find_bubblewrap
from memkit.sandbox.redact import SHORTEST_SECRET, is_plain_word
from memkit.sandbox.view import build_view
from memkit.study.protocol import Protocol


def secrets_of(protocol: Protocol, out: Path) -> list[Path]:
    for fixture in protocol.fixtures:
        if out.resolve().is_relative_to(fixture.folder.resolve()):
            raise MemkitError(f"{out} is inside the fixture {fixture.task}; give --out a folder elsewhere.")
    return [
        path.absolute() for path in (protocol.path, out, *(fixture.folder for fixture in protocol.fixtures))
    ]


def passed_environment(protocol: Protocol) -> dict[str, str]:
    for name in protocol.agent.pass_env:
        if not os.environ.get(name):
            raise MemkitError(
                f"{protocol.path}: 'agent.pass_env' lists {name}, which is not set; export it first."
            )
    return {name: os.environ[name] for name in protocol.agent.pass_env}


def agent_sandbox(protocol: Protocol, secrets: Sequence[Path]) -> Sandbox:
    """The agent sees its own program, and those of the checks so that it can run the project."""
    try:
        programs = protocol.agent.programs(protocol.folder)
        programs += dict.fromkeys(
            program for fixture in protocol.fixtures for program in check_programs(fixture)
        )
        view = build_view(secrets, programs, protocol.agent.shown_paths(protocol.folder))
    except MemkitError as error:
        raise MemkitError(f"{protocol.path}: {error}") from None
    if protocol.settings.sandbox == "none":
        return Sandbox(None, view)
    bubblewrap, reason = find_bubblewrap()
    if not bubblewrap and not (protocol.agent.calibration and protocol.settings.sandbox == "auto"):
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
    words = protocol.agent.model_dump().get("command", [])[1:] if sandbox.bubblewrap else []
    for word in dict.fromkeys(" ".join(words).replace("=", " ").split()):
        path = Path(word.strip("'\";"))
        if path.is_absolute() and os.path.isfile(path) and not sandbox.view.shows(path.resolve()):  # noqa: PTH113
            found.append(f"The sandbox hides {path}; if the agent needs it, add it to 'agent.read_paths'.")
    return found


def prove_all(
    fixtures: Sequence[Fixture], sandbox: Sandbox, secrets: Sequence[Path], space: Path, jobs: int
) -> dict[str, Task]:
    def prove_one(index: int, fixture: Fixture) -> Task:
        # A check's view never depends on the agent, so a proof here is the one of `fixture check`.
        view = build_view(secrets, check_programs(fixture))
        (space / str(index)).mkdir()
        return prove(fixture, replace(sandbox, view=view), space / str(index))

    with ThreadPoolExecutor(jobs) as pool:
        try:
            tasks = list(pool.map(prove_one, range(len(fixtures)), fixtures))
        except BaseException:
            sandbox.stop.set()
            raise
    failures = [
        f"The fixture {task.fixture.folder} failed its proof; mend it or leave it out.\n"
        f"{task.proof.explain_failure()}"
        for task in tasks
        if not task.proof.ok
    ]
    if failures:
        raise MemkitError("\n\n".join(failures))
    return {task.fixture.task: task for task in tasks}
