"""What may differ when a study resumes: more repetitions or controls, and a newer memkit."""

from dataclasses import replace

from memkit.config.conditions import skill_file
from memkit.config.protocol import Protocol
from memkit.config.protocol_table import ProtocolTable
from memkit.models.condition import Condition, short_hash
from memkit.models.progress import Progress
from memkit.storage.database import RunTable
from memkit.storage.manifest import Manifest, Raise, Upgrade, now
from memkit.storage.study_folder import CAPTURE_SKILL, PROTOCOL, Study, read_frozen_text, write_manifest
from memkit.study.freezing import behaviour
from memkit.study.freezing.code import owners_in_use
from memkit.userfiles import read_toml

HELPER, AGENT = "the memory helper", "the agent's program"


def with_frozen_skills(protocol: Protocol, study: Study) -> Protocol:
    """A study goes on with its own copy of a skill text that memkit ships, even if that has since changed."""

    def frozen(condition: Condition, name: str | None, digest: str) -> Condition:
        text = read_frozen_text(study, "skill", name)
        shipped = condition.memory.skill is None and ":" not in condition.memory.kind
        return (
            replace(condition, skill=text) if shipped and text and short_hash(text) == digest else condition
        )

    manifest, copy = study.manifest, study.path / PROTOCOL
    if not copy.is_file():
        return protocol
    if skill_file(read_toml(copy, ProtocolTable).memory) and not protocol.default_condition.memory.skill:
        return protocol  # the study's text was its user's own, so going over to memkit's is a change
    digests = {name: one.skill for name, one in manifest.frozen_conditions.items()}
    capture, text = manifest.other_conditions.get("capture"), read_frozen_text(study, CAPTURE_SKILL)
    return replace(
        protocol,
        capture_skill=text if capture and text and short_hash(text) == capture.skill else None,
        default_condition=frozen(protocol.default_condition, None, manifest.skill_version),
        conditions={
            name: frozen(one, name, digests.get(name, manifest.skill_version))
            for name, one in protocol.conditions.items()
        },
    )


def extend(study: Study, current: Manifest, protocol: Protocol, table: RunTable, progress: Progress) -> Study:
    """Writes these differences into the manifest, from which the report tells of them."""
    old = study.manifest
    update = current.model_dump(
        include={"repetitions", "protocol_path", "follows_frozen_copy", "unfrozen_settings", "behaviour"}
    )
    update["controls"] = controls = dict(old.controls)
    for name, control in current.controls.items():
        earlier = controls.get(name, control)
        both = {"repetitions": max(earlier.repetitions, control.repetitions)}
        controls[name] = control.model_copy(
            update=both | {"systems": old.systems_of(earlier) | control.systems}
        )
    if current.repetitions != old.repetitions:
        counts = {"previous": old.repetitions, "repetitions": current.repetitions}
        update["raises"] = [*old.raises, Raise(at=now(), attempts_before=table.own_attempts(), **counts)]
    upgrade = _upgrade(old, current, protocol, table.next_sequence())
    if upgrade.changes or upgrade.earlier_code:
        update |= current.model_dump(include={"helper_sha256", "agent_version"})
        update["upgrades"] = [*old.upgrades, upgrade]
    if "upgrades" in update or old.behaviour != current.behaviour:
        update["first_fingerprint"] = old.fingerprint
    # An older memkit froze neither. Code that differs here has passed `refuse_changes`: no run used it.
    if (old.code, old.other_conditions) != (current.code, current.other_conditions):
        update |= {"code": current.code, "other_conditions": current.other_conditions}
        if old.code is None or owners_in_use(study):
            update["first_fingerprint"] = old.fingerprint
    for change in upgrade.changes:
        progress.caution(
            f"memkit has changed since this study's earlier runs: {change}. The study goes on, and its "
            "report will warn if it has runs from both before and after the change."
        )
    manifest = old.model_copy(update=update)
    if manifest != old:
        write_manifest(study.path, manifest)
    return Study(study.path, manifest)


def _upgrade(old: Manifest, current: Manifest, protocol: Protocol, first_sequence: int) -> Upgrade:
    code = {AGENT: (old.agent_version, current.agent_version)}
    if any(system.writable for system in protocol.memory_systems) or protocol.settings.records == "captured":
        code[HELPER] = old.helper_sha256, current.helper_sha256
    since = behaviour.CHANGES[old.behaviour :]
    return Upgrade(
        at=now(),
        first_sequence=first_sequence,
        earlier_code={part: earlier for part, (earlier, latest) in code.items() if earlier != latest},
        changes={change.text: list(change.kinds) for change in since if change.affects(protocol)},
    )
