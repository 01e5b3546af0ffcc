"""What a reader must know before trusting a study. A warning denies deployment; a note does not."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from datetime import datetime

from memkit.analysis.controls import ControlCounts
from memkit.analysis.groups import Group, has_tasks
from memkit.gateway.transcript import SEARCHED_WEB
from memkit.models.outcome import NOT_KEPT
from memkit.models.run import Run
from memkit.scoring.fixture_measure import FAILED
from memkit.scoring.store_change import DAMAGED_STORE
from memkit.storage.manifest import Manifest
from memkit.transcripts.reading import UNRECOGNISED
from memkit.words import few, plural

NO_SANDBOX = (
    "There was no sandbox, so the agent could have read the answers. memkit notices that only if it shows "
    "in the agent's output."
)
MANY_UNGRADED = 0.1  # the limit on the ungraded share of attempts, and on its gap between two conditions


def about_later_changes(changes: Sequence[str]) -> Iterator[str]:
    if changes:
        yield (
            f"These results are out of date. Since the runs, {few(changes, 5)}. Run a new study to test the "
            "current setup."
        )


def _overlapping(runs: Sequence[Run]) -> int:
    spans = sorted(
        (began := datetime.fromisoformat(run.started_at).timestamp(), began + run.elapsed_s, run.run_id)
        for run in runs
        if run.source == "run" and run.started_at and run.elapsed_s
    )
    together: set[str] = set()
    latest_end, latest = 0.0, ""
    for began, ended, name in spans:
        if began < latest_end:
            together |= {name, latest}
        latest_end, latest = max((latest_end, latest), (ended, name))
    return len(together)


def about_the_runs(manifest: Manifest, runs: Sequence[Run], groups: Sequence[Group]) -> Iterator[str]:
    own = [run for run in runs if run.source != "import"]
    if not manifest.was_isolated:
        yield NO_SANDBOX
    is_open = manifest.settings.get("network", "open") == "open"
    if is_open and manifest.was_isolated and not manifest.calibration and (together := _overlapping(own)):
        yield (
            f"{plural(together, 'session')} ran at the same time as another on an open network, so one "
            'could have reached another\'s servers. Set network = "model" in a new study, or use --jobs 1.'
        )
    planned = {
        "task": len(manifest.slots()) if has_tasks(manifest, runs) and not manifest.screening else 0,
        "practice": sum(slot.kind == "practice" for slot in manifest.sessions())
        if manifest.chains and has_tasks(manifest, runs)
        else 0,
        "control": sum(control.planned for control in manifest.controls.values()),
    }
    for kind, count in planned.items():
        if (done := sum(run.kind == kind and run.graded for run in own)) < count:
            yield f"The study is unfinished: only {done} of {count} planned {kind} runs are graded."
    if groups:
        yield from _ungraded(groups[0])
    if idle := sum(
        run.status == "agent-error" and run.created == run.modified == run.deleted == [] for run in own
    ):
        yield (
            f"In {plural(idle, 'run')} the agent failed before changing any file. Use `memkit doctor` to "
            "check that it starts properly."
        )
    if waiting := sum(run.undecided for run in own):
        yield f"A criterion is undecided in {plural(waiting, 'run')}. Use `memkit review` to decide it."
    for note, count in Counter(
        note for run in own for note in run.notes if note.startswith(FAILED)
    ).most_common(3):
        yield f"In {plural(count, 'run')}, {note}."
    for run in (run for run in own if DAMAGED_STORE in run.notes):
        yield f"In the run {run.run_id}, {DAMAGED_STORE}."
    if searched := sum(SEARCHED_WEB in run.notes for run in own):
        yield f"In {plural(searched, 'run')} the provider searched the web, and may have found the fix."
    if unread := sum(UNRECOGNISED in run.notes for run in own):
        yield f"memkit could not read what the agent did in {plural(unread, 'run')}: {UNRECOGNISED}."
    for event in (event for event in manifest.raises if event.attempts_before):
        after = plural(event.attempts_before, "run")
        yield (
            f"Repetitions were raised from {event.previous} to {event.repetitions} after {after}, so the "
            "early results may have influenced the size of the study."
        )
    for correction in manifest.corrections:
        yield (
            f"The check of {correction.task} was corrected after its runs, "
            f"which changed {plural(correction.changed, 'result')}."
        )
    # Count only completed runs, because a run without a transcript takes its version from the protocol.
    versions = {run.agent_version or "" for run in own if run.status == "completed"} - {""}
    # An earlier version of a built-in agent's program is dealt with as an upgrade of memkit.
    if len(versions - {one for upgrade in manifest.upgrades for one in upgrade.earlier_code.values()}) > 1:
        yield (
            "The runs used several agent versions, which may affect the comparison: "
            f"{', '.join(sorted(versions))}."
        )
    if len(models := [str(group.model) for group in groups if group.source != "import"]) > 1:
        yield (
            f"The runs used several models: {', '.join(models)}. Each is reported separately, and the claim "
            "gate looks only at the first."
        )
    if groups and groups[0].source == "import":
        yield "The runs were imported, so memkit cannot confirm that they were isolated or checked correctly."
        if len(groups) > 1:
            yield (
                f"The runs form {len(groups)} groups that differ in agent, model or protocol. Each is "
                f"reported separately, and the claim gate looks only at the first ({groups[0].label})."
            )
    for group in (
        group for group in groups if group.source == "import" and not (group.primary or group.unclear)
    ):
        yield (
            f"The runs ({group.label}) do not include both the baseline and the primary condition. To name "
            "the two conditions to compare, import with --baseline and --primary."
        )


def about_the_groups(groups: Sequence[Group], condition: str) -> Iterator[str]:
    """Warnings about the first group, which is the one that the claim gate looks at."""
    if not groups:
        return
    group = groups[0]
    if group.has_stale(group.conditions[0]):
        yield (
            "The baseline is stale memory, so the comparison does not show how the agent does without memory."
        )
    # An agent does right to leave a useless lesson alone.
    needed = (run for run in group.runs if group.knowledge.get(run.task) != "unrelated")
    own = [run.retrieved for run in needed if run.condition == condition and run.graded]
    seen = [retrieved for retrieved in own if retrieved is not None]
    if sum(seen) < len(seen) / 2:
        unknown = f" (it is unknown for {len(own) - len(seen)} more)" if len(own) > len(seen) else ""
        aside = " Unrelated tasks are not counted." if "unrelated" in group.knowledge.values() else ""
        yield (
            f"Only {sum(seen)} of {len(seen)} runs under {condition} retrieved the record{unknown}, so "
            f"the record alone cannot explain a difference from the baseline.{aside}"
        )
    if group.source == "import":
        for key in ("agent_version", "skill_version"):
            known = [run for run in group.runs if run.status == "completed" and getattr(run, key)]
            values = {getattr(run, key) for run in known}
            # In a study that memkit exported, a condition may have a skill text of its own.
            varies = key == "skill_version" and group.fingerprint
            cells = {(run.condition if varies else "", getattr(run, key)) for run in known}
            if len(cells) > len(dict(cells)):
                yield (
                    f"The imported runs differ in {key}, which may affect the comparison: "
                    f"{few(sorted(values))}."
                )
    if kept := sum(NOT_KEPT in run.notes for run in group.runs):
        yield (
            f"A check was corrected, but {plural(kept, 'run')} could not be checked again and kept the "
            "result of the old check."
        )


def _ungraded(group: Group) -> Iterator[str]:
    ended = [run for run in group.runs if run.status != "pending" or run.source == "import"]
    attempts, lost = (
        Counter(run.condition for run in ended),
        Counter(r.condition for r in ended if not r.graded),
    )
    if lost.total() > MANY_UNGRADED * attempts.total():
        yield (
            f"Many attempts are ungraded: {lost.total()} of {attempts.total()}. The results leave them out "
            "and may be biased."
        )
    if not attempts:
        return
    by_share = sorted(attempts, key=lambda name: lost[name] / attempts[name])
    least, most = by_share[0], by_share[-1]
    if lost[most] > 1 and lost[most] / attempts[most] - lost[least] / attempts[least] > MANY_UNGRADED:
        counts = (f"{lost[name]} of {attempts[name]} under {name}" for name in (most, least))
        yield (
            "One condition has more ungraded attempts than another, which may bias the comparison: "
            f"{', but '.join(counts)}."
        )


def about_the_controls(
    controls: Sequence[ControlCounts], shipped: Collection[str], several: bool
) -> Iterator[str]:
    if not any(one.graded for one in controls):
        yield (
            "The controls were not run, so we do not know whether the agent avoids saving bad records or "
            "checks the ones it retrieves. Run them with `memkit controls`."
        )
        return
    systems = dict.fromkeys(one.memory_system for one in controls)
    for system in systems:
        own = [one for one in controls if one.memory_system == system]
        judged = {one.control: one.pass_ + one.fail for one in own if one.graded}
        excused = {one.control for one in own if one.not_applicable}
        for problem, names in {
            "The agent failed these controls": [one.control for one in own if one.fail],
            "These controls were not run": [name for name in shipped if name not in {*judged, *excused}],
            "These controls gave neither a pass nor a fail": [name for name in judged if not judged[name]],
        }.items():
            if names:
                yield f"{problem}{f' with {system}' if several else ''}: {few(names, 10)}."


def notes_on(runs: Sequence[Run]) -> Iterator[str]:
    graded = [run for run in runs if run.graded]
    reasons: dict[str, Counter[str | None]] = {}
    for run in (run for run in runs if run.status != "completed"):
        reasons.setdefault(run.status, Counter())[run.reason] += 1
    for status, counts in reasons.items():
        commonest = counts.most_common(1)[0][0]
        treatment = (
            "are graded on the files that the agent left"
            if status in ("timeout", "agent-error")
            else "are not graded"
        )
        example = f" (for example, {commonest})" if commonest else ""
        yield f"{plural(counts.total(), 'run')} ended as {status}{example}. Such runs {treatment}."
    if partial := sum(run.usage_partial and run.total_tokens is not None for run in graded):
        yield (
            f"The agent was cut off in {plural(partial, 'run')}, so it may have used more tokens than are "
            "shown."
        )
    if reviewed := sum(any(one.reviewed for one in run.criteria) for run in graded):
        yield (
            f"In {plural(reviewed, 'run')} a reviewer decided a criterion, so the result depends partly on "
            "that reviewer's judgement."
        )
    if typed := Counter(key for run in graded if run.source == "manual" for key in run.entered):
        listed = ", ".join(f"{key} ({plural(count, 'run')})" for key, count in typed.items())
        yield f"These values were entered by hand, not measured by memkit: {listed}."
    if imported := [run for run in runs if run.source == "import"]:
        yield (
            f"The study has {plural(len(imported), 'imported run')}. Imported runs are never combined with "
            "runs that memkit observed."
        )
    if uncounted := sum(run.kind in ("control", "capture") for run in imported):
        yield (
            f"The imported runs include {plural(uncounted, 'control or capture run')}. Such runs are listed "
            "but not counted."
        )
    alike: dict[str, list[str]] = {}  # notes that differ only in a count
    for note in (note for run in graded for note in run.notes):
        if note != UNRECOGNISED and not note.startswith(FAILED):
            alike.setdefault(re.sub(r"(?<!\S)\d+ (\w+?)s?\b", r"\1", note), []).append(note)
    for notes in sorted(alike.values(), key=len, reverse=True)[:10]:
        varies = ", with differing counts" if len(set(notes)) > 1 else ""
        yield f"Noted in {plural(len(notes), 'run')}{varies}: {notes[0]}."
