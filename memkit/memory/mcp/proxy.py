"""Serves a memory server's tools to the agent, and writes each call into the call log."""

import json
from collections.abc import Awaitable, Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import anyio
from anyio.abc import ByteStream, TaskStatus
from mcp import MCPError, types
from mcp.server import Server

from memkit.memory.call_log import CallLogServer, HelperCall
from memkit.memory.mcp.client import Answer, Connection
from memkit.memory.mcp.streams import messages_over

TOOL_ERROR = "TOOL_ERROR"


class Proxy:
    """The agent sees the server's own tools, instructions, resources and prompts."""

    def __init__(
        self, connection: Connection, command_of: Callable[[str], str], hidden: Collection[str]
    ) -> None:
        """`command_of` says which of the helper's commands a tool stands for."""
        self.connection, self._command_of, self._hidden = connection, command_of, hidden
        self.was_contacted = False
        self.tools = [self._as_offered(tool) for name, tool in connection.tools.items() if name not in hidden]

    @property
    def failure(self) -> str | None:
        return self.connection.failure

    @property
    def instructions(self) -> str:
        return self.connection.client.instructions or ""

    @property
    def schemas(self) -> dict[str, str]:
        """The parts of each tool that an agent sends to its model."""
        parts = {"name", "description", "input_schema"}
        return {
            tool.name: json.dumps(tool.model_dump(include=parts), ensure_ascii=False) for tool in self.tools
        }

    @contextmanager
    def serving(self, address: Path, log: CallLogServer) -> Iterator[None]:
        self._log, portal = log, self.connection.portal
        address.unlink(missing_ok=True)
        task, scope = portal.start_task(self._listen, address)
        try:
            yield
        finally:
            portal.call(scope.cancel)
            task.result()

    def _as_offered(self, tool: types.Tool) -> types.Tool:
        """Without the arguments that memkit fills in."""
        schema, fixed = dict(tool.input_schema), self.connection.launch.fixed_arguments
        if fixed.keys() & schema.get("properties", {}):
            schema["properties"] = {key: one for key, one in schema["properties"].items() if key not in fixed}
            schema["required"] = [key for key in schema.get("required", []) if key not in fixed]
        return tool.model_copy(update={"input_schema": schema})

    async def _listen(self, address: Path, task_status: TaskStatus[anyio.CancelScope]) -> None:
        with anyio.CancelScope() as scope:
            async with await anyio.create_unix_listener(address) as listener:
                task_status.started(scope)
                await listener.serve(self._serve)

    async def _serve(self, stream: ByteStream) -> None:
        server = self._server()
        with suppress(Exception):  # whatever one client sends must not end the others' service
            async with messages_over(stream) as (incoming, outgoing):
                await server.run(incoming, outgoing, server.create_initialization_options())

    def _server(self) -> Server[Any]:
        client, handlers = self.connection.client, dict[str, Any]()

        def listing(method: Callable[..., Awaitable[Any]]) -> Callable[..., Awaitable[Any]]:
            return lambda _, params: self.connection.guarded(lambda: method(cursor=params and params.cursor))

        if client.server_capabilities.resources:
            handlers["on_list_resources"] = listing(client.list_resources)
            handlers["on_list_resource_templates"] = listing(client.list_resource_templates)
            handlers["on_read_resource"] = self._read_resource
        if client.server_capabilities.prompts:
            handlers["on_list_prompts"] = listing(client.list_prompts)
            handlers["on_get_prompt"] = self._get_prompt
        return Server(
            "memory",
            version="1",
            instructions=client.instructions,
            on_list_tools=self._list_tools,
            on_call_tool=self._call_tool,
            **handlers,
        )

    async def _list_tools(self, *_: Any) -> types.ListToolsResult:
        self.was_contacted = True
        return types.ListToolsResult(tools=self.tools)

    async def _call_tool(self, _: Any, params: types.CallToolRequestParams) -> types.CallToolResult:
        with self._logged(self._command_of(params.name), params.name, params.arguments or {}) as answered:
            if params.name in self._hidden:
                raise MCPError(types.INVALID_PARAMS, f"Unknown tool: {params.name}")
            result = await self.connection.call_tool(params.name, params.arguments or {})
            answered(Answer.of(result).text, result.is_error)
            return result

    async def _read_resource(self, _: Any, params: types.ReadResourceRequestParams) -> Any:
        with self._logged("inspect", "resources/read", {"uri": params.uri}) as answered:
            result = await self.connection.guarded(lambda: self.connection.client.read_resource(params.uri))
            answered("\n".join(getattr(part, "text", "") for part in result.contents), False)
            return result

    async def _get_prompt(self, _: Any, params: types.GetPromptRequestParams) -> Any:
        with self._logged("inspect", "prompts/get", {"name": params.name}) as answered:
            client = self.connection.client
            result = await self.connection.guarded(lambda: client.get_prompt(params.name, params.arguments))
            answered("\n".join(getattr(one.content, "text", "") for one in result.messages), False)
            return result

    @contextmanager
    def _logged(self, command: str, tool: str, arguments: Any) -> Iterator[Callable[[str, bool], None]]:
        self.was_contacted = True
        call = HelperCall(at_s=self._log.elapsed_s, argv=[command], tool=tool, draft=arguments)

        def answered(text: str, failed: bool) -> None:
            nonlocal call
            output = {"error": TOOL_ERROR, "text": text} if failed else {"text": text}
            call = call.model_copy(update={"exit_code": int(failed), "output": output})

        try:
            yield answered
        except MCPError as error:
            answered(error.message, True)
            raise
        finally:
            self._log.add(call)
