"""`mcp-memory`: the MCP project's reference server, which keeps a knowledge graph."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, ClassVar

from memkit.memory.base import SessionStore
from memkit.memory.mcp.installing import Installation
from memkit.memory.mcp.process import ServerLaunch
from memkit.memory.mcp.system import KEY, CommandServer, ServerPlace
from memkit.models.record import Record
from memkit.sandbox.programs import find_program

PACKAGE, VERSION = "@modelcontextprotocol/server-memory", "2026.8.31"
INSTALLATION = Installation("mcp-memory", (f"{PACKAGE}@{VERSION}",), "30 MB")


class McpMemory(CommandServer):
    """An entry is one entity with the relations that start from it, as JSON."""

    skill_file: ClassVar[str] = "mcp-memory.md"

    def install_system(self, say: Callable[[str], None]) -> None:
        if not self.command:
            INSTALLATION.install(say)

    def system_version(self, protocol_folder: Path) -> str:
        return super().system_version(protocol_folder) or VERSION

    def server_programs(self, protocol_folder: Path) -> list[Path]:
        return super().server_programs(protocol_folder) or [
            find_program("node", protocol_folder, KEY, "install Node.js, which mcp-memory runs on"),
            INSTALLATION.install() / "node_modules" / PACKAGE / "dist/index.js",
        ]

    def launch_server(self, place: ServerPlace) -> ServerLaunch:
        folder = place.protocol_folder
        command = self.own_command(folder) or list(map(str, self.server_programs(folder)))
        return ServerLaunch(command, {"MEMORY_FILE_PATH": str(place.workspace.project / "memory.jsonl")})

    def command_of(self, tool: str) -> str:
        if tool.startswith(("create_", "add_", "delete_")):
            return "capture"
        return "inspect" if tool == "open_nodes" else "recall"

    def write_records(self, store: SessionStore, records: Sequence[Record]) -> dict[str, list[str]]:
        entities = {
            record.id: json.loads(record.stored) if record.stored else _entity(record) for record in records
        }
        relations = [one for entity in entities.values() for one in entity.pop("relations", [])]
        # One call, since the server rewrites its whole file for each.
        self.call(store, "create_entities", {"entities": list(entities.values())})
        if relations:
            self.call(store, "create_relations", {"relations": relations})
        return {name: [entity["name"]] for name, entity in entities.items()}

    def list_contents(self, store: SessionStore) -> dict[str, str]:
        graph = self.call(store, "read_graph", {}).data
        entities = {entity["name"]: entity for entity in graph["entities"]}
        for relation in graph["relations"]:  # the server accepts one whose ends do not exist
            if entity := entities.get(relation["from"]) or entities.get(relation["to"]):
                entity.setdefault("relations", []).append(relation)
        return {name: json.dumps(entity, indent=1, ensure_ascii=False) for name, entity in entities.items()}

    def search_store(self, store: SessionStore, query: str) -> str:
        return self.call(store, "search_nodes", {"query": query}).text

    def readable(self, entry: str) -> str:
        return "\n".join(json.loads(entry)["observations"])


def _entity(record: Record) -> dict[str, Any]:
    """Its makers advise one fact for each observation, so each section is one."""
    sections = (part.strip("# \n").replace("\n\n", ": ", 1) for part in record.body.split("\n## "))
    return {"name": record.id, "entityType": "lesson", "observations": [one for one in sections if one]}
