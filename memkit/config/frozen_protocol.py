"""Reads a study's own copy of its protocol, so that it can resume after the original has changed."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from memkit.bundle import BUNDLE
from memkit.config.conditions import ConditionLoader, skill_file
from memkit.config.protocol_table import ProtocolTable
from memkit.errors import MemkitError
from memkit.storage.study_folder import MANIFEST, PROTOCOL, Study, read_frozen_text
from memkit.userfiles import read_text, read_toml


def is_frozen_copy(file: Path) -> bool:
    return file.name == PROTOCOL and file.with_name(MANIFEST).is_file()


def read_frozen_copy(study: Study) -> ConditionLoader:
    """Its paths are relative to where the original lay. Texts come from the study's copies of them."""
    file = study.path / PROTOCOL
    if "[redacted:" in read_text(file):
        raise MemkitError(
            f"{file} cannot be used, because the value of a secret variable was masked in it. "
            "Restore the original protocol, and name that instead."
        )
    settings = read_toml(file, ProtocolTable)
    settings = settings.model_copy(update=_unfrozen_settings(study, settings))
    copies = {skill_file(settings.memory): read_frozen_text(study, "skill")}
    copies[settings.ballast] = read_frozen_text(study, "ballast")
    for name, table in settings.chosen.items():
        copies[table.preamble] = read_frozen_text(study, "preamble", name)
        copies[skill_file(table.memory)] = read_frozen_text(study, "skill", name)
    texts = {name: text for name, text in copies.items() if name and text is not None}
    return ConditionLoader(_original(study), settings, texts)


def _unfrozen_settings(study: Study, copy: ProtocolTable) -> dict[str, Any]:
    """These may have been changed since the copy was made."""
    latest = {
        **study.manifest.unfrozen_settings,
        "repetitions": max(copy.repetitions, study.manifest.repetitions),
    }
    with suppress(MemkitError):  # the original is where the user sets the limit, also for the next run
        latest["max_cost_usd"] = read_toml(study.protocol_file, ProtocolTable).max_cost_usd
    return latest


def _original(study: Study) -> Path:
    """A shipped protocol moves when memkit is installed elsewhere."""
    original = study.protocol_file
    shipped = BUNDLE / "protocols" / original.name
    if original.parent.is_dir():
        return original
    return shipped if shipped.is_file() else study.path / original.name
