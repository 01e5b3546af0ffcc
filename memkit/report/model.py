"""The report as data. Every format is drawn from this."""

from collections import Counter
from pathlib import Path

from pydantic import BaseModel

from memkit.analysis.captures import Capture, describe_captures
from memkit.analysis.cells import Cell, count_cells
from memkit.analysis.controls import ControlCounts, count_controls
from memkit.analysis.groups import groups_of
from memkit.analysis.warnings import warnings_for
from memkit.study.protocol import CONDITIONS
from memkit.study.store import Study, as_study

CALIBRATION = (
    "CALIBRATION: the agent is scripted. These figures test the kit and are evidence about no model."
)
LIMITATIONS = [
    "These are counts, with no test of significance; a few repetitions can differ widely by chance.",
    "Time and tokens cover all graded runs, failures included; a quick failure is no saving.",
]


class SelfReported(BaseModel, frozen=True):
    """What a seeded record and the helper say of that record. Neither is an observation of the run."""

    task: str
    condition: str
    record_id: str
    evidence_status: dict[str, int]  # the hash comparison at the start, and in how many runs
    verification: dict[str, str]


class Report(BaseModel, frozen=True):
    schema_version: int = 1
    name: str
    calibration: bool
    notice: str | None
    agent: str
    agent_versions: list[str]
    models: list[str]
    skill_version: str
    sandbox: str
    conditions: list[str]  # the first is the baseline
    repetitions: int
    attempts: int  # of every kind
    graded: int
    records: str  # who wrote them: authored or captured
    tasks: list[Cell]
    captures: list[Capture]
    controls: list[ControlCounts]
    self_reported: list[SelfReported]
    warnings: list[str]
    limitations: list[str]


def build_report(study: str | Path | Study) -> Report:
    study = as_study(study)
    manifest, runs, proofs = study.manifest, study.runs(), study.proofs()
    graded = [run for run in runs if run.graded]
    captured = study.captured_records()
    captures = describe_captures(runs, captured)
    if manifest.settings.get("records") == "captured":
        seeded = [
            (one.task, one.condition, record) for one in captures for record in captured.get(one.run_id, [])
        ]
    else:
        seeded = [
            (proof.task, condition, record)
            for proof in proofs
            for condition in manifest.conditions
            for record in proof.records
            if record.role == CONDITIONS[condition]
        ]
    # A run gets as far as a hash status only if each of its records has the one that was frozen.
    started = Counter(
        (run.task, run.condition)
        for run in runs
        if run.evidence_status and run.status != "invalid" and run.folder
    )
    self_reported = [
        SelfReported(
            task=task,
            condition=condition,
            record_id=record.id,
            evidence_status=+Counter({record.evidence_status: started[task, condition]}),
            verification={key: record.metadata["verification"][key] for key in ("command", "result")},
        )
        for task, condition, record in seeded
    ]
    unmet = {(one.task, one.condition): one.remark for one in captures if one.remark}
    groups = groups_of(manifest, runs)
    cells = [cell for group in groups for cell in count_cells(group, unmet)]
    scripted = manifest.calibration or any(group.scripted for group in groups)
    capture_warnings = (f"{task}, {condition}: {remark}." for (task, condition), remark in unmet.items())
    fixture_warnings = (f"{proof.task}: {warning}" for proof in proofs for warning in proof.warnings)
    return Report(
        name=manifest.name,
        calibration=scripted,
        notice=CALIBRATION if scripted else None,
        agent=manifest.agent,
        agent_versions=sorted({run.agent_version for run in graded if run.agent_version}),
        models=sorted({run.model for run in graded if run.model}),
        skill_version=manifest.skill_version,
        sandbox=manifest.sandbox,
        conditions=manifest.conditions or (groups[0].conditions if groups else []),
        repetitions=manifest.repetitions,
        records=manifest.settings.get("records", "authored"),
        attempts=len(runs),
        graded=len(graded),
        tasks=cells,
        captures=captures,
        controls=count_controls(manifest, runs),
        self_reported=self_reported,
        warnings=[*warnings_for(manifest, runs), *capture_warnings, *fixture_warnings],
        limitations=LIMITATIONS,
    )
