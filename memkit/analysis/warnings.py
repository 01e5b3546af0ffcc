"""What a reader must know before trusting a study. A warning denies deployment; a note does not."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence

from memkit.analysis.comparisons import Comparison
from memkit.analysis.controls import ControlCounts
from memkit.analysis.findings import TaskFinding
from memkit.analysis.groups import Group, has_tasks
from memkit.models.outcome import NOT_KEPT
from memkit.models.run import Run
from memkit.scoring.fixture_measure import FAILED
from memkit.storage.manifest import Manifest
from memkit.transcripts.reading import UNRECOGNISED
from memkit.words import few, plural, points

NO_SANDBOX = (
    "There was no sandbox: the agent could read the answers, and only a read that its output shows is caught."
)
MANY_UNGRADED = 0.1  # of all attempts; and between the shares of two conditions


def about_the_runs(manifest: Manifest, runs: Sequence[Run], groups: Sequence[Group]) -> Iterator[str]:
    own = [run for run in runs if run.source != "import"]
    if manifest.sandbox == "none":
        yield NO_SANDBOX
    planned = {
        "task": len(manifest.slots()) if has_tasks(manifest, runs) else 0,
        "control": sum(control.planned for control in manifest.controls.values()),
    }
    for kind, count in planned.items():
        if (done := sum(run.kind == kind and run.graded for run in own)) < count:
            yield f"The plan is unfinished: only {done} of {count} planned {kind} runs are graded."
    if groups:
        yield from _ungraded(groups[0])
    if idle := sum(
        run.status == "agent-error" and run.created == run.modified == run.deleted == [] for run in own
    ):
        yield (
            f"In {plural(idle, 'run')} the agent failed before changing any file; "
            "see that it starts properly."
        )
    if waiting := sum(run.undecided for run in own):
        yield f"A criterion is undecided in {plural(waiting, 'run')}; `memkit review` asks for it."
    for note, count in Counter(
        note for run in own for note in run.notes if note.startswith(FAILED)
    ).most_common(3):
        yield f"{plural(count, 'run')}: {note}."
    if unread := sum(UNRECOGNISED in run.notes for run in own):
        yield f"{plural(unread, 'run')}: {UNRECOGNISED}."
    for event in (event for event in manifest.raises if event.attempts_before):
        after = plural(event.attempts_before, "run")
        yield f"Repetitions were raised from {event.previous} to {event.repetitions} after {after}."
    for correction in manifest.corrections:
        yield (
            f"The check of {correction.task} was corrected after its runs, "
            f"which changed {plural(correction.changed, 'result')}."
        )
    # Only completed runs: one that left no transcript falls back on the protocol's word.
    if len(versions := {run.agent_version or "" for run in own if run.status == "completed"} - {""}) > 1:
        yield f"The runs report several agent versions: {', '.join(sorted(versions))}."
    if len(models := [str(group.model) for group in groups if group.source != "import"]) > 1:
        yield (
            f"The runs report several models: {', '.join(models)}. They are not pooled; "
            "the gate judges the first."
        )
    if groups and groups[0].source == "import":
        yield "The runs were imported. memkit observed neither their isolation nor their checks."
        if len(groups) > 1:
            yield (
                f"There are {len(groups)} groups of runs, which are never pooled; "
                f"the gate judges {groups[0].label}."
            )
    for group in (group for group in groups if group.source == "import" and not group.primary):
        yield (
            f"The runs ({group.label}) lack the baseline or the primary condition; "
            "import with --baseline and --primary."
        )


def about_the_groups(groups: Sequence[Group]) -> Iterator[str]:
    for group in groups[:1]:
        if group.roles.get(group.conditions[0]) == "stale":
            yield "The baseline is stale memory, so nothing shows what the agent does with none."
        seen = [
            run.retrieved
            for run in group.runs
            if run.condition == group.primary and run.retrieved is not None
        ]
        if sum(seen) < len(seen) / 2:
            yield (
                f"Only {sum(seen)} of {len(seen)} runs under {group.primary} retrieved the record, "
                "so any difference has another cause too."
            )
        for key in ("agent_version", "skill_version") if group.source == "import" else ():
            if (
                len(values := {getattr(run, key) for run in group.runs if run.status == "completed"} - {None})
                > 1
            ):
                yield f"The imported runs differ in {key}: {few(sorted(values))}."
        if kept := sum(NOT_KEPT in run.notes for run in group.runs):
            yield (
                f"{plural(kept, 'run')} could not be checked again, "
                "and kept the result of a check that was since corrected."
            )


def _ungraded(group: Group) -> Iterator[str]:
    ended = [run for run in group.runs if run.status != "pending" or run.source == "import"]
    attempts, lost = (
        Counter(run.condition for run in ended),
        Counter(r.condition for r in ended if not r.graded),
    )
    if lost.total() > MANY_UNGRADED * attempts.total():
        yield f"Many attempts are ungraded: {lost.total()} of {attempts.total()}."
    shares = sorted(attempts, key=lambda name: lost[name] / attempts[name])
    for least, most in zip(shares[:1], shares[-1:], strict=True):
        if lost[most] > 1 and lost[most] / attempts[most] - lost[least] / attempts[least] > MANY_UNGRADED:
            counts = (f"{lost[name]} of {attempts[name]} under {name}" for name in (most, least))
            yield f"Ungraded attempts are lopsided: {', but '.join(counts)}."


def about_the_claim(
    deciding: Comparison | None,
    comparisons: Sequence[Comparison],
    findings: Sequence[TaskFinding],
    margin: float,
) -> Iterator[str]:
    if not deciding:
        return
    if deciding.split != "holdout":
        yield "There are no holdout tasks, so the verdict rests on tasks that may have been tuned on."
    if deciding.left_out and deciding.tasks:
        yield f"Left out for having under three graded runs in a cell: {few(deciding.left_out)}."
    if deciding.size_unknown:
        yield f"The verdict is {deciding.verdict}, but its interval holds zero: the size is not established."
    elif deciding.verdict == "helps" and (deciding.difference or 0) < margin:
        yield f"The gain of {points(deciding.difference or 0)} points is under the protocol's margin."
    own = [one for one in comparisons if one.group == deciding.group and one.difference is not None]
    for one in own:
        lower = f"{points(one.difference or 0)} points on {one.split} tasks ({one.verdict})"
        if one.condition == "stale-memory" and (one.verdict == "harms" or (one.difference or 0) <= -margin):
            yield f"There are signs of harm under stale memory: {lower}."
        elif one.primary and one is not deciding and one.verdict == "harms":
            yield (
                f"The splits disagree: {one.condition} is {lower}."
                if deciding.verdict != "harms"
                else f"Harm shows on both splits: {lower}."
            )
    misled = [one for one in findings if one.group == deciding.group and one.finding == "introduced-shortcut"]
    for condition in dict.fromkeys(one.condition for one in misled):
        tasks = [one.task for one in misled if one.condition == condition]
        yield f"{condition} misled the agent: it introduced an incorrect shortcut in {few(tasks)}."


def about_the_controls(controls: Sequence[ControlCounts], shipped: Collection[str]) -> Iterator[str]:
    run = {one.control for one in controls if one.pass_ + one.fail + one.not_exercised + one.needs_review}
    if not run:
        yield "The controls were not run, so nothing shows that the agent declines junk or doubts a record."
        return
    for problem, names in {
        "Controls failed": [one.control for one in controls if one.fail],
        "Controls that were not run": [name for name in shipped if name not in run],
        "Controls that gave no verdict": [
            one.control for one in controls if one.control in run and not one.pass_ + one.fail
        ],
    }.items():
        if names:
            yield f"{problem}: {few(names, 10)}."


def notes_on(runs: Sequence[Run]) -> Iterator[str]:
    graded = [run for run in runs if run.graded]
    reasons: dict[str, Counter[str | None]] = {}
    for run in (run for run in runs if run.status != "completed"):
        reasons.setdefault(run.status, Counter())[run.reason] += 1
    for status, counts in reasons.items():
        commonest = counts.most_common(1)[0][0]
        treatment = "graded as left" if status in ("timeout", "agent-error") else "not graded"
        example = f" (for example, {commonest})" if commonest else ""
        yield f"{plural(counts.total(), 'run')}: {status}, {treatment}{example}."
    if partial := sum(run.usage_partial and run.total_tokens is not None for run in graded):
        yield f"The tokens of {plural(partial, 'run')} are a lower bound, as the agent was cut off."
    if reviewed := sum(any(one.reviewed for one in run.criteria) for run in graded):
        yield (
            f"In {plural(reviewed, 'run')} a criterion was decided by review, "
            "so its result is not purely observed."
        )
    if typed := Counter(key for run in graded if run.source == "manual" for key in run.entered):
        listed = ", ".join(f"{key} ({plural(count, 'run')})" for key, count in typed.items())
        yield f"Entered by the evaluator, not observed: {listed}."
    if imported := [run for run in runs if run.source == "import"]:
        yield f"{plural(len(imported), 'run')}: imported, and never pooled with runs that memkit observed."
    if uncounted := sum(run.kind != "task" for run in imported):
        yield f"{plural(uncounted, 'run')}: imported controls or captures, which are listed but not counted."
    for note, count in Counter(
        note for run in graded for note in run.notes if note != UNRECOGNISED and not note.startswith(FAILED)
    ).most_common(10):
        yield f"{plural(count, 'run')}: {note}."
