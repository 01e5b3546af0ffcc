"""Keeps a value that nobody gave from being read as zero, or as a failure."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from memkit.models.run import Run
from memkit.models.setups import Setup, place
from memkit.models.transcript import TOKEN_KEYS
from memkit.words import plural


def with_unknowns(runs: Sequence[Run]) -> list[Run]:
    """The runs as the analysis reads them. What is stored does not change."""
    gaps, read = _token_gaps(runs, typed=True), []
    for run in runs:
        if run.source == "import" and run.kind == "task" and run.graded and run.passed is None:
            run = run.model_copy(update={"status": "pending", "reason": "its row gives no result"})
        exported = run.source == "import" and run.memkit_version
        if exported and run.applicability in ("checked", "unchecked") and not run.applicability_source:
            # A memkit that wrote no source could only infer.
            run = run.model_copy(update={"applicability_source": "inferred"})
        if exported and not run.looked_first_source and set(run.looked_first.values()) - {None}:
            run = run.model_copy(update={"looked_first_source": "inferred"})
        if lacking := gaps.get(run.run_id):
            note = f"its total of tokens is unknown, because it lacks the {lacking} that other runs have"
            run = run.model_copy(update={"input_tokens": None, "notes": [*run.notes, note]})
        read.append(run)
    return read


def token_notes(runs: Sequence[Run]) -> Iterator[str]:
    """An export cannot show whether a blank was memkit's, or somebody emptied the cell."""
    if gaps := _token_gaps(runs, typed=False):
        yield (
            f"Some token counts that other runs have are blank for {plural(len(gaps), 'imported run')} that "
            "memkit had exported. memkit leaves a count blank if the agent reports none, so such a run's "
            "total is the sum of its other counts. If the total is unknown, leave input_tokens blank too."
        )


def _token_gaps(runs: Sequence[Run], typed: bool) -> dict[str, str]:
    """By run id: a count that other runs have, but not this one.

    `typed` chooses the runs whose counts a person gave, and otherwise those exported from a transcript.
    """
    imported = [run for run in runs if run.source == "import"]
    groups: defaultdict[Setup | None, list[Run]] = defaultdict(list)
    groups[None] = [run for run in runs if typed and run.source == "manual" and "input_tokens" in run.entered]
    for run, placement in zip(imported, place(list(map(vars, imported))), strict=True):
        if typed == (not placement.exported or "input_tokens" in run.entered):
            groups[placement.setup].append(run)
    gaps = {}
    for alike in groups.values():
        used = [key for key in TOKEN_KEYS if any(getattr(run, key) for run in alike)]
        for run in (run for run in alike if run.unsplit_tokens is None and run.total_tokens is not None):
            if lacking := [key for key in used if getattr(run, key) is None]:
                gaps[run.run_id] = " and ".join(lacking)
    return gaps
