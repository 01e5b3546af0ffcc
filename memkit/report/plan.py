"""What a protocol will run, what it can detect, and what it will cost."""

from collections import Counter
from collections.abc import Sequence
from datetime import timedelta
from itertools import groupby
from pathlib import Path
from typing import Literal

from pydantic import BaseModel

from memkit.analysis.forecast import Forecast, forecast
from memkit.analysis.power import MOST_TASKS, POWER, smallest_effect, tasks_needed
from memkit.analysis.verdicts import FEWEST_REPETITIONS
from memkit.config.protocol import Protocol, as_protocol, capture_slots
from memkit.errors import MemkitError
from memkit.models.plan import Slot
from memkit.report.text import NOT_AVAILABLE, Section, TextFormatter
from memkit.storage.study_folder import Study, as_study
from memkit.study.controls import ControlSet
from memkit.words import plural

EFFECTS = (0.1, 0.2, 0.3, 0.5)


class Need(BaseModel, frozen=True):
    effect: float
    tasks: int | None


class Plan(BaseModel, frozen=True):
    name: str
    sessions: int  # of `memkit run`
    control_sessions: int
    repetitions: int
    order: list[Slot]
    split: str  # the split whose tasks decide the verdict
    tasks: int
    smallest_effect: float | None
    needs: list[Need]
    elapsed_s: Forecast | None
    cost_usd: Forecast | None
    has_pilot: bool
    remarks: list[str]


def plan_study(
    protocol: str | Path | Protocol, *, pilot: str | Path | Study | None = None, effects: Sequence[float] = ()
) -> Plan:
    """Plans a study without running it. An effect is a difference in pass rate, such as 0.2."""
    protocol = as_protocol(protocol)
    if not all(0 < effect <= 1 for effect in effects):
        raise MemkitError(
            "An effect is a gain in pass rate, and must be above 0 and at most 1. Write 20 percentage "
            "points as 0.2."
        )
    settings, order = protocol.settings, [*capture_slots(protocol), *protocol.slots()]
    split = "holdout" if any(fixture.settings.split == "holdout" for fixture in protocol.fixtures) else "dev"
    pairs = (protocol.conditions_for(one)[:2] for one in protocol.fixtures if one.settings.split == split)
    tasks = sum(len(pair) == 2 and pair == settings.conditions[:2] for pair in pairs)
    runs = as_study(pilot).runs() if pilot else []
    cost = forecast(order, runs, "cost_usd")

    remarks = []
    for key, planned in (("agent", protocol.agent.kind), ("model", protocol.agent.model)):
        if others := sorted({getattr(run, key) for run in runs if run.graded} - {planned, None}):
            remarks.append(
                f"The pilot's {key} is {', '.join(others)}, but this protocol's is "
                f"{planned or 'not named'}, so the estimates may be off."
            )
    if any(run.agent == "scripted" for run in runs):
        remarks.append(
            "The pilot's agent is scripted, so its time and cost do not predict those of a real model."
        )
    if runs:
        graded = [run for run in runs if run.graded]
        if unseen := {slot.task for slot in order} - {run.task for run in graded}:
            remarks.append(
                f"The pilot lacks {plural(len(unseen), 'task')} of this protocol, so the estimates use its "
                "other tasks instead."
            )
        if unseen := {slot.condition for slot in order} - {run.condition for run in graded}:
            remarks.append(
                f"The pilot has no graded runs under {', '.join(sorted(unseen))}, so the estimates use its "
                "other conditions instead."
            )
    if cost and settings.max_cost_usd and cost.expected > settings.max_cost_usd:
        remarks.append(
            f"The expected cost is over 'max_cost_usd' ({settings.max_cost_usd:g}), "
            "so the study would stop early."
        )
    return Plan(
        name=protocol.name,
        sessions=len(order),
        control_sessions=len(ControlSet.of(protocol).slots()),
        repetitions=settings.repetitions,
        order=order,
        split=split,
        tasks=tasks,
        smallest_effect=smallest_effect(tasks, settings.repetitions),
        needs=[
            Need(effect=effect, tasks=tasks_needed(effect, settings.repetitions))
            for effect in sorted(set(effects or (*EFFECTS, settings.margin)))
        ],
        elapsed_s=forecast(order, runs, "elapsed_s"),
        cost_usd=cost,
        has_pilot=bool(pilot),
        remarks=remarks,
    )


