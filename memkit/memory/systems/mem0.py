"""`mem0`: the mem0 library, behind a small MCP server of memkit's."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import Field, model_validator

from memkit import tree
from memkit.memory.base import SessionStore
from memkit.memory.helper.search import GRAMMAR
from memkit.memory.mcp.installing import EMBEDDER, Installation
from memkit.memory.mcp.process import PROGRAMS, ServerLaunch
from memkit.memory.mcp.system import McpSystem, ServerPlace
from memkit.models.endpoint import MemoryEndpoint
from memkit.models.record import Record

VERSION = "2.2.1"
PACKAGES = (f"mem0ai=={VERSION}", "fastembed==0.10.0", "qdrant-client==1.21.0", "mcp==2.4.1")
SERVER, SETTINGS = "mem0_server.py", "mem0.json"
ALL = 1_000_000


class Mem0Endpoint(MemoryEndpoint):
    """It must speak OpenAI's API."""

    model: str | None = None  # with it, mem0 extracts facts from what it is given
    embedding_model: str | None = None  # in the place of the local embedder
    embedding_dimensions: int = Field(default=1536, ge=1)

    @model_validator(mode="after")
    def _is_used(self) -> Self:
        if not (self.model or self.embedding_model):
            raise ValueError("mem0 would not use this endpoint; name its 'model' or its 'embedding_model'")
        return self


class Mem0(McpSystem):
    """An entry is one memory's text, under the id that mem0 gave it."""

    skill_file: ClassVar[str] = "mem0.md"

    embedder: str = EMBEDDER
    endpoint: Mem0Endpoint | None = None

    @property
    def _installation(self) -> Installation:
        return Installation("mem0", PACKAGES, "500 MB", (3, 11), self.embedder)

    @property
    def chooses_what_to_keep(self) -> bool:
        return bool(self.endpoint and self.endpoint.model)

    @property
    def hidden_tools(self) -> Sequence[str]:
        return ("import_memory",)

    def own_endpoint(self) -> Mem0Endpoint | None:
        return self.endpoint

    def without_endpoint(self) -> Self:
        return self.model_copy(update={"endpoint": None})

    def install_system(self, say: Callable[[str], None]) -> None:
        self._installation.install(say)

    def system_version(self, protocol_folder: Path) -> str:
        return f"{VERSION}, server {tree.hash_file(PROGRAMS / SERVER)[:8]}"

    def server_programs(self, protocol_folder: Path) -> list[Path]:
        return [self._installation.install() / "bin/python"]

    def launch_server(self, place: ServerPlace) -> ServerLaunch:
        kit, installation = place.workspace.kit, self._installation
        settings = {
            "config": self._config(place),
            "extracts": self.chooses_what_to_keep,
            "stop_words": sorted(GRAMMAR),
        }
        return ServerLaunch(
            [str(installation.folder / "bin/python"), "-I", str(kit / SERVER), str(kit / SETTINGS)],
            {"MEM0_DIR": str(place.workspace.project), "MEM0_TELEMETRY": "False"}
            | installation.embedder_variables,
            {SERVER: (PROGRAMS / SERVER).read_bytes(), SETTINGS: json.dumps(settings).encode()},
        )

    def command_of(self, tool: str) -> str:
        return {"search_memories": "recall", "get_memories": "recall", "get_memory": "inspect"}.get(
            tool, "capture"
        )

    def write_records(self, store: SessionStore, records: Sequence[Record]) -> dict[str, list[str]]:
        ids = {}
        for record in records:
            tool = "import_memory" if record.stored else "add_memory"
            added = self.call(store, tool, {"text": record.stored or record.body}).data["results"]
            ids[record.id] = [memory["id"] for memory in added]
        return ids

    def list_contents(self, store: SessionStore) -> dict[str, str]:
        return {
            one["id"]: one["memory"]
            for one in self.call(store, "get_memories", {"limit": ALL}).data["results"]
        }

    def search_store(self, store: SessionStore, query: str) -> str:
        return self.call(store, "search_memories", {"query": query}).text

    def _config(self, place: ServerPlace) -> dict[str, Any]:
        store, endpoint, model = place.workspace.project, self.endpoint, place.model
        # mem0 builds its model's client even if it never calls it.
        access = {"api_key": model.key, "openai_base_url": model.url} if model else {"api_key": "unused"}
        vectors: dict[str, Any] = {"path": str(store / "qdrant"), "on_disk": True}
        embedder = {"provider": "fastembed", "config": {"model": self.embedder}}
        if endpoint and endpoint.embedding_model:
            embedder = {"provider": "openai", "config": {"model": endpoint.embedding_model, **access}}
            vectors["embedding_model_dims"] = endpoint.embedding_dimensions
        return {
            "vector_store": {"provider": "qdrant", "config": vectors},
            "embedder": embedder,
            "llm": {"provider": "openai", "config": {"model": endpoint and endpoint.model, **access}},
            "history_db_path": str(store / "history.db"),
        }
