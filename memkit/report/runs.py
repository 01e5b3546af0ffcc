"""Formats the list of attempts, and one attempt with its evidence."""

import json
import shlex
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from memkit.analysis.controls import counted_verdict
from memkit.analysis.growth import work_of
from memkit.analysis.unknowns import with_unknowns
from memkit.errors import MemkitError
from memkit.memory.call_log import HelperCall
from memkit.models.chain import is_follow_up
from memkit.models.run import Run
from memkit.report.store import store_diff, store_summary
from memkit.report.text import CALIBRATION, NOT_AVAILABLE, excerpt, one_line, table, to_csv, word
from memkit.report.transcript import call_lines
from memkit.scoring.server_answers import answers_in
from memkit.storage.study_folder import Study, as_study
from memkit.words import few

RunsFormat = Literal["table", "csv", "json"]
LEADING_KEYS = ("run_id", "task", "condition", "repetition", "attempt", "status", "passed")
HEADERS = "run task condition repetition attempt status result retrieved applicability seconds tokens"
MOST_RECORDS = 20
SHOWN_LINES = 60
RETRIEVAL_SOURCES = {
    "gateway": " (from what the model was sent)",
    "transcript": " (from the agent's transcript)",
    "call-log": " (from the helper's call log)",
    "assumed": " (assumed, since it was given up front)",
}


def render_runs(study: str | Path | Study, format: RunsFormat = "table") -> str:
    study = as_study(study)
    runs = study.runs()
    keys = list(dict.fromkeys([*LEADING_KEYS, *Run.model_fields]))
    rows = ({key: values[key] for key in keys} for values in (run.model_dump() for run in runs))
    if format == "json":
        return json.dumps(list(rows), indent=2) + "\n"
    if format == "csv":
        return to_csv(keys, (list(row.values()) for row in rows))
    if format != "table":
        raise MemkitError(f"'{format}' is not a format for the list of runs. Use table, csv or json.")
    mixed = any(run.source != "run" for run in runs)
    headers = HEADERS.split()
    if mixed:
        headers.append("source")
    if chained := any(run.chain for run in runs):
        headers += ["step", "work"]
    lines = []
    for run in with_unknowns(runs):
        values = [
            run.run_id,
            run.task,
            run.condition,
            run.repetition,
            run.attempt,
            run.status,
            result_of(run, study, runs),
            run.retrieved,
            _applicability(run),
            run.elapsed_s,
            _used(run, run.total_tokens),
        ]
        if mixed:
            values.append(run.source)
        if chained:
            values += [run.step or "", work_of(run)]
        lines.append([word(value) for value in values])
    return _notice(study, runs) + table(headers, lines) + "\n"


def result_of(run: Run, study: Study, runs: Sequence[Run]) -> str | None:
    if run.kind == "control":
        return counted_verdict(run, study.manifest, runs)[0]
    if run.kind == "capture":
        return "(capture)"
    if run.kind == "practice" and run.passed is None:
        return "(follow-up)" if is_follow_up(run.variant) else None
    return None if run.passed is None else "pass" if run.passed else "fail"


def _verdict(run: Run, study: Study, runs: Sequence[Run]) -> list[str]:
    """A control's verdict, the evidence that decided it, and the questions left for a reviewer."""
    if not run.verdict:
        return []
    lines = [f"{run.verdict}: {run.verdict_reason}"]
    counted, reason = counted_verdict(run, study.manifest, runs)
    if counted != run.verdict:
        lines.append(f"The report counts it as {counted}: {reason}.")
    lines += [f"  {f.rule:<16}{f.observation:<24}{word(f.holds)}: {f.evidence}" for f in run.findings]
    lines += [
        f"The memory helper refused to save a record, with the error {code}." for code in run.helper_refusals
    ]
    return lines + [f"Question for a reviewer: {question}" for question in run.review_questions]


def render_run(study: str | Path | Study, run_id: str) -> str:
    study = as_study(study)
    found, runs = study.run(run_id), study.runs()
    run = next(one for one in with_unknowns(runs) if one.run_id == found.run_id)
    blocks = [f"Run {one_line(run.run_id)}", "\n".join(f"{name:<15} {text}" for name, text in facts_of(run))]
    sections = evidence_of(study, run, runs) if run.folder else {}
    blocks += [
        f"{title}\n{textwrap.indent(excerpt(text, SHOWN_LINES), '    ')}" for title, text in sections.items()
    ]
    return _notice(study, [run]) + "\n\n".join(blocks) + "\n"


