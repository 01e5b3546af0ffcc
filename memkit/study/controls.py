"""Runs a protocol's controls into a study, on the same path as its tasks."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from memkit.agents.scripted import ScriptedAgent
from memkit.bundle import BUNDLE
from memkit.config.protocol import Protocol, as_protocol, load_protocol
from memkit.controls.definition import Control, Variant, select_controls
from memkit.controls.prepare import prepare, spec_of
from memkit.errors import MemkitError
from memkit.models.plan import Slot
from memkit.models.progress import Progress
from memkit.models.task import Task
from memkit.session.preflight import TaskSource, refuse_manual
from memkit.storage.manifest import FrozenControl
from memkit.storage.study_folder import Study
from memkit.study.opening import open_for_sessions
from memkit.study.run_queue import Job
from memkit.study.run_specs import Provider
from memkit.study.runner import run_study


@dataclass(frozen=True)
class ControlSet:
    controls: Sequence[Control]
    repetitions: int

    @staticmethod
    def of(protocol: Protocol, only: Sequence[str] = (), repetitions: int | None = None) -> "ControlSet":
        listed = protocol.settings.controls
        if not protocol.default.memory.has_helper:
            return ControlSet([], 0)
        if isinstance(protocol.agent, ScriptedAgent) and protocol.agent.fault:
            select_controls(protocol.path, listed, [protocol.agent.fault], "'agent.fault'")
        return ControlSet(
            select_controls(protocol.path, listed, only), repetitions or protocol.settings.repetitions
        )

    @cached_property
    def _variants(self) -> dict[str, tuple[Control, Variant]]:
        pairs = ((control, variant) for control in self.controls for variant in control.settings.variant)
        return {f"{control.name}/{variant.name}": (control, variant) for control, variant in pairs}

    def material(self) -> list[TaskSource]:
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

    def job(self, slot: Slot, task: Task, provider: Provider) -> Job:
        control_spec, context = spec_of(*self._variants[slot.task]), provider.protocol.default
        records = [provider.as_stored(one, task.origins[one.id], context) for one in task.proof.records]
        tracked: dict[str, list[str]] = {
            record.role: control_spec.look_at for record in records if control_spec.look_at
        }
        return Job(slot, task, records, tracked, control_spec)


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
    battery = ControlSet.of(protocol, only, repetitions)
    if not battery.controls:
        raise MemkitError(
            f"{protocol.path}: the controls need a memory system with a helper; change 'memory.kind'."
        )
    opened = open_for_sessions(
        protocol, Path(out), battery.material(), jobs, progress or Progress(), battery.frozen(), scheduler
    )
    with opened as (dispatcher, tasks):
        provider = Provider(protocol, tasks, dispatcher.bench)
        dispatcher.run(
            [battery.job(slot, tasks[slot.task], provider) for slot in battery.slots()], retry_errors
        )
        return dispatcher.study


def run_demo(out: str | Path, *, jobs: int = 2, progress: Progress | None = None) -> Study:
    """Calibrates the kit with a scripted agent: the small fixtures, and one pass of the controls."""
    protocol = load_protocol(BUNDLE / "protocols/demo.toml")
    run_study(protocol, out, jobs=jobs, progress=progress)
    return run_controls(protocol, out, repetitions=1, jobs=jobs, progress=progress)
