"""Just enough of an MCP client to list and call tools. The SDK is not there in every sandbox."""

import json
import subprocess
from typing import Any

from .trajectory import Json

PROTOCOL_VERSION = "2025-06-18"


class McpServer:
    def __init__(self, name: str, command: list[str]) -> None:
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._requests = 0
        client = {"name": "memkit-chat", "version": "1"}
        hello = self._ask("initialize", protocolVersion=PROTOCOL_VERSION, capabilities={}, clientInfo=client)
        self._send({"method": "notifications/initialized"})
        self.instructions: str = hello["result"].get("instructions") or ""
        # memkit's proxy lists them all on one page.
        self.tools: dict[str, Json] = {
            f"{name}_{tool['name']}": tool for tool in self._ask("tools/list")["result"]["tools"]
        }

    def schemas(self) -> list[Json]:
        return [
            {
                "type": "function",
                "function": {
                    "name": name,
                    "description": tool.get("description", ""),
                    "parameters": tool["inputSchema"],
                },
            }
            for name, tool in self.tools.items()
        ]

    def call(self, name: str, arguments: Json) -> str:
        try:
            reply = self._ask("tools/call", name=self.tools[name]["name"], arguments=arguments)
        except OSError as error:  # the model's own commands can end the connection
            return f"Error: {error}"
        if "error" in reply:
            return f"Error: {reply['error']['message']}"
        texts = (block.get("resource", block).get("text", "") for block in reply["result"]["content"])
        return "\n".join(texts) or json.dumps(reply["result"].get("structuredContent"))

    def _ask(self, method: str, **params: Any) -> Json:
        self._requests += 1
        self._send({"id": self._requests, "method": method, "params": params})
        for line in self._process.stdout or ():
            if (message := json.loads(line)).get("id") == self._requests and "method" not in message:
                return dict(message)
        raise ConnectionError("the memory server has closed the connection")

    def _send(self, message: Json) -> None:
        assert self._process.stdin
        self._process.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        self._process.stdin.flush()
