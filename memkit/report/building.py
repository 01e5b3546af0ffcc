"""Builds the report of a study."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from memkit.analysis import support, warnings
from memkit.analysis.captures import describe_captures
from memkit.analysis.cells import count_cells
from memkit.analysis.comparisons import compare
from memkit.analysis.contrasts import contrasts_of
from memkit.analysis.controls import count_controls
from memkit.analysis.decisions import DECISION_KEYS, Evidence
from memkit.analysis.findings import findings_of
from memkit.analysis.groups import groups_of, reported_models
from memkit.analysis.growth import growth_of
from memkit.analysis.holdings import own_records
from memkit.analysis.knowledge import TOLD, count_by_knowledge
from memkit.analysis.lessons import count_lessons
from memkit.analysis.placement import placement_notes, placement_warnings
from memkit.analysis.ranking import head_to_head, rank
from memkit.analysis.reviews import summarise_labels, with_reviewed_criteria
from memkit.analysis.unknowns import token_notes, with_unknowns
from memkit.analysis.upgrades import upgrade_notes, upgrade_warnings
from memkit.controls.definition import shipped_controls
from memkit.models.condition import owner_of, role_of_capture
from memkit.models.run import Run
from memkit.report import chains, screening
from memkit.report.answer import answer_of
from memkit.report.headline import headline_of
from memkit.report.model import Listed, Receipt, Report, SelfReported
from memkit.report.summary import summarise
from memkit.report.text import CALIBRATION
from memkit.storage import journal
from memkit.storage.study_folder import Study, as_study
from memkit.study.freezing.drift import changes_since
from memkit.words import few

LIMITATIONS = [
    "The verdict treats these tasks as a random sample. They were in fact chosen, so it applies only to "
    "tasks like them.",
    "The intervals and findings for single tasks are not corrected for the number of tasks, so a few "
    "findings may be due to chance.",
    "memkit notices later edits to the protocol or fixtures only while they stay in the same place "
    "relative to the study's folder.",
    "The results apply only to the agent, model, skill text and records that were tested.",
]


def build_report(study: str | Path | Study) -> Report:
    study = as_study(study)
    manifest, labels = study.manifest, journal.read(study.path, journal.Label)
    runs = with_reviewed_criteria(with_unknowns(study.runs(sharing=True)), labels)
    contrasts = contrasts_of(manifest.described)
    changes, proofs = changes_since(study), study.proofs()
    groups, margin = groups_of(manifest, runs, own_records(proofs)), manifest.margin
    captures = describe_captures(runs, study.captured_records())
    unmet = {
        (one.task, name): one.remark
        for one in captures
        for name, frozen in manifest.described.items()
        if one.remark
        and role_of_capture(one.condition) in frozen.records
        and owner_of(one.condition) == manifest.capture_owners.get(name, "")
    }
    comparisons = [one for group in groups for one in compare(group, margin)]
    whole = {one.conditions: one.whole_system for one in contrasts}
    for one in (one for one in comparisons if one.source != "import"):
        one.whole_system = whole[one.baseline, one.condition]
    findings = [one for group in groups for one in findings_of(group, margin)]
    controls, deciding = count_controls(manifest, runs), support.deciding_comparison(comparisons, groups)
    scripted = manifest.calibration or any(group.scripted for group in groups)
    graded = [run for run in runs if run.graded]
    described = [run for run in graded if manifest.imports_only or run.source != "import"]
    fingerprint = manifest.fingerprint
    if manifest.corrections:
        fingerprint += f"+{len(manifest.corrections)}"
    models = sorted(reported_models(described) or {run.model for run in described if run.model})
    by_knowledge = [one for group in groups for one in count_by_knowledge(group, comparisons)]
    screened = screening.screened_of(manifest, models)
    limitations = list(LIMITATIONS)
    if any(one.knowledge == "told" for one in by_knowledge):
        limitations.insert(0, TOLD)
    own_chains = [group for group in groups if manifest.chains and group.source != "import"]
    if manifest.chains:
        limitations[limitations.index(LIMITATIONS[0])] = chains.LIMITATION
    if screened:
        limitations.insert(0, screening.APPLIES)
    evidence = Evidence(
        manifest=manifest,
        runs=runs,
        groups=groups,
        comparisons=comparisons,
        findings=findings,
        by_knowledge=by_knowledge,
        controls=controls,
        shipped_controls=shipped_controls(),
        unmet=unmet,
        scripted=scripted,
        of_the_study=[
            *warnings.about_later_changes(changes),
            *warnings.about_the_runs(manifest, runs, groups),
            *placement_warnings(groups),
            *upgrade_warnings(manifest, runs),
        ],
        of_the_fixtures=[
            f"Fixture {proof.task}: {warning}" for proof in proofs for warning in proof.warnings
        ],
    )
    ranking = rank(groups[0], comparisons) if groups else []
    decisions = evidence.decide_each(ranking)
    primary = next((one for one in decisions if one.primary), None) or evidence.decide(deciding)
    report = Report(
        name=manifest.name,
        calibration=scripted,
        notice=CALIBRATION if scripted else None,
        agent=manifest.agent,
        agent_versions=sorted({run.agent_version for run in described if run.agent_version}),
        models=models,
        skill_version=None if manifest.imports_only else ", ".join(manifest.skill_versions),
        memory_systems=[]
        if manifest.imports_only
        else sorted({one.memory for one in manifest.described.values()}),
        sandbox=manifest.sandbox or None,
        protocol_fingerprint=None if manifest.imports_only else fingerprint,
        conditions=manifest.conditions or (groups[0].conditions if groups else []),
        repetitions=manifest.repetitions or None,
        margin=margin,
        records=manifest.settings.get("records", "authored"),
        attempts=len(runs),
        graded=len(graded),
        tasks=[cell for group in groups for cell in count_cells(group, unmet)],
        findings=findings,
        comparisons=comparisons,
        contrasts=contrasts,
        failed_runs=[_listed(run, run.reason) for run in graded if run.kind == "task" and not run.passed],
        ungraded_runs=[
            _listed(run, "a criterion is undecided" if run.undecided else run.reason)
            for run in runs
            if not run.graded
        ],
        false_match_runs=[
            _listed(run, few(run.false_matches, 10))
            for run in graded
            if run.false_matches and run.kind != "practice"
        ],
        captures=captures,
        controls=controls,
        reviewed=summarise_labels(labels, runs),
        self_reported=[*_self_reported(study, runs), *(_receipt(run) for run in graded if run.receipt)],
        **{key: getattr(primary, key) for key in DECISION_KEYS},
        decisions=decisions,
        ranking=ranking,
        pairwise=head_to_head(groups[0], ranking, margin) if ranking else [],
        notes=[
            *warnings.notes_on(runs),
            *placement_notes(groups),
            *token_notes(runs),
            *upgrade_notes(manifest, runs),
            *(f"Fixture {proof.task}: {lint_warning}" for proof in proofs for lint_warning in proof.doubts),
        ],
        limitations=limitations,
        by_knowledge=by_knowledge,
        lessons=[one for group in own_chains for one in count_lessons(group, manifest.chains, labels)],
        chains=[
            one for group in own_chains for one in growth_of(group, manifest.chains, manifest.sessions())
        ],
        screened=screened,
        summary=[],
        deciding_comparison=deciding,
        study=study,
        runs=runs,
        groups=groups,
    )
    if manifest.screening:
        return screening.without_verdict(report)
    words = {
        "headline": headline_of(report),
        "answer": answer_of(report),
        "summary": summarise(report, superseded=bool(changes)),
    }
    return report.model_copy(update=words)


def _receipt(run: Run) -> Receipt:
    logged = (
        run.selection.model_dump(include={"listed", "opened"})
        if run.selection
        else {"listed": [], "opened": []}
    )
    return Receipt(
        run_id=run.run_id, task=run.task, condition=run.condition, receipt=run.receipt or "", **logged
    )


def _listed(run: Run, detail: str | None) -> Listed:
    return Listed(run_id=run.run_id, task=run.task, condition=run.condition, status=run.status, detail=detail)


def _self_reported(study: Study, runs: Sequence[Run]) -> list[SelfReported]:
    # A valid run has a hash status only if every record's status matched the frozen one, so counting the
    # runs is enough.
    started = Counter(
        (run.task, run.condition)
        for run in runs
        if run.evidence_status and run.status != "invalid" and run.folder
    )
    return [
        SelfReported(
            task=task,
            condition=condition,
            record_id=record.id,
            evidence_status=+Counter({record.evidence_status: started[task, condition]}),
            verification={key: record.metadata["verification"][key] for key in ("command", "result")},
        )
        for task, condition, record in study.seeded_records()
    ]
