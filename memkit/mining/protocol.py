"""Writes the protocol that runs the mined fixtures."""

from typing import Any

import tomli_w

from memkit import tree
from memkit.agents.command import KEY, CommandAgent
from memkit.config.protocol import Protocol
from memkit.mining.folder import MiningFolder
from memkit.sandbox.programs import command_files

COPIED = {"timeout", "sandbox", "container", "network", "allow_hosts", "max_cost_usd"}
PATH_LISTS = {"read_paths", "login_files", "skills", "plugins"}
SCRIPTED = """\
# The scripted agent uses no model. Its results show that the fixtures work, and say nothing about any model.
# To measure something, replace [agent] with a real agent: see `memkit protocol`.
"""


def write_protocol(folder: MiningFolder, source: Protocol | None) -> bool:
    """False if the folder has one that the user wrote or edited, which is kept."""
    if folder.protocol.exists():
        if tree.hash_file(folder.protocol) != folder.state.protocol_hash:
            return False
        if not source:
            return True
    settings: dict[str, Any] = {"name": folder.state.series, "fixtures": ["fixtures/*"], "repetitions": 3}
    if source:
        settings |= source.settings.model_dump(include=COPIED, exclude_defaults=True)
        settings["agent"] = _agent_table(source)
    else:
        settings |= {"network": "model", "agent": {"kind": "scripted"}}
    text = (("" if source else SCRIPTED) + tomli_w.dumps(settings)).encode()
    tree.write_atomically(folder.protocol, text)
    folder.state.protocol_hash = tree.sha256(text)
    folder.save()
    return True


def _agent_table(source: Protocol) -> dict[str, Any]:
    """A path in a protocol is relative to that file, and the new one lies elsewhere."""
    table = {key.lower(): value for key, value in source.settings.agent.items()}

    def whole(name: str) -> str:
        return name if name.startswith("~") else str(source.folder / name)

    for key in PATH_LISTS & table.keys():
        paths = table[key]
        if isinstance(paths, dict):
            table[key] = {place: whole(name) for place, name in paths.items()}
        elif key != "login_files":  # as a list, those lie in HOME
            table[key] = [whole(name) for name in paths]
    if "/" in table.get("program", ""):
        table["program"] = whole(table["program"])
    if isinstance(source.agent, CommandAgent):
        words = source.agent.command
        files = command_files(words, source.folder, KEY, source.agent.in_image)
        table["command"] = [
            whole(word) if place in files and files[place] == source.folder / word else word
            for place, word in enumerate(words)
        ]
    return table
