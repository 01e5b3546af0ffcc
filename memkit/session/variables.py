"""Finds what is wrong with the variables that a session gets from its user, or lacks."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from urllib.parse import urlsplit

from memkit.agents.base import Agent
from memkit.redact import SHORTEST_SECRET, is_plain_word
from memkit.sandbox import certificates
from memkit.sandbox.base import Sandbox
from memkit.sandbox.view import View

PROXIES = ("HTTPS_PROXY", "HTTP_PROXY", "ALL_PROXY")  # in either letter case, as is NO_PROXY
SYSTEM_STORES = ("/etc/ssl/", "/etc/pki/", "/usr/lib/ssl/")
IN_EVERY_SANDBOX = re.compile(r"/tmp/?|/(dev|proc)(/.*)?")
THIS_MACHINE = ("localhost", "127.0.0.1", "::1")


def given_to(agent: Agent) -> dict[str, str]:
    """Those that the protocol sets or passes, as far as this machine has them."""
    return agent.env | {name: os.environ[name] for name in agent.pass_env if os.environ.get(name)}


def unusable_values(agent: Agent, passed: Mapping[str, str]) -> Iterator[str]:
    """With these an agent starts, and then fails at its first request."""
    for name, value in {**agent.env, **passed}.items():
        if name in certificates.VARIABLES and (problem := certificates.certificate_problem(value)):
            yield f"{name} names {value}, which {problem}."
        elif name in passed and value.endswith("\r"):
            yield (
                f"The value of {name} ends in a carriage return. Save the file that sets it with Unix line "
                "ends, and export it again."
            )


def masking_cautions(passed: Mapping[str, str]) -> Iterator[str]:
    advice = "If it is not a secret, put it in [agent.env] instead."
    for name, value in passed.items():
        if len(value) < SHORTEST_SECRET:
            yield f"The value of {name} is too short to be masked in the study. {advice}"
        elif is_plain_word(value):
            yield (
                f"The value of {name} is a plain word. It is masked wherever the agent uses that word, "
                f"which can spoil measures. {advice}"
            )


def hidden_files(agent: Agent, sandbox: Sandbox) -> Iterator[str]:
    """Such as a cloud's credentials, a folder of settings, or the entries of PYTHONPATH."""
    for name, value in given_to(agent).items() if sandbox.isolates else ():
        for entry in value.split(os.pathsep) if value.startswith("/") else ():
            if _is_hidden(entry, sandbox.view):
                yield (
                    f"{name} names {entry}, which the sandbox hides; if the agent needs it, add it to "
                    "'agent.read_paths'."
                )


def _is_hidden(entry: str, view: View) -> bool:
    """A folder counts as visible if anything in it is, such as its certificates."""
    if not (entry.startswith("/") and os.path.exists(entry)) or IN_EVERY_SANDBOX.fullmatch(entry):  # noqa: PTH110 - takes any text
        return False
    path = Path(entry).resolve()
    shown = (*(place for place, visible in view.rules.items() if visible), *view.links)
    return not view.shows(path) and not any(place.is_relative_to(path) for place in shown)


def network_cautions(agent: Agent) -> Iterator[str]:
    """A session gets no variable unasked, so an agent that works in the user's shell may fail in a study."""
    if agent.started_by_hand or agent.is_scripted:
        return
    given = {name.upper() for name in given_to(agent)}
    host = urlsplit(str(getattr(agent, "base_url", ""))).hostname
    if host in THIS_MACHINE:
        if given & {"HTTP_PROXY", "ALL_PROXY"} and "NO_PROXY" not in given:
            yield (
                f"The agent may ask the proxy for its model at {host}, which is this machine. To prevent "
                f'that, set NO_PROXY = "{host}" in [agent.env].'
            )
    elif missing := [name for name in _network_variables() if name.upper() not in given]:
        yield (
            f"This machine sets {', '.join(missing)}, which the agent does not get. If it reaches its model "
            "through a proxy or needs your company's certificates, add each of these to 'agent.pass_env'."
        )


def _network_variables() -> list[str]:
    here = {name: value for name, value in sorted(os.environ.items()) if value}
    if any(name.upper() in PROXIES for name in here):
        return [
            name for name in here if name.upper() in (*PROXIES, "NO_PROXY", *certificates.AGENT_VARIABLES)
        ]
    # Many machines name their own store of certificates, which says nothing of a company's authority.
    return [
        name
        for name, value in here.items()
        if name in certificates.AGENT_VARIABLES and not value.startswith(SYSTEM_STORES)
    ]
