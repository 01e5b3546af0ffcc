"""Runs a protocol's controls into a study, on the same path as its tasks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from memkit.config.protocol import Protocol, as_protocol, load_protocol
from memkit.controls.applicability import why_not_applicable
from memkit.controls.definition import Control, Variant, select_controls
from memkit.controls.prepare import prepare
from memkit.errors import MemkitError
from memkit.memory.base import MemorySystem
from memkit.models.condition import CONTROL, owned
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
    systems: Mapping[
        str, tuple[str, MemorySystem]
    ]  # label and system, by the condition that lists their runs

    @staticmethod
    def of(protocol: Protocol, only: Sequence[str] = (), repetitions: int | None = None) -> "ControlSet":
        listed = protocol.settings.controls
        if not (systems := _systems_in(protocol)):
            return ControlSet([], 0, {})
        if protocol.agent.calibration and (fault := getattr(protocol.agent, "fault", None)):
            select_controls(protocol.path, listed, [fault], "'agent.fault'")  # refuses an unknown name
        return ControlSet(
            select_controls(protocol.path, listed, only),
            repetitions or protocol.settings.repetitions,
            systems,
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
                systems={name: label for name, (label, _) in self.systems.items()},
                not_applicable=self._not_applicable(control),
            )
            for control in self.controls
        }

    def slots(self) -> list[Slot]:
        return [
            Slot(name, condition, repetition, 1, "control", control.name, variant.name)
            for repetition in range(1, self.repetitions + 1)
            for name, (control, variant) in self._variants.items()
            for condition in self.systems
            if condition not in self._not_applicable(control)
        ]

    def _not_applicable(self, control: Control) -> dict[str, str]:
        reasons = {
            name: why_not_applicable(control, one.cannot_observe) for name, (_, one) in self.systems.items()
        }
        return {name: reason for name, reason in reasons.items() if reason}


def _systems_in(protocol: Protocol) -> dict[str, tuple[str, MemorySystem]]:
    """Each that the agent can search and write. The same system with another skill text counts as another."""
    default = protocol.default_condition
    used = [one for one in protocol.conditions.values() if one.memory.writable]
    return {
        owned(CONTROL, "" if one.has_memory_of(default) else protocol.first_with_memory_of(one)): (
            protocol.label_of(one),
            one.memory,
        )
        for one in used or [default]
        if one.memory.writable
    }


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
            f"{protocol.path}: the controls need a memory system that the agent can search and write. "
            'Set \'memory.kind\' to one such as "solutions", "helper" or "mcp-memory".'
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
