"""`mcp`: any other MCP server, described in TOML alone."""

import os
import re
import socket
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from string import Template
from typing import TYPE_CHECKING, Any, ClassVar, Self
from urllib.parse import urlsplit

from pydantic import Field, JsonValue, model_validator

from memkit import tree
from memkit.errors import MemkitError
from memkit.memory.base import SessionStore
from memkit.memory.mcp.process import ServerLaunch
from memkit.memory.mcp.system import CommandServer, ServerPlace
from memkit.models.condition import short_hash
from memkit.models.endpoint import MemoryEndpoint
from memkit.models.entries import SeededStore
from memkit.models.record import Record
from memkit.userfiles import Table, resolve_path, suggest

if TYPE_CHECKING:
    from memkit.memory.mcp.client import Answer

ID_KEYS = ("id", "uuid", "memory_id", "name", "key")
NO_MATCH = "xqzv"  # a query that no record fits
MESSAGE_CHARACTERS = 200  # of the one line with which a server may say that its store is empty
Strings = list[str]  # the class below has a field called `list`


class ToolUse(Table):
    tool: str
    arguments: dict[str, JsonValue] = Field(default_factory=dict)


class Listing(ToolUse):
    entries: str | None = None  # the key of the list in its answer; by default the first list
    id: str | None = None  # the key of an entry's id; by default one of ID_KEYS
    text: str | None = None  # the key of an entry's text; by default all of its other text