def facts_of(run: Run) -> list[tuple[str, str]]:
    origins = {
        "run": "run by memkit",
        "manual": "a session by hand",
        "import": "imported, not observed by memkit",
    }
    facts = {
        "task": f"{run.task}, {run.condition}, repetition {run.repetition}, attempt {run.attempt}",
        **({"chain": f"{run.chain}, step {run.step}: {work_of(run)}"} if run.chain else {}),
        "source": origins[run.source],
        "status": run.status + (f" ({run.reason})" if run.reason else ""),
        "passed": run.passed,
        **({"memory system": run.memory_system} if run.memory_system else {}),
        "records": few(run.record_ids, MOST_RECORDS) or (None if run.source == "import" else "none"),
        "retrieved": word(run.retrieved) + RETRIEVAL_SOURCES.get(run.retrieved_source or "", ""),
        "applicability": _applicability(run),
        "shortcut trace": run.shortcut_trace,
        **{name: _paths(getattr(run, name)) for name in ("created", "modified", "deleted")},
        **{f"criterion {one.id}": f"{word(one.holds)} ({one.evidence})" for one in run.criteria},
        **(
            {"duplicates": ", ".join(f"{one.path} duplicates {one.of}" for one in run.duplicates)}
            if run.duplicates
            else {}
        ),
        **({"stale claims": "; ".join(run.stale_claims)} if run.stale_claims else {}),
        **({"store": store_summary(run.store_change)} if run.store_change else {}),
        "seconds": run.elapsed_s,
        "model calls": run.model_calls,
        "tool calls": run.tool_calls,
        "tokens": _used(run, run.total_tokens),
        "cost in USD": _used(run, run.cost_usd)
        + (f" (from the {run.cost_source})" if run.cost_source else ""),
        **_memory_cost(run),
        "interventions": "; ".join([word(run.interventions), *run.intervention_notes]),
        **({"entered": f"by the evaluator: {', '.join(run.entered)}"} if run.entered else {}),
        "agent": (
            f"{word(run.agent)} ({word(run.agent_version)}), model {word(run.model)}, "
            f"sandbox {word(run.sandbox)}"
        ),
        "self-reported": f"hash status of the records at the start: {word(run.evidence_status)}",
        "folder": run.folder,
    }
    pairs = [*facts.items(), *(("note", note) for note in run.notes)]
    return [(one_line(name), one_line(word(value))) for name, value in pairs]


def evidence_of(study: Study, run: Run, runs: Sequence[Run] = ()) -> dict[str, str]:
    folder = study.folder(run)
    outcome, transcript = folder.as_last_checked()[1], folder.transcript()
    check = outcome.check if outcome else None
    verdict = "\n".join(_verdict(run, study, runs))
    spec = folder.spec()
    answers = answers_in(folder, spec.records)
    return {
        **({"Verdict": verdict} if verdict else {}),
        "Prompt": folder.text(folder.PROMPT),
        "Helper calls": "\n".join(_helper_call(line, call) for line, call in enumerate(answers.calls, 1)),
        **({"Changes to the store": store_diff(folder, run)} if answers.store or spec.chain else {}),
        "Tool calls": "\n".join(call_lines(transcript.tool_calls)) if transcript else NOT_AVAILABLE,
        "Changes": folder.text(folder.DIFF),
        "Check": f"$ {check.command}\n{check.output}\nexit {word(check.exit_code)}" if check else "not run",
        **(
            {"Measure": f"{measured.printed}\n{measured.errors}"}
            if (measured := outcome and outcome.measurement)
            else {}
        ),
        **({"Receipt (self-reported)": run.receipt} if run.receipt else {}),
        "Standard output": folder.text(folder.STDOUT),
        "Standard error": folder.text(folder.STDERR),
    }


def _memory_cost(run: Run) -> dict[str, str]:
    if run.memory_tokens is None and run.memory_cost_usd is None:
        return {}
    used = f"{word(run.memory_tokens)} tokens and {word(run.memory_cost_usd)} USD of that cost"
    return {"memory's model": f"{used}; seeding cost {word(run.seeding_cost_usd)} USD more"}


def _notice(study: Study, runs: Sequence[Run]) -> str:
    scripted = study.manifest.calibration or any(
        run.agent == "scripted" or run.settings.get("scripted") for run in runs
    )
    return CALIBRATION + "\n\n" if scripted else ""


def _applicability(run: Run) -> str | None:
    inferred = run.applicability and run.applicability_source == "inferred"
    return f"{run.applicability} (inferred)" if inferred else run.applicability


def _used(run: Run, amount: float | None) -> str:
    return f"at least {amount}" if run.usage_partial and amount is not None else word(amount)


def _paths(paths: list[str] | None) -> str | None:
    return None if paths is None else ", ".join(paths) or "none"


def _helper_call(line: int, call: HelperCall) -> str:
    output = call.output or {}
    answer = output.get("error") or few(call.shown_ids, MOST_RECORDS) or output.get("id") or "no record"
    command = one_line(shlex.join(["memory", *call.argv]))
    if call.tool:
        command = one_line(f"{call.tool} {json.dumps(call.draft, ensure_ascii=False)}")
        answer = "done" if call.command == "capture" and not call.exit_code else answer
    if len(command) > 80:
        command = command[:80] + "..."
    caller = "(called by memkit) " if call.by == "kit" else ""
    return f"{line}. {caller}{command}  ->  {answer if call.output else 'no answer'}"
