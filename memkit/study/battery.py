"""Runs a protocol's controls into a study, on the same path as its tasks."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from memkit.agents.scripted import ScriptedAgent
from memkit.bundle import BUNDLE
from memkit.control.model import select_controls
from memkit.control.prepare import prepare, situation_of
from memkit.fixture.check import programs_in
from memkit.study.dispatch import Job
from memkit.study.manifest import FrozenControl
from memkit.study.opening import open_for_sessions
from memkit.study.plan import Slot
from memkit.study.preflight import Material
from memkit.study.progress import Progress
from memkit.study.protocol import Protocol, load_protocol
from memkit.study.runner import run_study
from memkit.study.store import Study


def run_controls(
    protocol: str | Path | Protocol,
    out: str | Path,
    *,
    only: Sequence[str] = (),
    repetitions: int | None = None,
    jobs: int = 1,
    retry_errors: bool = False,
    progress: Progress | None = None,
) -> Study:
    """Does the control runs that the study at `out` still lacks. `only` picks controls by name."""
    protocol = protocol if isinstance(protocol, Protocol) else load_protocol(protocol)
    repetitions = repetitions or protocol.settings.repetitions
    controls = select_controls(protocol.path, protocol.settings.controls, only)
    if isinstance(protocol.agent, ScriptedAgent) and protocol.agent.fault:
        select_controls(protocol.path, protocol.settings.controls, [protocol.agent.fault], "'agent.fault'")
    variants = [(control, variant) for control in controls for variant in control.settings.variant]
    material = [
        Material(
            f"The variant {variant.name} of {control.path}",
            [control.path, *control.folders],
            programs_in([variant.check or "", variant.shortcut_check or ""]),
            partial(prepare, control, variant),
        )
        for control, variant in variants
    ]
    frozen = {
        control.name: FrozenControl(
            title=control.settings.title,
            variants=[variant.name for variant in control.settings.variant],
            repetitions=repetitions,
            counts_only_with=control.settings.counts_only_with,
            has_unrelated=any(
                record.unrelated for variant in control.settings.variant for record in variant.record
            ),
            fingerprint=control.fingerprint,
        )
        for control in controls
    }
    with open_for_sessions(protocol, Path(out), material, jobs, progress or Progress(), frozen) as (
        dispatcher,
        tasks,
    ):
        planned = [
            Job(
                Slot(task.name, "control", repetition, 1, "control", control.name, variant.name),
                task,
                records=task.proof.records,
                tracked_files={
                    record.role: situation.look_at for record in task.proof.records if situation.look_at
                },
                situation=situation,
            )
            for repetition in range(1, repetitions + 1)
            for control, variant in variants
            for task, situation in [(tasks[f"{control.name}/{variant.name}"], situation_of(control, variant))]
        ]
        dispatcher.run(planned, retry_errors)
        return dispatcher.study


def run_demo(out: str | Path, *, jobs: int = 2, progress: Progress | None = None) -> Study:
    """Calibrates the kit with a scripted agent: the small fixtures, and one pass of the controls."""
    protocol = load_protocol(BUNDLE / "protocols/demo.toml")
    run_study(protocol, out, jobs=jobs, progress=progress)
    return run_controls(protocol, out, repetitions=1, jobs=jobs, progress=progress)
