"""What a report says when memkit itself changed between a study's runs."""

from collections.abc import Collection, Iterator, Sequence
from typing import get_args

from memkit.models.run import Run
from memkit.models.run_spec import Kind
from memkit.storage.manifest import Manifest, Upgrade
from memkit.words import plural


def upgrade_warnings(manifest: Manifest, runs: Sequence[Run]) -> Iterator[str]:
    for upgrade in manifest.upgrades:
        for change, kinds in upgrade.changes.items():
            if sides := _sides(upgrade, runs, kinds):
                yield (
                    f"memkit's behaviour changed during this study: {change}. The figures combine {sides}. "
                    "Each run's protocol_fingerprint says which it is; run a new study to have one kind only."
                )


def upgrade_notes(manifest: Manifest, runs: Sequence[Run]) -> Iterator[str]:
    for upgrade in manifest.upgrades:
        if upgrade.earlier_code and (sides := _sides(upgrade, runs, get_args(Kind))):
            yield (
                f"memkit's code for {' and '.join(upgrade.earlier_code)} changed during this study, with "
                f"{sides}. Any known change of behaviour has a warning of its own."
            )


def _sides(upgrade: Upgrade, runs: Sequence[Run], kinds: Collection[str]) -> str | None:
    """None unless there are graded runs on both sides of the upgrade."""
    affected = [run for run in runs if run.graded and run.kind in kinds and run.source != "import"]
    before = sum(run.sequence < upgrade.first_sequence for run in affected)
    if before in (0, len(affected)):
        return None
    return f"{plural(before, 'run')} from before the change and {len(affected) - before} from after it"
