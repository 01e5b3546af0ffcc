"""Starts a session's memory server, and connects it to its own model and to the agent."""

import os
import secrets
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from urllib.parse import urlsplit

from memkit.errors import MemkitError
from memkit.gateway.route import Route
from memkit.memory.base import ModelAccess
from memkit.memory.call_log import MCP_SOCKET, CallLogServer
from memkit.models.endpoint import MemoryEndpoint
from memkit.models.entries import ServerUse
from memkit.models.outcome import Fault
from memkit.sandbox.base import Port
from memkit.sandbox.workspace import Workspace
from memkit.session.delivery import memory_errors
from memkit.session.session import Session
from memkit.session.store import keep_entries


def start_server(session: Session) -> None:
    memory, endpoint = session.condition.memory, session.condition.memory.own_endpoint()
    store = replace(session.store, model=_model_access(session, endpoint) if endpoint else None)
    with memory_errors(memory, "start", session.sandbox):
        session.server = session.resources.enter_context(memory.start_server(store))
    if session.server and (process := session.server.process):
        session.resources.callback(lambda: session.folder.write(session.folder.SERVER_LOG, process.log))


def server_has_failed(session: Session) -> bool:
    """The run will not be graded then, so the agent should spend no more."""
    return bool(session.server and session.server.proxy.failure)


@contextmanager
def serving_memory(session: Session, call_log: CallLogServer) -> Iterator[None]:
    """While the agent runs. Afterwards it keeps what a store outside the project holds."""
    proxy, memory = session.server.proxy if session.server else None, session.condition.memory
    began_at, after = time.time(), None
    try:
        with proxy.serving(session.workspace.kit / MCP_SOCKET, call_log) if proxy else nullcontext():
            yield
        if proxy and proxy.failure:
            reason = f"the server of the memory system {memory.kind} {proxy.failure}"
            session.outcome.fault = Fault(status="infra-error", reason=session.folder.redactor.text(reason))
        elif session.seeded:
            with memory_errors(memory, "list its store", session.sandbox):
                after = memory.list_contents(session.store)
    finally:
        if session.seeded:
            keep_entries(session, session.seeded, after, _use_of(session, began_at))


def _use_of(session: Session, began_at: float) -> ServerUse | None:
    if not session.server:
        return None
    proxy = session.server.proxy
    return ServerUse(
        tools=proxy.schemas,
        instructions=proxy.instructions,
        never_connected=session.agent.connects_at_start and not proxy.was_contacted,
        agent_began_at=began_at,
    )


def _model_access(session: Session, endpoint: MemoryEndpoint) -> ModelAccess:
    folder, dummy = session.folder, f"memkit-dummy-{secrets.token_hex(16)}"
    with socket.create_server(("127.0.0.1", 0)) as free:  # the server may share this machine's loopback
        port = int(free.getsockname()[1])

    @contextmanager
    def opened(workspace: Workspace) -> Iterator[Port]:
        route = Route(
            endpoint=endpoint.base_url,
            port=port,
            socket=workspace.kit / "gateway.sock",
            log=folder.root.absolute() / folder.MEMORY_GATEWAY_LOG,
            keys={dummy: os.environ[endpoint.api_key_env].strip()} if endpoint.api_key_env else {},
            secrets=folder.redactor.labels,
            outbound=session.settings.memory_outbound,
        )
        with session.settings.gateway.open(route, session.settings.scratch) as gateway:
            yield Port(port, route.socket)
        if gateway.failure:
            raise MemkitError(f"the gateway failed: {gateway.failure}")

    return ModelAccess(f"http://127.0.0.1:{port}{urlsplit(endpoint.base_url).path}", dummy, opened)
