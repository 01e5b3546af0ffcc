"""Applies the claim gate to a study or to any producer's JSON, and draws the decision."""

import json
import textwrap
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from memkit.analysis.gate import Assessment, apply_gate
from memkit.errors import MemkitError
from memkit.models.progress import Progress
from memkit.report.text import one_line
from memkit.storage import journal
from memkit.storage.study_folder import Study, as_study
from memkit.study.freezing.drift import changes_since
from memkit.userfiles import read_text


def assess(
    subject: str | Path | Study | Mapping[str, Any], *, progress: Progress | None = None
) -> Assessment:
    """A decision on a study is stored in it."""
    if isinstance(subject, Mapping):
        return apply_gate(subject)
    if not isinstance(subject, Study) and not Path(subject).is_dir():
        return apply_gate(_read_object(Path(subject)))
    from memkit.report.building import build_report

    study = as_study(subject)
    report = build_report(study)
    decision = report.assessment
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
                f"The decision cannot be stored in {study.path} ({error.strerror}); copy the study."
            ) from None
        progress.caution(f"The decision was not stored in {study.path} ({error.strerror}).")
    return decision


def render_assessment(decision: Assessment, format: Literal["table", "json"] = "table") -> str:
    if format == "json":
        return decision.model_dump_json(indent=2) + "\n"
    downgraded = ", and downgraded to manual review" if decision.intent == "manual_review" else ""
    lines = [
        f"A recommendation to deploy is {'allowed' if decision.allows_deployment else 'denied'}{downgraded}."
    ]
    lists = {
        "Allowed": decision.allowed_actions,
        "Denied": decision.denied_actions,
        "Reasons": decision.reasons,
    }
    for title, texts in {**lists, "Caveats": decision.caveats}.items():
        lines += ["", title] if texts else []
        lines += [
            textwrap.fill(one_line(text), 110, initial_indent="  - ", subsequent_indent="    ")
            for text in texts
        ]
    return "\n".join(lines) + "\n"


def _read_object(file: Path) -> dict[str, Any]:
    fix = "give a study's folder, or a report as one JSON object"
    try:
        value = json.loads(read_text(file), object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        raise MemkitError(f"{file} is not a valid JSON object ({error}); {fix}.") from None
    if not isinstance(value, dict):
        raise MemkitError(f"{file} is JSON, but not an object; {fix}.")
    if "studies" in value and "schema_version" in value and "support_health" not in value:
        raise MemkitError(f"{file} holds the reports of several studies; assess one at a time.")
    return value


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    # The last of two would silently win, and could hide a warning.
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError("a key is given twice")
    return found
