"""Freezes a protocol into a manifest, and finds how a protocol now differs from one."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from memkit import tree
from memkit.config.protocol import Protocol, condition_of, shared_captures
from memkit.config.protocol_table import ProtocolTable
from memkit.config.user_classes import version_of
from memkit.config.user_code import code_of
from memkit.errors import MemkitError
from memkit.fixtures.definition import Fixture
from memkit.memory.command import helper_hash
from memkit.models.condition import FrozenCondition
from memkit.redact import Redactor
from memkit.sandbox.container.table import ContainerTable
from memkit.session.settings import StudySettings
from memkit.storage.manifest import FORMAT, FrozenControl, FrozenTask, Manifest, now
from memkit.storage.study_folder import PROTOCOL, Study, open_study
from memkit.study.freezing import behaviour
from memkit.study.freezing.code import changed_code
from memkit.words import few

# These are frozen only where they differ, so that the fingerprints of earlier studies stay as they were.
DECIDING = {"decide_on": "pass-rate", "stopping": "fixed"}


def freeze(study_settings: StudySettings, study: Path, controls: Mapping[str, FrozenControl]) -> Manifest:
    protocol, sandbox, redactor = study_settings.protocol, study_settings.sandbox, study_settings.redactor
    if (
        protocol.frozen_copy
        and not protocol.screening
        and open_study(protocol.frozen_copy.parent).manifest.screening
    ):
        raise MemkitError(
            f"{protocol.frozen_copy} only serves to resume a screening, and has all of the tasks. "
            "Name the protocol that the screening wrote, and give --out a new folder."
        )
    table = protocol.settings
    settings = frozen_settings(table)
    settings |= {"name": protocol.name, "agent": redactor.value(protocol.agent.model_dump(mode="json"))}
    tasks = {
        fixture.task: FrozenTask(
            title=fixture.settings.title,
            split=fixture.settings.split,
            conditions=protocol.conditions_for(fixture),
            files=fixture_hashes(fixture),
            knowledge=fixture.settings.knowledge,
            series=fixture.settings.series,
        )
        for fixture in protocol.fixtures
    }
    others = {"control": protocol.default_condition}
    for slot in shared_captures(protocol)[:1]:
        others[slot.kind] = condition_of(protocol, slot.kind, slot.task, slot.condition)
    return Manifest(
        memkit_study=FORMAT,
        name=protocol.name,
        created_at=now(),
        protocol_path=os.path.relpath(protocol.path, study),
        settings=settings,
        conditions=table.conditions,
        repetitions=table.repetitions,
        calibration=protocol.agent.is_scripted,
        sandbox=sandbox.name,
        isolated=sandbox.isolates,
        images=study_settings.check_sandbox.images,
        behaviour=len(behaviour.CHANGES),
        screening=protocol.screening,
        chains=protocol.chains,
        follows_frozen_copy=bool(protocol.frozen_copy),
        controls=dict(controls),
        unfrozen_settings=table.model_dump(include={"max_cost_usd", "controls"}),
        agent_version=version_of(protocol.agent, sandbox, protocol.folder),
        skill_sha256=tree.sha256(protocol.skill.encode()),
        helper_sha256=helper_hash(),
        tasks=tasks,
        frozen_conditions={
            name: FrozenCondition.of(one, protocol.folder) for name, one in protocol.conditions.items()
        },
        context_files=dict(protocol.text_hashes),
        placebos={
            task: f"{lesson.id} {tree.sha256(lesson.model_dump_json().encode())[:12]}"
            for task, other in protocol.catalog.placebos.items()
            for lesson in [protocol.catalog.fixtures[other].problems["lesson"].record]
        },
        installed_sha256=tree.fingerprint(protocol.installed) if protocol.installed else None,
        other_conditions={kind: FrozenCondition.of(one, protocol.folder) for kind, one in others.items()},
        code=code_of(protocol),
        capture_owners={
            name: owner for name in protocol.conditions if (owner := protocol.capture_owner(name))
        },
    )


def refuse_changes(study: Study, current: Manifest, protocol: Protocol) -> None:
    frozen = study.manifest
    if frozen.screening and not current.screening:
        raise MemkitError(
            f"{study.path} is a screening study. Its runs chose the tasks, and would bias a verdict on them; "
            "give --out a new folder."
        )
    if current.screening and not frozen.screening:
        raise MemkitError(
            f"{study.path} is not a screening study, and screening runs would bias its verdict; give --out "
            "a new folder."
        )
    if frozen.behaviour > current.behaviour:
        raise MemkitError(
            f"{study.path} has runs by a newer memkit, which behaves differently; upgrade to add more."
        )
    if frozen.imports_only:
        return
    found = [*differences(frozen, current, protocol.agent.built_in), *changed_code(study, current)]
    if not found:
        return
    advice = "Undo that, or give --out a new folder."
    has_new_tasks = bool(current.tasks.keys() - frozen.tasks.keys())
    if not protocol.frozen_copy and (has_new_tasks or any(one.startswith("the protocol's") for one in found)):
        advice += f" To go on with the protocol as it was, name {study.path / PROTOCOL} as the protocol."
    raise MemkitError(
        f"The study {study.path} takes no more runs, because something that it froze has changed: "
        f"{'; '.join(found)}. {advice}"
    )


def differences(frozen: Manifest, current: Manifest, built_in_agent: bool) -> Iterator[str]:
    """Everything that forbids adding runs of `current`. More repetitions do not, nor does a newer memkit."""
    # A key that is newer than the study had its default there.
    defaults = frozen_settings(ProtocolTable(fixtures=[""], agent={})) | DECIDING
    for key, old, new in changed_settings(defaults | frozen.settings, DECIDING | current.settings):
        yield f"the protocol's '{key}' was {old!r} and is {new!r}"
    if frozen.planned_looks and current.repetitions > frozen.repetitions:
        yield (
            f"the protocol's 'repetitions' was raised from {frozen.repetitions} to {current.repetitions}, "
            "but the rule for stopping early has shared its error rate among those rounds"
        )
    if current.repetitions < frozen.repetitions:
        yield f"the protocol's 'repetitions' was lowered from {frozen.repetitions} to {current.repetitions}"
    pairs = {
        "the sandbox": (frozen.sandbox, current.sandbox),
        "the skill text": (frozen.skill_sha256[:12], current.skill_sha256[:12]),
    }
    if not built_in_agent:
        pairs["the agent's version"] = frozen.agent_version, current.agent_version
    now_given = _conditions(current)
    for name, condition in _conditions(frozen).items():
        latest = now_given.get(name, condition)
        pairs[f"the memory system of {name}"] = condition.memory, latest.memory
        if frozen.skill_sha256 == current.skill_sha256:
            pairs[f"the skill text of {name}"] = condition.skill, latest.skill
    yield from (f"{what} was {old} and is {new}" for what, (old, new) in pairs.items() if old != new)
    yield from changed_images(frozen.images, current.images)
    yield from changed_context(frozen.context_files, current.context_files)
    if frozen.placebos != current.placebos:
        yield "the placebos differ"
    if frozen.installed_sha256 != current.installed_sha256:
        yield "the agent's skills or plug-ins differ"
    yield from changed_fixtures(
        *({name: task.files for name, task in one.tasks.items()} for one in (frozen, current))
    )
    for name, control in current.controls.items():
        if frozen.controls.get(name, control).fingerprint != control.fingerprint:
            yield f"the control {name} or its project differs"


def _conditions(manifest: Manifest) -> dict[str, FrozenCondition]:
    others = {f"the {kind}s": one for kind, one in manifest.other_conditions.items()}
    return manifest.frozen_conditions | others


def frozen_settings(table: ProtocolTable) -> dict[str, Any]:
    # Fixtures, controls and the skill text are frozen by content, so they may move.
    free = dict.fromkeys(("fixtures", "repetitions", "controls", "max_cost_usd"), True)
    free |= {"container": True} if table.container == ContainerTable() else {}
    free |= {key: True for key in ("systems", "empty_store", "filler", "screened") if not getattr(table, key)}
    free |= {key: True for key, default in DECIDING.items() if getattr(table, key) == default}
    memory = {key.lower(): value for key, value in table.memory.items() if key.lower() != "skill"}
    kind = str(memory.get("kind", "solutions"))
    return table.model_dump(exclude=free) | {
        "memory": memory | {"kind": kind if ":" in kind else kind.strip().lower()}
    }


def changed_images(frozen: Mapping[str, str], current: Mapping[str, str]) -> Iterator[str]:
    """The whole digest is given, since the user can tag that image again."""
    for name, digest in current.items():
        if frozen.get(name) != digest:
            yield f"the image {name} was {frozen.get(name, 'not used')} and is {digest}"


def changed_context(frozen: Mapping[str, str], current: Mapping[str, str]) -> list[str]:
    return [f"{name} differs" for name in frozen if current.get(name, frozen[name]) != frozen[name]]


def fixture_hashes(fixture: Fixture) -> dict[str, str]:
    return dict(Redactor({}).value(tree.hashes(fixture.files)))


def changed_fixtures(
    frozen: Mapping[str, dict[str, str]], current: Mapping[str, dict[str, str]]
) -> Iterator[str]:
    for verb, names in (("removed", frozen.keys() - current), ("added", current.keys() - frozen)):
        if len(names) > 1:
            yield f"the fixtures {few(sorted(names), 3)} were {verb}"
        elif names:
            yield f"the fixture {min(names)} was {verb}"
    for name, files in current.items():
        if paths := sorted({path for path, _ in files.items() ^ frozen.get(name, files).items()}):
            yield f"the fixture {name} differs in {few(paths, 5)}"


def changed_settings(
    frozen: Mapping[str, Any], current: Mapping[str, Any], prefix: str = ""
) -> Iterator[tuple[str, Any, Any]]:
    for key in dict.fromkeys([*frozen, *current]):
        old, new = frozen.get(key), current.get(key)
        if isinstance(old, dict) and isinstance(new, dict):
            yield from changed_settings(old, new, f"{prefix}{key}.")
        elif old != new and (key in frozen or new):  # a key of [agent] that is newer than the study is empty
            yield prefix + key, old, new
