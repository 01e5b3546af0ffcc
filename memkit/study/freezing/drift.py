"""Finds what has changed in a study's protocol and fixtures since its runs. No code of the user's is run."""

from collections.abc import Iterator

from memkit import tree
from memkit.config.conditions import ConditionLoader, skill_file
from memkit.config.frozen_protocol import read_frozen_copy
from memkit.config.protocol import fixture_folders
from memkit.config.protocol_table import ProtocolTable
from memkit.controls.definition import select_controls
from memkit.errors import MemkitError
from memkit.fixtures.definition import load_fixture
from memkit.storage import journal
from memkit.storage.study_folder import PROTOCOL, Study
from memkit.study.freezing.code import edited_modules
from memkit.study.freezing.compare import (
    changed_context,
    changed_fixtures,
    changed_settings,
    fixture_hashes,
    frozen_settings,
)
from memkit.userfiles import read_toml


def changes_since(study: Study) -> list[str]:
    return list(dict.fromkeys([*study.manifest.edits_during_runs, *_visible_changes(study)]))


def _visible_changes(study: Study) -> list[str]:
    """If the protocol is no longer where it was, this is what the last decision on the study saw."""
    if not study.protocol_file.is_file():
        return [
            change
            for decision in journal.read(study.path, journal.Decision)[-1:]
            for change in decision.changes
        ]
    try:
        return list(_changes(study))
    except (MemkitError, OSError):
        return ["the protocol or one of its fixtures can no longer be loaded"]


def _changes(study: Study) -> Iterator[str]:
    manifest = study.manifest
    if manifest.follows_frozen_copy:
        loader = read_frozen_copy(study)
    else:
        loader = ConditionLoader(study.protocol_file, read_toml(study.protocol_file, ProtocolTable))
    path, table = loader.path, loader.settings
    earlier = read_toml(study.path / PROTOCOL, ProtocolTable)
    # Only the key is named: its new value has not been through the redactor.
    for key, old, _ in changed_settings(frozen_settings(earlier), frozen_settings(table)):
        if key != "name" and "[redacted:" not in str(old):
            yield f"the protocol's '{key}' differs"
    # A skill text that memkit ships is left out: the study keeps to its own copy of that.
    skill = skill_file(table.memory)
    if skill and tree.sha256(loader.text(skill, "memory.skill").encode()) != manifest.skill_sha256:
        yield "the skill text differs"
    elif not skill and skill_file(earlier.memory):
        yield "the protocol no longer names its skill text"
    yield from changed_context(manifest.context_files, loader.hashes())
    yield from edited_modules(manifest)
    only = manifest.tasks if manifest.follows_frozen_copy else ()
    fixtures = map(load_fixture, fixture_folders(path, table.fixtures, only))
    frozen = {name: task.files for name, task in manifest.tasks.items()}
    yield from changed_fixtures(frozen, {fixture.task: fixture_hashes(fixture) for fixture in fixtures})
    for control in (
        select_controls(path, table.controls, list(manifest.controls)) if manifest.controls else ()
    ):
        if (
            control.name in manifest.controls
            and control.fingerprint != manifest.controls[control.name].fingerprint
        ):
            yield f"the control {control.name} differs"
