"""The report's overview: what was tested, the claim gate's decision, and studies side by side."""

from collections.abc import Sequence

from memkit.report.assessment import decision_text, outcome_lines
from memkit.report.claims import difference_text
from memkit.report.model import Report
from memkit.report.sections import parts_of, passed_of
from memkit.report.text import NOT_AVAILABLE, Section


def provenance(report: Report) -> list[tuple[str, str]]:
    facts = {
        "Agent": f"{report.agent} ({', '.join(report.agent_versions) or NOT_AVAILABLE})",
        "Model": "none" if report.calibration else ", ".join(report.models) or NOT_AVAILABLE,
        "Skill text": report.skill_version,
        "Memory system": "; ".join(report.memory_systems),
        "Protocol hash": report.protocol_fingerprint,
        "Sandbox": report.sandbox,
        "Tasks": report.screened
        and f"chosen by screening, {len(report.screened.chosen)} of {report.screened.screened}",
        "Repetitions": report.repetitions,
        "Graded": f"{report.graded} of {report.attempts} attempts",
    }
    return [(name, str(value)) for name, value in facts.items() if value]


def gate_lines(report: Report) -> list[str]:
    """The gate's demands that the report meets, then those that it does not, then the decision."""
    gate, met = report.assessment, []
    if report.support_health == "ok":
        met.append("Nothing makes the evidence high risk.")
    if report.decision_stable:
        met.append("The verdict is stable: no single task decides it, and neither do ungraded runs.")
    if not report.warnings:
        met.append("The report has no warnings.")
    if report.recommendation.intent == "deploy":
        met.append(report.recommendation.explanation)
    others = outcome_lines(gate)
    about = [f"That decision is about {gate.condition}."] if others and gate.condition else []
    return [*met, *gate.explanations, decision_text(gate), *about, *others]


def side_by_side(reports: Sequence[Report]) -> list[Section]:
    """Tables with one column for each group of runs. There are none if there is only one group."""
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
                f"{one.condition} vs. {one.baseline}",
            ): f"{one.verdict}, {difference_text(one.difference, one.interval)}"
            for one in part.comparisons
        }
        for part in parts
    ]
    return [
        Section(
            "Side by side",
            "These sets of runs are only shown next to each other. memkit does not combine them or test "
            "the differences between them.",
            ["study", "runs of", "protocol"],
            about,
        ),
        Section(
            "Runs passed",
            "Each entry is passed runs / graded runs.",
            ["task", "condition", *names],
            _columns(passes),
        ),
        Section(
            "Verdicts",
            "Each study is compared with its own baseline. The figures are the difference in pass rate, in "
            "percentage points, and its 95% interval.",
            ["split", "comparison", *names],
            _columns(verdicts),
        ),
    ]


def _columns(columns: Sequence[dict[tuple[str, str], str]]) -> list[list[str]]:
    keys = dict.fromkeys(key for column in columns for key in column)
    return [[*key, *(column.get(key, NOT_AVAILABLE) for column in columns)] for key in keys]
