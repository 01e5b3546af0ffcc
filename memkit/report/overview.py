"""What a study is of, what its gate allows, and several studies side by side."""

from collections.abc import Sequence

from memkit.report.claims import difference_text
from memkit.report.model import Report
from memkit.report.sections import parts_of, passed_of
from memkit.report.text import NOT_AVAILABLE, Section


def provenance(report: Report) -> list[tuple[str, str]]:
    facts = {
        "Agent": f"{report.agent} ({', '.join(report.agent_versions) or NOT_AVAILABLE})",
        "Model": "none" if report.calibration else ", ".join(report.models) or NOT_AVAILABLE,
        "Skill text": report.skill_version,
        "Memory": "; ".join(report.memory_systems),
        "Protocol": report.protocol_fingerprint,
        "Sandbox": report.sandbox,
        "Repetitions": report.repetitions,
        "Graded": f"{report.graded} of {report.attempts} attempts",
    }
    return [(name, str(value)) for name, value in facts.items() if value]


def gate_lines(report: Report) -> list[str]:
    gate = report.assessment
    risks = f" ({'; '.join(report.high_risks)})" if report.high_risks else ""
    downgraded = ", downgraded to manual review" if gate.intent == "manual_review" else ""
    return [
        f"Support: {report.support_health}{risks}.",
        f"Stable: {'yes' if report.decision_stable else 'no'}. Warnings: {len(report.warnings)}.",
        f"Intent: {report.recommendation.intent}{downgraded}.",
        f"A recommendation to deploy is {'allowed' if gate.allows_deployment else 'denied'}.",
    ]


def side_by_side(reports: Sequence[Report]) -> list[Section]:
    """Nothing for a single group of runs."""
    parts = [part for report in reports for part, _ in parts_of(report)]
    if len(parts) < 2:
        return []
    names = [f"{number}. {part.name}" for number, part in enumerate(parts, 1)]
    about = [
        [
            name,
            part.tasks[0].group or NOT_AVAILABLE,
            (part.tasks[0].source != "import" and part.protocol_fingerprint) or NOT_AVAILABLE,
        ]
        for name, part in zip(names, parts, strict=True)
    ]
    passes = [{(cell.task, cell.condition): passed_of(cell) for cell in part.tasks} for part in parts]
    verdicts = [
        {
            (
                one.split,
                f"{one.condition} over {one.baseline}",
            ): f"{one.verdict}, {difference_text(one.difference, one.interval)}"
            for one in part.comparisons
        }
        for part in parts
    ]
    return [
        Section(
            "Side by side",
            "These are never pooled, nor tested against each other.",
            ["study", "runs of", "protocol"],
            about,
        ),
        Section(
            "Passed of graded runs", "By task and condition.", ["task", "condition", *names], _columns(passes)
        ),
        Section(
            "Verdicts",
            "Each against its own baseline, in points.",
            ["split", "comparison", *names],
            _columns(verdicts),
        ),
    ]


def _columns(columns: Sequence[dict[tuple[str, str], str]]) -> list[list[str]]:
    keys = dict.fromkeys(key for column in columns for key in column)
    return [[*key, *(column.get(key, NOT_AVAILABLE) for column in columns)] for key in keys]
