"""Describes the API, the commands and the shipped files as plain data."""

import hashlib
import inspect
from functools import reduce

import click

import memkit
from memkit.cli import main

REQUIRED = "required"


def public(name):
    return reduce(getattr, name.split("."), memkit)


def arguments(function):
    """[name, kind, default] of each argument, in order."""
    return [
        [one.name, one.kind.name, REQUIRED if one.default is one.empty else repr(one.default)]
        for one in inspect.signature(function).parameters.values()
    ]


def commands(command=main, name="memkit", parent=None):
    """By command: its arguments by their place, and its options by each spelling."""
    context = command.context_class(command, parent=parent, **command.context_settings)
    parameters = command.get_params(context)
    places = [one for one in parameters if isinstance(one, click.Argument)]
    found = {name: {f"#{place}": _parameter(one) for place, one in enumerate(places, 1)}}
    for option in (one for one in parameters if one not in places):
        found[name] |= dict.fromkeys([*option.opts, *option.secondary_opts], _parameter(option))
    if isinstance(command, click.Group):
        for child in sorted({*command.list_commands(context), *command.commands}):
            found |= commands(command.get_command(context, child), f"{name} {child}", context)
    return found


def _parameter(parameter):
    facts = parameter.to_info_dict()
    kind = facts["type"]
    return {
        "required": facts["required"],
        "flag": facts.get("is_flag", False),
        "many": facts["multiple"] or facts["nargs"] == -1,
        "default": str(facts["default"]) if facts["default"] else None,
        **{key: kind[key] for key in ("min", "max", "case_sensitive") if key in kind},
        **({"choices": dict.fromkeys(kind["choices"], True)} if "choices" in kind else {}),
    }


def digest(path):
    """Of a file, or of a folder's names, executable bits and bytes."""
    files = [path] if path.is_file() else sorted(path.rglob("*"))
    whole = hashlib.sha256()
    for file in files:
        name = file.relative_to(path)
        if file.is_file() and "__pycache__" not in name.parts:
            whole.update(repr((name.as_posix(), file.stat().st_mode & 0o100, file.read_bytes())).encode())
    return whole.hexdigest()[:16]
