"""What a report says of screening: on a screening study itself, and on a study of the chosen tasks."""

from collections.abc import Sequence

from memkit.analysis.support import Recommendation
from memkit.config.screened import ScreenedTable
from memkit.report.model import Report, Screened
from memkit.storage.manifest import Manifest
from memkit.words import few, plural

NO_VERDICT = (
    "This is a screening study. It ran only the baseline, to choose the tasks for a later study, so it gives "
    "no verdict on memory."
)
APPLIES = (
    "The tasks were chosen by screening, so any effect applies only to tasks that this rule would choose. It "
    "is not the effect on all of the screened tasks."
)


def agent_text(agent: str, model: str | None) -> str:
    return f"the agent {agent} with {model}" if model else f"the agent {agent} (its model was not named)"


def without_verdict(report: Report) -> Report:
    advice = "Screening decides nothing: run the protocol that `memkit fixture screen` wrote, as a new study."
    return report.model_copy(
        update={
            "screening": True,
            "repetitions": None,  # a task is run again only if it has not been chosen yet
            "support_health": "high_risk",
            "high_risks": ["these are screening runs"],
            "recommendation": Recommendation(intent="collect_more_data", explanation=advice),
            "limitations": [],
            "summary": [NO_VERDICT],
            "headline": "Screening only: no verdict on memory",
            "answer": [NO_VERDICT, advice],
        }
    )


def screened_of(manifest: Manifest, models: Sequence[str]) -> Screened | None:
    """`models` are those that answered in this study."""
    if not (stored := manifest.settings.get("screened")):
        return None
    table = ScreenedTable.model_validate(stored)
    added = [task for task in manifest.tasks if task not in table.chosen]
    removed = [task for task in table.chosen if task not in manifest.tasks]
    sentences = [
        f"Screening chose {len(table.chosen)} of {plural(table.screened, 'task')}, using "
        f"{agent_text(table.agent, table.model)}.",
        table.rule,
    ]
    if table.effort_only:
        sentences.append(f"It chose {plural(table.effort_only, 'task')} for effort alone.")
    if table.unjudged:
        sentences.append(f"It could not judge {plural(table.unjudged, 'task')}.")
    if added:
        sentences.append(f"This study also has tasks that were not chosen: {few(added)}.")
    if removed:
        sentences.append(f"This study leaves out tasks that were chosen: {few(removed)}.")
    if table.agent != manifest.agent or (models and table.model != ", ".join(models)):
        sentences.append("This study has another agent or model, for which other tasks may be hard.")
    sentences.append("No screening run counts in these results.")
    return Screened(**table.model_dump(), added=added, removed=removed, explanation=" ".join(sentences))
