"""Runs a protocol's controls into a study, on the same path as its tasks."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from memkit.config.protocol import Protocol, as_protocol, load_protocol
from memkit.controls.definition import Control, Variant, select_controls
from memkit.controls.prepare import prepare
from memkit.errors import MemkitError
from memkit.models.plan import Slot
from memkit.models.progress import Progress
from memkit.session.preflight import refuse_manual
from memkit.session.settings import TaskSource
from memkit.storage.manifest import FrozenControl
from memkit.storage.study_folder import PROTOCOL, Study, existing_study
from memkit.study.opening import open_for_sessions
from memkit.study.runner import run_study


@dataclass(frozen=True)
class ControlSet:
    controls: Sequence[Control]
    repetitions: int

    @staticmethod
    def of(protocol: Protocol, only: Sequence[str] = (), repetitions: int | None = None) -> "ControlSet":
        listed = protocol.settings.controls
        if not protocol.default_condition.memory.writable:
            return ControlSet([], 0)
        if protocol.agent.calibration and (fault := getattr(protocol.agent, "fault", None)):
            select_controls(protocol.path, listed, [fault], "'agent.fault'")  # refuses an unknown name
        return ControlSet(
            select_controls(protocol.path, listed, only), repetitions or protocol.settings.repetitions
        )

    @cached_property
    def _variants(self) -> dict[str, tuple[Control, Variant]]:
        pairs = ((control, variant) for control in self.controls for variant in control.settings.variant)
        return {f"{control.name}/{variant.name}": (control, variant) for control, variant in pairs}

    def sources(self) -> list[TaskSource]:
        return [
            TaskSource(
                name,
                f"The variant {variant.name} of {control.path}",
                [control.path, *control.folders],
                [variant.check or "", variant.shortcut_check or ""],
                partial(prepare, control, variant),
            )
            for name, (control, variant) in self._variants.items()
        ]

    def frozen(self) -> dict[str, FrozenControl]:
        return {
            control.name: FrozenControl(
                title=control.settings.title,
                variants=[variant.name for variant in control.settings.variant],
                repetitions=self.repetitions,
                counts_only_with=control.settings.counts_only_with,
                has_unrelated=any(
                    record.unrelated for variant in control.settings.variant for record in variant.record
                ),
                fingerprint=control.fingerprint,
            )
            for control in self.controls
        }

    def slots(self) -> list[Slot]:
        return [
            Slot(name, "control", repetition, 1, "control", control.name, variant.name)
            for repetition in range(1, self.repetitions + 1)
            for name, (control, variant) in self._variants.items()
        ]


def run_controls(
    protocol: str | Path | Protocol,
    out: str | Path,
    *,
    only: Sequence[str] = (),
    repetitions: int | None = None,
    jobs: int | None = None,
    retry_errors: bool = False,
    progress: Progress | None = None,
    scheduler: str | None = None,
) -> Study:
    """Does the control runs that the study at `out` still lacks. `only` picks controls by name."""
    protocol = as_protocol(protocol)
    refuse_manual(protocol)
    controls = ControlSet.of(protocol, only, repetitions)
    if not controls.controls:
        raise MemkitError(
            f"{protocol.path}: the controls need a memory system that the agent can search and write through "
            'a helper. Set \'memory.kind\' to "solutions" or "helper".'
        )
    sources, frozen = controls.sources(), controls.frozen()
    with open_for_sessions(
        protocol, Path(out), sources, jobs, progress or Progress(), frozen, scheduler
    ) as dispatcher:
        dispatcher.run(controls.slots(), retry_errors)
        return dispatcher.study


def run_demo(out: str | Path, *, jobs: int = 2, progress: Progress | None = None) -> Study:
    """Calibrates the kit with a scripted agent: the small fixtures, and one pass of the controls."""
    # A demo that an earlier memkit began goes on with the protocol that it began with.
    study, copy = existing_study(Path(out)), Path(out, PROTOCOL)
    begun = (
        study and study.protocol_file.name == "demo.toml" and study.manifest.calibration and copy.is_file()
    )
    protocol = load_protocol(copy if begun else "memkit:demo")
    run_study(protocol, out, jobs=jobs, progress=progress)
    return run_controls(protocol, out, repetitions=1, jobs=jobs, progress=progress)
