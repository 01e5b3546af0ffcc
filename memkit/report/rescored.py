"""Says what rescoring changed."""

import textwrap

from memkit.report.text import one_line, table, word
from memkit.study.rescoring import Rescored
from memkit.words import plural


def render_rescored(result: Rescored) -> str:
    lines = [f"Scored {plural(result.scored, 'run')} again; {len(result.changes) or 'none'} changed."]
    if result.corrected:
        lines.append(
            f"The corrected checks of these tasks were used: {one_line(', '.join(result.corrected))}."
        )
    lines += map(one_line, result.remarks)
    rows = [
        [run_id, key, *(textwrap.shorten(word(value), 45) for value in values)]
        for run_id, changes in result.changes.items()
        for key, values in changes.items()
    ]
    if rows:
        lines += [
            "",
            table(["run", "key", "before", "after"], rows),
            "",
            "The earlier scores are kept in the study's folder, in journal/earlier_scores.jsonl.",
        ]
    return "\n".join(lines) + "\n"
