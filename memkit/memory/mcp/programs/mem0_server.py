"""An MCP server for the mem0 library. It runs in mem0's own environment.

Usage: mem0_server.py SETTINGS    (a JSON file with mem0's `config`, `extracts` and `stop_words`)
"""

import json
import sys
import threading
from pathlib import Path
from typing import Any

from fastembed import SparseTextEmbedding, TextEmbedding
from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mem0 import Memory

USER = "developer"
MOST_RESULTS = 20  # mem0's own default


def main(settings: dict[str, Any]) -> None:
    config = settings["config"]
    if config["embedder"]["provider"] == "fastembed":
        size = TextEmbedding.get_embedding_size(config["embedder"]["config"]["model"])
        config["vector_store"]["config"]["embedding_model_dims"] = size
    memory, server, lock = (
        Memory.from_config(config),
        MCPServer("mem0", log_level="WARNING"),
        threading.Lock(),
    )
    # mem0 would download a list of stop words, and go without its keyword search if it could not.
    memory.vector_store._bm25_encoder = SparseTextEmbedding(
        "Qdrant/bm25", specific_model_path=".", stopwords=set(settings["stop_words"])
    )

    def answer(method: str, *arguments: Any, **options: Any) -> str:
        with lock:  # the local Qdrant is not made for threads
            try:
                return json.dumps(getattr(memory, method)(*arguments, **options), ensure_ascii=False)
            except Exception as error:
                raise ToolError(str(error)) from error

    @server.tool(structured_output=False)
    def add_memory(text: str) -> str:
        """Store something that later work should know. Give the full text to remember."""
        return answer("add", text, user_id=USER, infer=settings["extracts"])

    @server.tool(structured_output=False)
    def search_memories(query: str, limit: int = MOST_RESULTS) -> str:
        """Find stored memories by meaning and by keyword, best first. Ask in natural language."""
        return answer("search", query, top_k=limit, filters={"user_id": USER})

    @server.tool(structured_output=False)
    def get_memories(limit: int = MOST_RESULTS) -> str:
        """List stored memories without searching."""
        return answer("get_all", top_k=limit, filters={"user_id": USER})

    @server.tool(structured_output=False)
    def get_memory(memory_id: str) -> str:
        """Read one memory by its id."""
        return answer("get", memory_id)

    @server.tool(structured_output=False)
    def update_memory(memory_id: str, text: str) -> str:
        """Replace the whole text of one memory."""
        return answer("update", memory_id, text)

    @server.tool(structured_output=False)
    def delete_memory(memory_id: str) -> str:
        """Delete one memory by its id."""
        return answer("delete", memory_id)

    @server.tool(structured_output=False)
    def import_memory(text: str) -> str:
        """Store a memory that mem0 has already extracted. memkit does not show this tool to the agent."""
        return answer("add", text, user_id=USER, infer=False)

    server.run()


if __name__ == "__main__":
    main(json.loads(Path(sys.argv[1]).read_bytes()))
