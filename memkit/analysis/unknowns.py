"""Keeps a value that nobody gave from being read as zero, or as a failure."""

from collections import defaultdict
from collections.abc import Sequence

from memkit.models.run import Run
from memkit.models.setups import Setup, place
from memkit.models.transcript import TOKEN_KEYS


def with_unknowns(runs: Sequence[Run]) -> list[Run]:
    """The runs as the analysis reads them. What is stored does not change."""
    gaps, read = _token_gaps(runs), []
    for run in runs:
        if run.source == "import" and run.kind == "task" and run.graded and run.passed is None:
            run = run.model_copy(update={"status": "pending", "reason": "its row gives no result"})
        exported = run.source == "import" and run.memkit_version
        if exported and run.applicability in ("checked", "unchecked") and not run.applicability_source:
            # A memkit that wrote no source could only infer.
            run = run.model_copy(update={"applicability_source": "inferred"})
        if lacking := gaps.get(run.run_id):
            note = f"its total of tokens is unknown, because it lacks the {lacking} that other runs have"
            run = run.model_copy(update={"input_tokens": None, "notes": [*run.notes, note]})
        read.append(run)
    return read


def _token_gaps(runs: Sequence[Run]) -> dict[str, str]:
    """By run id: a count that a person gave for other runs, but not for this one.

    An agent leaves out a count that is zero, so the runs that memkit read from a transcript have no gaps.
    """
    imported = [run for run in runs if run.source == "import"]
    typed: defaultdict[Setup | None, list[Run]] = defaultdict(list)
    typed[None] = [run for run in runs if run.source == "manual" and "input_tokens" in run.entered]
    for run, placement in zip(imported, place(list(map(vars, imported))), strict=True):
        if not placement.exported:
            typed[placement.setup].append(run)
    gaps = {}
    for alike in typed.values():
        used = [key for key in TOKEN_KEYS if any(getattr(run, key) for run in alike)]
        for run in (run for run in alike if run.unsplit_tokens is None and run.total_tokens is not None):
            if lacking := [key for key in used if getattr(run, key) is None]:
                gaps[run.run_id] = " and ".join(lacking)
    return gaps
