"""The report's table and sentences on the kinds of knowledge."""

from memkit.analysis.knowledge import TOLD, KnowledgeCounts, parts_of_verdict
from memkit.report.claims import difference_text, ratio_text
from memkit.report.figures import percent_between
from memkit.report.model import Report
from memkit.report.text import NOT_AVAILABLE, Section
from memkit.words import plural, points, points_between

MEANINGS = {
    "told": f"A told task needs something that the repository does not record. {TOLD}",
    "findable": "On a findable task the lesson is in the repository, but is costly to find.",
    "unrelated": "On an unrelated task the lesson is of no use, which shows what memory costs when it cannot "
    "help.",
}


def kind_text(one: KnowledgeCounts) -> str:
    return one.knowledge or "unlabelled"


def meanings(report: Report) -> str:
    kinds = {one.knowledge for one in report.by_knowledge}
    return " ".join(text for kind, text in MEANINGS.items() if kind in kinds)


def table(report: Report, explained: bool = True) -> Section:
    rows = [
        [
            *(one.split, kind_text(one), one.condition, str(one.tasks)),
            (f"{one.passed}/{one.graded}" if one.graded else NOT_AVAILABLE)
            + (f" (+{one.ungraded} ungraded)" if one.ungraded else ""),
            NOT_AVAILABLE
            if one.pass_rate is None
            else f"{one.pass_rate:.0%} ({percent_between(one.pass_rate_interval)})",
            *(["baseline", ""] if one.condition == one.baseline else _against_baseline(one)),
        ]
        for one in report.by_knowledge
    ]
    legend = (
        "The pass rate and its difference from the baseline, in percentage points, are means over tasks, "
        "each with a 95% interval. 'Tokens' is the ratio to the baseline's. The difference and the ratio "
        "use the n tasks that count towards the verdict. No kind has a verdict of its "
        "own, and the intervals are not corrected for their number."
    )
    if any(one.chains for one in report.comparisons):
        legend = legend.replace("means over tasks", "means over chains") + " Tokens include practice."
    return Section(
        "What did memory do for each kind of knowledge?",
        f"{meanings(report)} {legend}" if explained else legend,
        ["split", "knowledge", "condition", "tasks", "passed", "pass rate", "difference", "tokens"],
        rows,
    )


def _against_baseline(one: KnowledgeCounts) -> list[str]:
    tokens = (ratio for ratio in one.ratios if (ratio.measure, ratio.runs) == ("tokens", "graded"))
    return [
        difference_text(one.difference, one.interval) + (f", n={one.compared}" if one.compared else ""),
        next(map(ratio_text, tokens), NOT_AVAILABLE),
    ]


def summary(report: Report) -> list[str]:
    """The deciding comparison by kind, since its mean depends on how many tasks there are of each."""
    parts = parts_of_verdict(report.by_knowledge, report.deciding_comparison)
    if report.high_risks or not any(one.knowledge for one in parts):
        return []
    figures = "; ".join(
        f"{points(one.difference or 0)} points on {plural(one.compared, kind_text(one) + ' task')} "
        f"(95% interval {points_between(one.interval or (-1, 1))})"
        for one in parts
    )
    sentences = [f"By kind of knowledge, the difference for {parts[0].condition} is {figures}."]
    if len(parts) > 1:
        sentences.append("The mean over all tasks depends on this mix.")
    if any(one.knowledge == "told" for one in parts):
        sentences.append(TOLD)
    return [" ".join(sentences)]
