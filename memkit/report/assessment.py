"""Applies the claim gate to a study or to a JSON report from any tool, and formats the decision."""

import json
import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from memkit.analysis.gate import GATE_KEYS, Assessment, apply_gate
from memkit.errors import MemkitError
from memkit.models.progress import Progress
from memkit.report.text import one_line, printable_json
from memkit.storage import journal
from memkit.storage.study_folder import Study, as_study
from memkit.study.freezing.drift import changes_since
from memkit.userfiles import read_text

ACTIONS = {
    "allow_summary": "Summarising the results",
    "allow_manual_review_recommendation": "Recommending that a person reviews the results",
    "require_human_review": "Acting on the results only after a person has reviewed them",
    "deny_deployment_recommendation": "Recommending deployment",
    "deny_automatic_rollout": "Rolling out automatically",
}


def assess(
    subject: str | Path | Study | Mapping[str, Any],
    *,
    progress: Progress | None = None,
    condition: str | None = None,
) -> Assessment:
    """Applies the claim gate to the primary comparison, or to that of `condition`.

    If the subject is a study, the decision is also saved in its journal.
    """
    if isinstance(subject, Mapping):
        return apply_gate(subject, condition)
    if not isinstance(subject, Study) and not Path(subject).is_dir():
        return apply_gate(_read_object(Path(subject)), condition)
    from memkit.report.building import build_report

    study = as_study(subject)
    report = build_report(study)
    decision = apply_gate(report.model_dump(include={*GATE_KEYS, "decisions"}), condition)
    try:
        journal.append(
            study.path,
            [
                journal.Decision(
                    attempts=report.attempts, changes=changes_since(study), **decision.model_dump()
                )
            ],
        )
    except OSError as error:
        if not progress:
            raise MemkitError(
                f"Cannot save the decision in {study.path}: {error.strerror}. Copy the study to a folder "
                "that you can write to, and assess the copy."
            ) from None
        progress.caution(
            f"The decision was not stored in {study.path}: {error.strerror}. To keep it, assess a copy of "
            "the study in a folder that you can write to."
        )
    return decision


def decision_text(decision: Assessment) -> str:
    if decision.allows_deployment:
        return "Deployment is allowed: the evidence is strong enough to recommend it."
    if decision.intent == "manual_review":
        return "Deployment is denied: the report recommends it, but the results need a manual review first."
    return "Deployment is denied: the evidence does not justify recommending it."


def render_assessment(decision: Assessment, format: Literal["table", "json"] = "table") -> str:
    if format == "json":
        return printable_json(decision.model_dump_json(indent=2)) + "\n"
    lines, others = [decision_text(decision)], outcome_lines(decision)
    if others:
        about = decision.condition or "the study as a whole, which has no primary comparison"
        lines.append(one_line(f"That decision and the exit code are about {about}."))
    lists = {
        "Each condition, best first (choose one with --condition)": others,
        "Allowed": [_action_text(action) for action in decision.allowed_actions],
        "Denied": [_action_text(action) for action in decision.denied_actions],
        # An Assessment that a caller built may have no explanations.
        "Reasons": decision.explanations or decision.reasons,
        "Warnings": decision.warnings,
        "Caveats": decision.caveats,
    }
    for title, texts in lists.items():
        if texts:
            lines += ["", title]
        lines += [
            textwrap.fill(
                one_line(text), 110, initial_indent="  - ", subsequent_indent="    ", break_on_hyphens=False
            )
            for text in texts
        ]
    return "\n".join(lines) + "\n"


def outcome_lines(decision: Assessment) -> list[str]:
    """One for each condition that somebody might deploy. It is empty if the decision is on the only one."""
    if {one.condition for one in decision.conditions} <= {decision.condition}:
        return []
    lines = []
    for one in decision.conditions:
        own = (
            text for text in one.warnings if any(text not in other.warnings for other in decision.conditions)
        )
        parts = [*one.figures, *one.explanations, *own]
        lines.append(
            f"{one.condition}: {'allowed' if one.allows_deployment else 'denied'}. {' '.join(parts)}"
        )
    return lines


def _action_text(action: str) -> str:
    return f"{ACTIONS[action]} ({action})" if action in ACTIONS else action


def _read_object(file: Path) -> dict[str, Any]:
    fix = "Give a study's folder, or a file that holds one report as a JSON object"
    try:
        value = json.loads(read_text(file), object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        raise MemkitError(f"{file} is not a valid JSON object ({error}). {fix}.") from None
    if not isinstance(value, dict):
        raise MemkitError(f"{file} is JSON, but not an object. {fix}.")
    if "studies" in value and "schema_version" in value and "support_health" not in value:
        raise MemkitError(f"{file} holds the reports of several studies. Assess one study at a time.")
    return value


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    # json keeps only the last value of a repeated key, which could hide a warning.
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError("a key is given twice")
    return found
