"""What all memory systems share that the agent reaches over MCP."""

import secrets
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

from pydantic import Field

from memkit.memory.base import Attachment, ModelAccess, RunningServer, SessionStore
from memkit.memory.call_log import MCP_SERVER, MCP_SOCKET
from memkit.memory.entry_store import EntryStore
from memkit.memory.mcp.process import PROGRAMS, ServerLaunch, running
from memkit.sandbox import sandbox_if_available
from memkit.sandbox.programs import INTERPRETER, command_files, command_version, resolved_command
from memkit.sandbox.view import build_view
from memkit.sandbox.workspace import Workspace, new_workspace

if TYPE_CHECKING:
    from memkit.memory.mcp.client import Answer

CONNECT = "connect.py"
KEY = "'memory.command'"


@dataclass(frozen=True)
class ServerPlace:
    """What one store's server is given."""

    workspace: Workspace  # as the server sees it; its project folder is for the store
    store_id: str  # new for each store
    protocol_folder: Path
    model: ModelAccess | None


class McpSystem(EntryStore):
    """A subclass says how its server starts, and writes, lists and searches through `call`."""

    uses_mcp: ClassVar[bool] = True
    recall_reminder: ClassVar[str] = (
        "Before you start, use the project's memory: search it with a few words about this task.\n"
    )

    timeout: float = Field(default=120, gt=0)  # seconds for the server's start, and for each call

    @abstractmethod
    def launch_server(self, place: ServerPlace) -> ServerLaunch: ...

    @abstractmethod
    def command_of(self, tool: str) -> str:
        """Which of the helper's commands a tool stands for: recall, inspect or capture."""

    @abstractmethod
    def server_programs(self, protocol_folder: Path) -> list[Path]:
        """The server's sandbox shows them and their installations."""

    @property
    def hidden_tools(self) -> Sequence[str]:
        """memkit may call them, but the agent may not."""
        return ()

    def server_read_paths(self, protocol_folder: Path) -> Sequence[Path]:
        return []

    def call(self, store: SessionStore, tool: str, arguments: Mapping[str, Any]) -> "Answer":
        assert store.server
        return store.server.proxy.connection.call(tool, arguments)

    @contextmanager
    def start_server(self, store: SessionStore) -> Iterator[RunningServer]:
        # The SDK takes most of a second to import, which a study without a server should not pay.
        from memkit.memory.mcp.client import connected
        from memkit.memory.mcp.proxy import Proxy

        folder, model = store.protocol_folder, store.model
        # It is not part of what the agent runs, so it runs on this machine even beside a container.
        kind = sandbox_if_available("auto" if store.sandbox.isolates else "none")
        view = build_view((), self.server_programs(folder), self.server_read_paths(folder))
        sandbox = kind(view, store.sandbox.stop)
        with ExitStack() as stack:
            workspace = stack.enter_context(new_workspace(store.workspace.root.parent))
            launch = self.launch_server(
                ServerPlace(sandbox.inside(workspace), secrets.token_hex(8), folder, model)
            )
            process = None
            if launch.command:
                port = stack.enter_context(model.open(workspace)) if model else None
                process = stack.enter_context(running(launch, sandbox, workspace, port, store.redactor))
            connection = stack.enter_context(connected(launch, process, self.timeout))
            proxy = Proxy(connection, self.command_of, self.hidden_tools)
            yield RunningServer(proxy, workspace.project, process)

    def attach_store(self, store: SessionStore) -> Attachment:
        # The socket is named in the command and not in a variable, since agents filter a server's variables.
        socket = store.sandbox.socket_address(store.workspace, MCP_SOCKET)
        command = [store.sandbox.python, "-ISB", str(store.inside.kit / CONNECT), str(socket)]
        return Attachment({CONNECT: (PROGRAMS / CONNECT).read_bytes()}, mcp_servers={MCP_SERVER: command})


class CommandServer(McpSystem):
    """A system whose server the user may have installed."""

    command: list[str] | None = Field(default=None, min_length=1)

    def own_command(self, protocol_folder: Path) -> list[str]:
        return resolved_command(self.command, protocol_folder, KEY) if self.command else []

    def server_programs(self, protocol_folder: Path) -> list[Path]:
        return list(command_files(self.command, protocol_folder, KEY).values()) if self.command else []

    def install_programs(self, protocol_folder: Path) -> list[Path]:
        """The user's own, so that a study freezes their code and a cluster is sent it."""
        programs = CommandServer.server_programs(self, protocol_folder)
        return [one for one in programs if not (self.in_image and INTERPRETER.fullmatch(one.name))]

    def system_version(self, protocol_folder: Path) -> str:
        programs = CommandServer.server_programs(self, protocol_folder)
        return command_version([one.resolve() for one in programs[-1:]], []) if programs else ""
