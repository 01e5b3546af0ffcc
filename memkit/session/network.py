"""Gives a session the network that its protocol allows."""

import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field

from memkit.gateway.client import Connection, Event
from memkit.gateway.outbound import LOOPBACK, PROXY_VARIABLES
from memkit.gateway.route import Route
from memkit.models.outcome import Fault
from memkit.redact import Redactor
from memkit.sandbox.base import Port
from memkit.session.session import Session

SOCKET = "gateway.sock"  # in the kit folder
AT_COST_LIMIT = "it was stopped at its limit of cost"
REACHED_GATEWAY = "it got as far as its model"


@dataclass(frozen=True)
class Network:
    is_open: bool = False
    port: Port | None = None
    env: Mapping[str, str] = field(default_factory=dict)  # it goes over the agent's other variables
    gateway: Connection | None = None

    def should_stop(self) -> bool:
        return bool(self.gateway and self.gateway.should_stop())


@contextmanager
def connected(session: Session, offline: bool) -> Iterator[Network]:
    """`offline` lets nothing out, whatever the protocol says."""
    protocol, outcome = session.settings.protocol, session.outcome
    if not protocol.uses_gateway:
        is_open = protocol.settings.network == "open" and not (session.agent.is_scripted or offline)
        yield Network(is_open)
        return
    dummies = {key: f"memkit-dummy-{secrets.token_hex(16)}" for key in _keys(session)}
    route = _route(session, dummies, offline)
    env = {name: dummies[value] for name, value in session.settings.passed_env.items() if value in dummies}
    env |= {"MEMKIT_MODEL_URL": session.model_url} if session.model_url else {}
    with session.settings.gateway.open(route, session.settings.scratch) as gateway:
        yield Network(False, Port(route.port, route.socket), env | _proxy_variables(route), gateway)
    if Event.STOP in gateway.events:
        outcome.stopped, outcome.timed_out = REACHED_GATEWAY if offline else AT_COST_LIMIT, False
    if gateway.failure:
        outcome.fault = Fault(status="infra-error", reason=f"the gateway failed: {gateway.failure}")
    elif Event.OPENED not in gateway.events:
        cause = session.folder.text(session.folder.STDERR).strip().rpartition("\n")[2]
        outcome.fault = Fault(
            status="infra-error", reason=f"the sandbox did not open the gateway's port: {cause}"
        )


def _keys(session: Session) -> set[str]:
    endpoint, passed = session.agent.model_endpoint(), session.settings.passed_env
    return {passed[name] for name in (endpoint.key_variables if endpoint else ()) if name in passed}


def _route(session: Session, dummies: Mapping[str, str], offline: bool) -> Route:
    agent, folder = session.agent, session.folder
    endpoint, outbound = agent.model_endpoint(), session.settings.outbound
    logins = {f"{scheme}_proxy": proxy for scheme, proxy in outbound.proxies.items() if "@" in proxy}
    return Route(
        endpoint=endpoint.url if endpoint else None,
        port=session.gateway_port,
        socket=session.workspace.kit / SOCKET,
        log=folder.root.absolute() / folder.GATEWAY_LOG,
        keys={dummy: key.strip() for key, dummy in dummies.items()},
        secrets=Redactor.for_variables(logins).labels | folder.redactor.labels,
        allow_hosts=session.settings.protocol.settings.allow_hosts,
        outbound=outbound,
        max_cost_usd=agent.max_cost_usd,
        prices=agent.prices,
        offline=offline,
    )


def _proxy_variables(route: Route) -> dict[str, str]:
    """A program that honours these asks the gateway for any other host, so that a refusal can be noted."""
    allowed = {entry.rpartition(":")[0] or entry for entry in route.allow_hosts}
    values = dict.fromkeys(PROXY_VARIABLES, f"http://127.0.0.1:{route.port}")
    values["no_proxy"] = ",".join(host for host in LOOPBACK if host not in allowed)
    return values | {name.upper(): value for name, value in values.items()} | {"NODE_USE_ENV_PROXY": "1"}
