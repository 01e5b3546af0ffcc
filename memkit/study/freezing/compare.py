"""Freezes a protocol into a manifest, and finds how a protocol now differs from one."""

import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from memkit import tree
from memkit.config.protocol import Protocol, ProtocolTable, context_hashes
from memkit.fixtures.definition import Fixture
from memkit.memory import solutions
from memkit.models.condition import FrozenCondition
from memkit.redact import Redactor
from memkit.storage.manifest import FORMAT, FrozenTask, Manifest, now


def freeze(protocol: Protocol, study: Path, sandbox: str, redactor: Redactor) -> Manifest:
    table = protocol.settings
    settings = frozen_settings(table)
    settings |= {"name": protocol.name, "agent": redactor.value(protocol.agent.model_dump(mode="json"))}
    tasks = {
        fixture.task: FrozenTask(
            title=fixture.settings.title,
            split=fixture.settings.split,
            conditions=protocol.conditions_for(fixture),
            files=fixture_hashes(fixture),
        )
        for fixture in protocol.fixtures
    }
    return Manifest(
        memkit_study=FORMAT,
        name=protocol.name,
        created_at=now(),
        protocol_path=os.path.relpath(protocol.path, study),
        settings=settings,
        conditions=table.conditions,
        repetitions=table.repetitions,
        calibration=protocol.agent.is_scripted,
        sandbox=sandbox,
        agent_version=protocol.agent.version(protocol.folder),
        skill_sha256=tree.sha256(protocol.skill.encode()),
        helper_sha256=solutions.helper_hash(),
        tasks=tasks,
        frozen_conditions={
            name: FrozenCondition.of(one, protocol.folder) for name, one in protocol.contexts.items()
        },
        context_files=context_hashes(protocol.path, table),
        placebos={
            task: f"{lesson.id} {tree.sha256(lesson.model_dump_json().encode())[:12]}"
            for task, lender in protocol.catalog.placebos.items()
            for lesson in [protocol.catalog.fixtures[lender].problems["lesson"].record]
        },
        installed_sha256=tree.fingerprint(protocol.installed) if protocol.installed else None,
    )


def differences(frozen: Manifest, current: Manifest) -> list[str]:
    """Everything that forbids adding runs of `current` to the study. More repetitions do not."""
    # A key that is newer than the study had its default there.
    defaults = frozen_settings(ProtocolTable(fixtures=[""], agent={}))
    changes = changed_settings(defaults | frozen.settings, current.settings)
    found = [f"the protocol's '{key}' was {old!r} and is {new!r}" for key, old, new in changes]
    if current.repetitions < frozen.repetitions:
        found.append(f"'repetitions' was lowered from {frozen.repetitions} to {current.repetitions}")
    for what, old, new in (
        ("the sandbox", frozen.sandbox, current.sandbox),
        ("the agent's version", frozen.agent_version, current.agent_version),
        ("the skill text", frozen.skill_sha256[:12], current.skill_sha256[:12]),
        (
            "the memory helper",
            solutions.SUCCESSORS.get(frozen.helper_sha256[:12], frozen.helper_sha256[:12]),
            current.helper_sha256[:12],
        ),
    ):
        if old != new:
            found.append(f"{what} was {old} and is {new}")
    found += changed_context(frozen.context_files, current.context_files)
    found += ["the placebos differ"] * (frozen.placebos != current.placebos)
    for name, condition in frozen.frozen_conditions.items():
        if (memory := current.frozen_conditions.get(name, condition).memory) != condition.memory:
            found.append(f"the memory system of {name} was {condition.memory} and is {memory}")
    if frozen.installed_sha256 != current.installed_sha256:
        found.append("the agent's skills or plug-ins differ")
    found += changed_fixtures(
        *({name: task.files for name, task in one.tasks.items()} for one in (frozen, current))
    )
    for name, control in current.controls.items():
        if frozen.controls.get(name, control).fingerprint != control.fingerprint:
            found.append(f"the control {name} or its project differs")
    return found


def frozen_settings(table: ProtocolTable) -> dict[str, Any]:
    # Fixtures, controls and the skill text are frozen by content, so they may move.
    free = dict.fromkeys(("fixtures", "repetitions", "controls", "max_cost_usd"), True)
    memory = {key.lower(): value for key, value in table.memory.items() if key.lower() != "skill"}
    kind = str(memory.get("kind", "solutions"))
    return table.model_dump(exclude=free) | {
        "memory": memory | {"kind": kind if ":" in kind else kind.strip().lower()}
    }


def changed_context(frozen: Mapping[str, str], current: Mapping[str, str]) -> list[str]:
    return [f"{name} differs" for name in frozen if current.get(name, frozen[name]) != frozen[name]]


def fixture_hashes(fixture: Fixture) -> dict[str, str]:
    return dict(Redactor({}).value(tree.hashes(fixture.files)))


def changed_fixtures(
    frozen: Mapping[str, dict[str, str]], current: Mapping[str, dict[str, str]]
) -> Iterator[str]:
    yield from (f"the fixture {name} was removed" for name in frozen if name not in current)
    for name, files in current.items():
        if name not in frozen:
            yield f"the fixture {name} was added"
        elif paths := sorted({path for path, _ in files.items() ^ frozen[name].items()}):
            more = f" and {len(paths) - 5} more" if len(paths) > 5 else ""
            yield f"the fixture {name} differs in {', '.join(paths[:5])}{more}"


def changed_settings(
    frozen: Mapping[str, Any], current: Mapping[str, Any], prefix: str = ""
) -> Iterator[tuple[str, Any, Any]]:
    for key in dict.fromkeys([*frozen, *current]):
        old, new = frozen.get(key), current.get(key)
        if isinstance(old, dict) and isinstance(new, dict):
            yield from changed_settings(old, new, f"{prefix}{key}.")
        elif old != new and (key in frozen or new):  # a key of [agent] that is newer than the study is empty
            yield prefix + key, old, new