def render_plan(plan: Plan, format: Literal["table", "json"] = "table") -> str:
    if format == "json":
        return plan.model_dump_json(indent=2) + "\n"
    formatter, kinds = TextFormatter(as_markdown=False), Counter(slot.kind for slot in plan.order)
    blocks = groupby(
        plan.order, lambda slot: ("capture" if slot.kind == "capture" else str(slot.repetition), slot.task)
    )
    rows = [[*key, ", ".join(slot.condition for slot in slots)] for key, slots in blocks]
    captures = f" (in {kinds['capture']} of them the agent writes records)" if kinds["capture"] else ""
    legend = (
        f"`memkit run` will start {plural(plan.sessions, 'agent session')}{captures}, in the order below. "
        f"`memkit controls` will start {plan.control_sessions} more."
    )
    needs = [
        [f"{need.effect * 100:g} points", str(need.tasks or f"over {MOST_TASKS}")] for need in plan.needs
    ]
    headers = [
        "gain in pass rate",
        f"tasks needed at {max(plan.repetitions, FEWEST_REPETITIONS)} repetitions",
    ]
    parts = [
        *formatter.section(
            Section(f"Run order: {plan.name}", legend, ["repetition", "task", "conditions"], rows)
        ),
        *formatter.section(Section("What can it detect?", _detectable_gain(plan), headers, needs)),
        *formatter.listing("Time and cost of `memkit run`", [*_forecasts(plan), *plan.remarks]),
    ]
    return "\n\n".join(parts) + "\n"


def _detectable_gain(plan: Plan) -> str:
    design = (
        f"The verdict rests on {plural(plan.tasks, plan.split + ' task')} with "
        f"{plural(plan.repetitions, 'repetition')}."
    )
    if plan.smallest_effect is None:
        reach = (
            "That is too small to detect any effect: a verdict needs at least two conditions, three "
            "repetitions, and six tasks whose pass rates differ between the conditions."
        )
    else:
        reach = (
            f"The smallest gain in pass rate that this study can detect is {plan.smallest_effect * 100:.0f} "
            "percentage points."
        )
    return (
        f"{design} {reach} A gain counts as detectable if {POWER:.0%} of such studies would reach the "
        "verdict 'helps'. This assumes that every task gains the same amount, around a pass rate of 50%. "
        "You need more tasks if the gains are uneven, or if some tasks always pass or always fail. The "
        "claim gate needs at least seven tasks to allow deployment."
    )


def _forecasts(plan: Plan) -> list[str]:
    if not plan.has_pilot:
        return ["To estimate time and cost, name an earlier study with --pilot STUDY."]
    lines = []
    for title, one, spell in (
        (
            "Agent time, if sessions run one at a time and not counting the checks",
            plan.elapsed_s,
            lambda s: timedelta(seconds=round(s)),
        ),
        ("Cost", plan.cost_usd, "${:.2f}".format),
    ):
        basis = one and (
            f"about {spell(one.expected)}, based on {plural(one.pilot_runs, 'pilot run')} ({spell(one.low)} "
            f"to {spell(one.high)} if every run matched the pilot's lowest or highest value)"
        )
        lines.append(f"{title}: {basis or NOT_AVAILABLE}.")
        if one and one.missing:
            lines[-1] += (
                f" This may be too low, because the figure is unknown or incomplete in "
                f"{plural(one.missing, 'run')} of the pilot."
            )
    return lines
