"""What a reader must know before trusting a study's table."""

from collections import Counter
from collections.abc import Iterator, Sequence

from memkit.analysis.groups import has_tasks
from memkit.measures.row import Run
from memkit.study.manifest import Manifest

NO_SANDBOX = (
    "There was no sandbox: the agent could read the answers, and only a read that its output shows is caught."
)


def warnings_for(manifest: Manifest, runs: Sequence[Run]) -> Iterator[str]:
    graded = [run for run in runs if run.graded]
    if manifest.sandbox == "none":
        yield NO_SANDBOX
    planned = {
        "task": len(manifest.slots()) if has_tasks(manifest, runs) else 0,
        "control": sum(control.planned for control in manifest.controls.values()),
    }
    for kind, count in planned.items():
        if (done := sum(run.kind == kind and run.source != "import" for run in graded)) < count:
            yield f"Only {done} of {count} planned {kind} runs are graded."
    for status, reasons in _reasons_by_status(runs).items():
        commonest = reasons.most_common(1)[0][0]
        treatment = "graded as left" if status in ("timeout", "agent-error") else "not graded"
        yield f"{_runs(reasons.total())}: {status}, {treatment}" + (
            f" (for example, {commonest})." if commonest else "."
        )
    if idle := sum(
        run.status == "agent-error" and run.created == run.modified == run.deleted == [] for run in runs
    ):
        yield f"In {_runs(idle)} the agent failed before changing any file; see that it starts properly."
    for event in manifest.raises:
        after = _runs(event.attempts_before)
        yield f"Repetitions were raised from {event.previous} to {event.repetitions} after {after}."
    # Only completed runs: one that left no transcript falls back on the protocol's word.
    for what, key in (("models", "model"), ("agent versions", "agent_version")):
        values = {
            getattr(run, key) for run in runs if run.status == "completed" and run.source != "import"
        } - {None}
        if len(values) > 1:
            yield f"The runs report several {what}: {', '.join(sorted(values))}."
    if partial := sum(run.usage_partial and run.total_tokens is not None for run in graded):
        yield f"The tokens of {_runs(partial)} are a lower bound, as the agent was cut off."
    if typed := Counter(key for run in graded if run.source == "manual" for key in run.entered):
        yield (
            "Entered by the evaluator, not observed: "
            + ", ".join(f"{key} ({_runs(n)})" for key, n in typed.items())
            + "."
        )
    if imported := [run for run in runs if run.source == "import"]:
        yield (
            f"{_runs(len(imported))}: imported, not observed by memkit, and never pooled with runs that were."
        )
    if uncounted := sum(run.kind != "task" for run in imported):
        yield (
            f"{_runs(uncounted)}: imported controls or captures, "
            f"which are listed by `memkit runs` but not counted."
        )
    for note, count in Counter(note for run in graded for note in run.notes).most_common(10):
        yield f"{_runs(count)}: {note}."


def _reasons_by_status(runs: Sequence[Run]) -> dict[str, Counter[str | None]]:
    reasons: dict[str, Counter[str | None]] = {}
    for run in runs:
        if run.status != "completed":
            reasons.setdefault(run.status, Counter())[run.reason] += 1
    return reasons


def _runs(count: int) -> str:
    return f"{count} run{'' if count == 1 else 's'}"
