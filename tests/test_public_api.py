"""The public API is complete in itself, and the shipped protocols can be reached through it."""

import dataclasses
import inspect
import typing
from pathlib import Path

import pytest

import memkit
from tests.lab import cli

# These are exported so that they can be named in annotations. What is inside them is not public.
OPAQUE = {
    *("Condition", "FixtureTable", "Manifest", "Problem", "ProtocolTable", "RecordCatalog"),
    *("ReviewItem", "RunFolder", "Task"),
    *("MemoryEndpoint", "ModelAccess", "Redactor", "RunningServer", "SeededStore"),
}
# What lies inside these is documented as JSON keys.
RESULTS = {"Assessment", "Plan", "Proof", "Report", "Run", "Transcript"}


def signatures(public):
    if inspect.isfunction(public) or dataclasses.is_dataclass(public):
        yield typing.get_type_hints(public)
    if hasattr(public, "model_fields"):
        yield {name: field.annotation for name, field in public.model_fields.items()}
    for name, member in vars(public).items() if inspect.isclass(public) else ():
        if name == "__init__" or not name.startswith("_"):
            function = getattr(member, "fget", None) or getattr(member, "__func__", member)
            is_ours = inspect.isfunction(function) and not function.__module__.startswith("pydantic")
            yield typing.get_type_hints(function) if is_ours else {}


def classes_in(annotation):
    if inspect.isclass(annotation):
        yield annotation
    for part in annotation if isinstance(annotation, list) else typing.get_args(annotation):
        yield from classes_in(part)


@pytest.mark.parametrize("name", sorted(set(memkit.__all__) - OPAQUE - RESULTS))
def test_a_public_signature_uses_only_exported_types(name):
    hints = [hint for signature in signatures(getattr(memkit, name)) for hint in signature.values()]
    own = {one for one in classes_in(hints) if one.__module__.startswith("memkit.")}
    assert [one for one in own if one.__name__ not in memkit.__all__] == []
    assert all(getattr(memkit, one.__name__) is one for one in own)


def test_dir_lists_the_api():
    assert sorted(dir(memkit)) == sorted(memkit.__all__) and "run_study" in dir(memkit)


def test_a_shipped_protocol_runs_by_name_and_as_a_copy_in_any_folder():
    assert "memkit:codex" in cli("protocol").stdout.split()
    Path("mine.toml").write_text(cli("protocol", "codex").stdout)
    by_name, copy = memkit.load_protocol("memkit:Codex"), memkit.load_protocol("mine.toml")
    assert by_name.agent == copy.agent and by_name.slots() == copy.slots() != []
    assert "did you mean 'codex'" in cli("plan", "memkit:codx").stderr
    assert "memkit:codex" in cli("plan", "protocols/codex.toml").stderr
