"""`basic-memory`: Markdown notes with a search index. It is under the AGPL, so memkit only runs it."""

import json
import re
import sqlite3
import subprocess
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import cache, partial
from pathlib import Path, PurePosixPath
from typing import Any, ClassVar

import yaml

from memkit import tree
from memkit.errors import MemkitError
from memkit.limits import WORK
from memkit.memory.base import SessionStore, texts_in
from memkit.memory.entry_store import FRONT_MATTER
from memkit.memory.mcp.installing import EMBEDDER, TRY_PYTHON, Installation
from memkit.memory.mcp.process import ServerLaunch
from memkit.memory.mcp.system import CommandServer, ServerPlace
from memkit.models.record import Record

VERSION, PYTHON = "0.24.1", (3, 12)
PACKAGES = (f"basic-memory=={VERSION}", "fastembed==0.10.0", "fastmcp==4.1.3", "sqlite-vec==0.1.9")
NOTES, CONFIG = "notes", "config"  # in its store's folder
STATUS = "memory://local/main/info"
UNWRITTEN = "select 1 from note_content where file_write_status in ('pending', 'writing')"
QUIET = {
    "BASIC_MEMORY_AUTO_UPDATE": "false",
    "BASIC_MEMORY_NO_PROMOS": "1",
    "FASTMCP_CHECK_FOR_UPDATES": "off",
}
SEARCHES = ("search_notes", "search", "grep", "find", "recent_activity", "build_context", "tail")
WRITES = ("write_note", "edit_note", "move_note", "delete_note", "create_memory_project", "delete_project")
KEYWORDS_ONLY = "keyword search only"


class BasicMemory(CommandServer):
    """An entry is one note's file."""

    skill_file: ClassVar[str] = "basic-memory.md"

    embedder: str = EMBEDDER

    @property
    def _installation(self) -> Installation:
        return Installation("basic-memory", PACKAGES, "800 MB", PYTHON, self.embedder)

    def install_system(self, say: Callable[[str], None]) -> None:
        if not self.command and not _has_vectors(self._installation.install(say)):
            say(
                "Warning: basic-memory runs on a Python whose sqlite3 cannot load extensions, so it has "
                f"{KEYWORDS_ONLY}. To change that, put another on the PATH and delete "
                f"{self._installation.folder}."
            )

    def system_version(self, protocol_folder: Path) -> str:
        if self.command:
            return super().system_version(protocol_folder)
        return VERSION if _has_vectors(self._installation.install()) else f"{VERSION}, {KEYWORDS_ONLY}"

    def server_programs(self, protocol_folder: Path) -> list[Path]:
        return super().server_programs(protocol_folder) or [self._installation.install() / "bin/python"]

    def server_read_paths(self, protocol_folder: Path) -> list[Path]:
        return [_usual_models()] if self.command and _usual_models().is_dir() else []

    def launch_server(self, place: ServerPlace) -> ServerLaunch:
        store, installation = place.workspace.project, self._installation
        env = {
            **QUIET,
            "BASIC_MEMORY_HOME": str(store / NOTES),
            "BASIC_MEMORY_CONFIG_DIR": str(store / CONFIG),
        }
        if command := self.own_command(place.protocol_folder):
            env |= {"FASTEMBED_CACHE_PATH": str(_usual_models()), "HF_HUB_OFFLINE": "1"}
            if "embedder" not in self.model_fields_set:
                return ServerLaunch(command, env)
        else:
            command = [str(installation.folder / "bin" / name) for name in ("python", "basic-memory")] + [
                "mcp"
            ]
            env |= installation.embedder_variables
        return ServerLaunch(command, env | {"BASIC_MEMORY_SEMANTIC_EMBEDDING_MODEL": self.embedder})

    def command_of(self, tool: str) -> str:
        return "capture" if tool in WRITES else "recall" if tool in SEARCHES else "inspect"

    def write_records(self, store: SessionStore, records: Sequence[Record]) -> dict[str, list[str]]:
        titles = Counter(_slug(record.metadata["title"]) for record in records)
        files = {}
        for record in records:
            title = record.metadata["title"]
            if record.stored:
                note = _as_it_was(PurePosixPath(record.path), record.stored)
            else:
                title += f" ({record.id})" if titles[_slug(title)] > 1 else ""  # a note is known by its title
                note = {
                    "title": title,
                    "directory": "lessons",
                    "content": record.body,
                    "tags": record.metadata["tags"],
                }
            files[record.id] = [
                self.call(store, "write_note", note | {"output_format": "json"}).data["file_path"]
            ]
        if records:
            self._wait_until(store, "index its notes", lambda: _is_indexed(store, len(records)))
        return files

    def list_contents(self, store: SessionStore) -> dict[str, str]:
        assert store.server
        notes = store.server.folder / NOTES
        self._wait_until(store, "write its notes", partial(_is_written, store.server.folder))
        files = tree.scan(notes, WORK) if notes.is_dir() else {}
        return texts_in(
            {name: one for name, one in files.items() if one.kind == "file" and name.endswith(".md")}
        )

    def search_store(self, store: SessionStore, query: str) -> str:
        return self.call(store, "search_notes", {"query": query}).text

    def _wait_until(self, store: SessionStore, task: str, is_done: Callable[[], bool]) -> None:
        """It answers a write at once, and makes the file and the embeddings afterwards."""
        deadline = time.monotonic() + self.timeout
        while not is_done():
            if time.monotonic() > deadline or store.sandbox.stop.wait(0.1):
                raise MemkitError(f"its server did not {task} within {self.timeout:g} s")


def _is_indexed(store: SessionStore, notes: int) -> bool:
    assert store.server
    status = json.loads(store.server.proxy.connection.read(STATUS))["embedding_status"]
    is_whole = status["total_entities_with_chunks"] >= notes and not status["orphaned_chunks"]
    return bool(is_whole or not status["vector_runtime_available"])


def _is_written(store: Path) -> bool:
    with closing(sqlite3.connect(f"{(store / CONFIG / 'memory.db').as_uri()}?mode=ro", uri=True)) as index:
        return not index.execute(UNWRITTEN).fetchone()


def _as_it_was(path: PurePosixPath, text: str) -> dict[str, Any]:
    front = FRONT_MATTER.match(text)
    fields = next(yaml.load_all(front[0], yaml.BaseLoader)) if front else {}
    note = {"title": fields.get("title", path.stem), "note_type": fields.get("type", "note")}
    return note | {"directory": "/".join(path.parts[:-1]), "content": text}


def _slug(title: str) -> str:
    return "".join(re.findall(r"[^\W_]+", title.lower()))


def _usual_models() -> Path:
    """Where a copy that the user installed has downloaded its embedding model."""
    return Path.home() / ".basic-memory/fastembed_cache"


@cache
def _has_vectors(folder: Path) -> bool:
    return not subprocess.run([folder / "bin/python", "-Ic", TRY_PYTHON.format(PYTHON)], env={}).returncode