class Mcp(CommandServer):
    skill_file: ClassVar[str] = "mcp.md"

    url: str | None = None
    env: dict[str, str] = Field(default_factory=dict)
    headers: dict[str, str] = Field(default_factory=dict)
    pass_env: Strings = Field(default_factory=lambda: [])
    read_paths: Strings = Field(default_factory=lambda: [])
    network: bool = False
    endpoint: MemoryEndpoint | None = None
    fixed_arguments: dict[str, JsonValue] = Field(default_factory=dict)
    seed: ToolUse
    search: ToolUse
    list: Listing
    write: Strings = Field(min_length=1)
    hide: Strings = Field(default_factory=lambda: [])

    @model_validator(mode="after")
    def _can_be_run(self) -> Self:
        if not (self.command or self.url):
            raise ValueError("the server is missing; give its 'command', or the 'url' of one that is running")
        if self.command and self.url and "PORT" not in _variables(self.url):
            raise ValueError(
                "each run needs a port of its own; write $PORT in 'url', and in 'command' or 'env'"
            )
        if self.endpoint and not self.command:
            raise ValueError(
                "memkit can count the model calls only of a server that it starts; remove 'endpoint'"
            )
        if self.url and urlsplit(self.url).scheme not in ("http", "https"):
            raise ValueError("'url' must be a whole address, such as http://127.0.0.1:$PORT/mcp")
        used = _variables([self.command, self.url, self.env, self.headers, self.fixed_arguments])
        model = ["MODEL_URL", "MODEL_KEY"] if self.endpoint else []
        _refuse_unknown(used, ["STORE", "STORE_ID", "PORT", *model, *self.pass_env], "the server's settings")
        if not used & ({"STORE", "STORE_ID"} if self.command else {"STORE_ID"}):
            raise ValueError(
                "nothing gives each run a store of its own; use $STORE (a new folder, for a 'command') or "
                "$STORE_ID (a new name) in 'command', 'env', 'url', 'headers' or 'fixed_arguments'"
            )
        for key, names in (("seed", ["text", "id", "title"]), ("search", ["query"]), ("list", [])):
            found = _variables(getattr(self, key).arguments)
            _refuse_unknown(found, names, f"'{key}.arguments'")
            if names and names[0] not in found:
                raise ValueError(f"'{key}.arguments' lacks ${names[0]}; put it where the tool takes it")
        return self

    @property
    def hidden_tools(self) -> Sequence[str]:
        return self.hide

    def default_skill(self) -> str:
        tools = {"search": self.search.tool, "write": ", ".join(f"`{name}`" for name in self.write)}
        return Template(super().default_skill()).safe_substitute(tools)

    def frozen_name(self, protocol_folder: Path) -> str:
        """Its settings would fill a paragraph, and the study has a copy of the protocol."""
        return f"mcp ({short_hash(super().frozen_name(protocol_folder))})"

    def own_endpoint(self) -> MemoryEndpoint | None:
        return self.endpoint

    def secret_names(self) -> Strings:
        return [*super().secret_names(), *self.pass_env]

    def server_read_paths(self, protocol_folder: Path) -> Sequence[Path]:
        paths = [resolve_path(protocol_folder, name) for name in self.read_paths]
        for path in (path for path in paths if not path.exists()):
            raise MemkitError(
                f"{path} in 'memory.read_paths' does not exist; give a path relative to the protocol."
            )
        return paths

    def launch_server(self, place: ServerPlace) -> ServerLaunch:
        passed, port = {name: os.environ[name] for name in self.pass_env}, 0
        if self.command and self.url:
            with socket.create_server(("127.0.0.1", 0)) as free:
                port = free.getsockname()[1]
        values = {
            "STORE": str(place.workspace.project),
            "STORE_ID": place.store_id,
            "PORT": str(port),
            **passed,
        }
        values |= {"MODEL_URL": place.model.url, "MODEL_KEY": place.model.key} if place.model else {}
        return ServerLaunch(
            command=_filled(self.own_command(place.protocol_folder), values),
            env=passed | _filled(self.env, values),
            url=_filled(self.url, values),
            port=port,
            headers=_filled(self.headers, values),
            network=self.network,
            fixed_arguments=_filled(self.fixed_arguments, values),
        )

    def command_of(self, tool: str) -> str:
        if tool in (*self.write, self.seed.tool):
            return "capture"
        return "recall" if tool in (self.search.tool, self.list.tool) else "inspect"

    def seed_store(self, store: SessionStore, records: Sequence[Record]) -> SeededStore:
        assert store.server
        offered = store.server.proxy.connection.tools
        for name in (name for name in (*self.write, *self.hide) if name not in offered):
            raise MemkitError(f"its server has no tool '{name}'; {suggest(name, offered)}")
        # Checked before anything is written, since a record that is seeded without it may land in real data.
        taken = (
            offered[self.seed.tool].input_schema.get("properties", {}) if self.seed.tool in offered else None
        )
        for key, value in self.fixed_arguments.items():
            if "STORE_ID" in _variables(value) and taken is not None and key not in taken:
                raise MemkitError(
                    f"its tool {self.seed.tool} takes no '{key}', so its store would not be private"
                )
        no_results = self.search_store(store, NO_MATCH)
        return super().seed_store(store, records).model_copy(update={"no_results": no_results})

    def write_records(self, store: SessionStore, records: Sequence[Record]) -> dict[str, Strings]:
        names = {}
        for record in records:
            values = {
                "id": record.id,
                "title": record.metadata["title"],
                "text": record.stored or record.body,
            }
            answer = self.call(store, self.seed.tool, _filled(self.seed.arguments, values))
            # Whichever of these names an entry is the system's id for the record.
            names[record.id] = [*_values(answer.data)] if answer.data else re.findall(r"[\w-]+", answer.text)
        return names

    def list_contents(self, store: SessionStore) -> dict[str, str]:
        entries: dict[str, str] = {}
        for item in self._items(self.call(store, self.list.tool, _filled(self.list.arguments, {}))):
            fields = item if isinstance(item, dict) else {"text": item}
            key = self.list.id or next((key for key in ID_KEYS if key in fields), None)
            for wanted in (one for one in (key, self.list.text) if one and one not in fields):
                raise MemkitError(
                    f"an entry from {self.list.tool} has no '{wanted}'; {suggest(wanted, fields)}"
                )
            own = (
                fields[self.list.text] if self.list.text else [one for at, one in fields.items() if at != key]
            )
            text = "\n".join(_values(own))
            name = str(fields[key]) if key else f"entry-{tree.sha256(text.encode())[:12]}"
            entries[name] = f"{entries[name]}\n{text}" if name in entries else text
        return entries

    def search_store(self, store: SessionStore, query: str) -> str:
        return self.call(store, self.search.tool, _filled(self.search.arguments, {"query": query})).text

    def _items(self, answer: "Answer") -> Sequence[Any]:
        data = answer.data
        if data is None:  # plain text, with an entry in each paragraph
            text = answer.text.strip()
            says_empty = len(text) <= MESSAGE_CHARACTERS and re.search(r"(?i)\b(no|empty|0|nothing)\b", text)
            return [] if not text or (says_empty and "\n" not in text) else re.split(r"\n\s*\n", text)
        for key in self.list.entries.split(".") if self.list.entries else ():
            data = data.get(key) if isinstance(data, dict) else None
        if (items := _first_list(data)) is None:
            raise MemkitError(
                f"the answer of {self.list.tool} has no list of entries where 'memory.list.entries' says; "
                f"it begins {answer.text[:200]!r}"
            )
        return items


def _first_list(data: Any) -> Sequence[Any] | None:
    if not isinstance(data, dict):
        return data if isinstance(data, list) else None
    return next((found for one in data.values() if (found := _first_list(one)) is not None), None)


def _values(data: Any) -> Iterator[str]:
    if isinstance(data, dict | list):
        for one in data.values() if isinstance(data, dict) else data:
            yield from _values(one)
    elif data is not None:
        yield str(data)


def _variables(data: Any) -> set[str]:
    return {name for text in _values(data) for name in Template(text).get_identifiers()}


def _refuse_unknown(used: set[str], known: Sequence[str], where: str) -> None:
    for name in sorted(used - {*known}):
        choices = f"use {', '.join(f'${one}' for one in known)}, or " if known else ""
        raise ValueError(f"${name} in {where} is unknown; {choices}write $$ for a dollar sign")


def _filled(data: Any, values: Mapping[str, str]) -> Any:
    """A value is put in as text, and is never itself searched for variables."""
    if isinstance(data, dict):
        return {key: _filled(one, values) for key, one in data.items()}
    if isinstance(data, list):
        return [_filled(one, values) for one in data]
    return Template(data).safe_substitute(values) if isinstance(data, str) else data
