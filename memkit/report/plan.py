"""What a protocol will run, what it can detect, and what it will cost."""

from collections import Counter
from collections.abc import Sequence
from datetime import timedelta
from itertools import groupby
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, Field

from memkit.analysis.chain_power import (
    CHAIN_SPREAD,
    MOST_REPETITIONS,
    repetitions_needed,
    smallest_chain_effect,
)
from memkit.analysis.forecast import Forecast, forecast
from memkit.analysis.growth import work_of
from memkit.analysis.power import MOST_TASKS, POWER, smallest_effect, tasks_needed
from memkit.analysis.verdicts import FEWEST_REPETITIONS, FEWEST_UNTIED
from memkit.config.protocol import Protocol, as_protocol, capture_slots
from memkit.errors import MemkitError
from memkit.models.plan import Slot
from memkit.models.run import Run
from memkit.report.text import NOT_AVAILABLE, Section, TextFormatter
from memkit.storage.study_folder import Study, as_study
from memkit.study.controls import ControlSet
from memkit.words import plural

EFFECTS = (0.1, 0.2, 0.3, 0.5)


class Need(BaseModel, frozen=True):
    effect: float
    tasks: int | None
    # If memory accumulates: how many repetitions of these series it takes. `tasks` is then None.
    repetitions: int | None = Field(default=None, exclude_if=lambda value: value is None)


class ChainPlan(BaseModel, frozen=True):
    """One repetition of a series under a condition in which memory accumulates."""

    series: str
    condition: str
    practice_sessions: int  # with their follow-ups
    task_sessions: int
    elapsed_s: Forecast | None
    cost_usd: Forecast | None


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
    chains: list[ChainPlan] = Field(default_factory=list, exclude_if=lambda value: not value)
    series: int = Field(default=0, exclude_if=lambda value: not value)  # those that decide the verdict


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
    settings, order = protocol.settings, [*capture_slots(protocol), *protocol.sessions()]
    split = "holdout" if any(fixture.settings.split == "holdout" for fixture in protocol.fixtures) else "dev"
    pairs = {
        one.task: protocol.conditions_for(one)[:2] for one in protocol.fixtures if one.settings.split == split
    }
    compared = [task for task, pair in pairs.items() if len(pair) == 2 and pair == settings.conditions[:2]]
    sizes = list(Counter(protocol.chains[task].series for task in compared if protocol.chains).values())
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
        if protocol.chains and not any(run.kind == "practice" for run in graded):
            remarks.append("The pilot has no practice runs, so the estimates use its other runs for them.")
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
        tasks=len(compared),
        series=len(sizes),
        chains=_chain_plans(protocol, order, runs),
        smallest_effect=smallest_chain_effect(sizes, settings.repetitions)
        if protocol.chains
        else smallest_effect(len(compared), settings.repetitions),
        needs=[
            Need(effect=effect, tasks=None, repetitions=repetitions_needed(sizes, effect))
            if protocol.chains
            else Need(effect=effect, tasks=tasks_needed(effect, settings.repetitions))
            for effect in sorted(set(effects or (*EFFECTS, settings.margin)))
        ],
        elapsed_s=forecast(order, runs, "elapsed_s"),
        cost_usd=cost,
        has_pilot=bool(pilot),
        remarks=remarks,
    )


def _chain_plans(protocol: Protocol, order: Sequence[Slot], pilot: Sequence[Run]) -> list[ChainPlan]:
    chains: dict[tuple[str, str], list[Slot]] = {}
    for slot in order:
        if slot.chain and slot.repetition == 1 and protocol.accumulates(slot.condition):
            chains.setdefault((slot.chain, slot.condition), []).append(slot)
    return [
        ChainPlan(
            series=series,
            condition=condition,
            practice_sessions=sum(slot.kind == "practice" for slot in steps),
            task_sessions=sum(slot.kind == "task" for slot in steps),
            elapsed_s=forecast(steps, pilot, "elapsed_s"),
            cost_usd=forecast(steps, pilot, "cost_usd"),
        )
        for (series, condition), steps in chains.items()
    ]


def render_plan(plan: Plan, format: Literal["table", "json"] = "table") -> str:
    if format == "json":
        return plan.model_dump_json(indent=2) + "\n"
    formatter, kinds = TextFormatter(as_markdown=False), Counter(slot.kind for slot in plan.order)
    blocks = groupby(plan.order, _row_of)
    rows = [[*key, ", ".join(slot.condition for slot in slots)] for key, slots in blocks]
    captures = f" (in {kinds['capture']} of them the agent writes records)" if kinds["capture"] else ""
    if kinds["practice"]:
        captures = f" ({kinds['practice']} of them for practice, which fills the memory)"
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
    columns, chains = ["repetition", "task", "conditions"], []
    if plan.order and plan.order[0].chain:
        columns[1:2] = ["series", "step", "work", "fixture"]
        chains = formatter.section(_chains(plan))
        headers[1] = "repetitions needed"
        needs = [
            [row[0], str(need.repetitions or f"over {MOST_REPETITIONS}")]
            for row, need in zip(needs, plan.needs, strict=True)
        ]
    parts = [
        *formatter.section(Section(f"Run order: {plan.name}", legend, columns, rows)),
        *chains,
        *formatter.section(Section("What can it detect?", _detectable_gain(plan), headers, needs)),
        *formatter.listing("Time and cost of `memkit run`", [*_forecasts(plan), *plan.remarks]),
    ]
    return "\n\n".join(parts) + "\n"


def _row_of(slot: Slot) -> tuple[str, ...]:
    if slot.chain:
        return str(slot.repetition), slot.chain, str(slot.step), work_of(slot), slot.task
    return "capture" if slot.kind == "capture" else str(slot.repetition), slot.task


def _chains(plan: Plan) -> Section:
    rows = [
        [
            *(one.series, one.condition, str(one.practice_sessions), str(one.task_sessions)),
            str(timedelta(seconds=round(one.elapsed_s.expected))) if one.elapsed_s else NOT_AVAILABLE,
            f"${one.cost_usd.expected:.2f}" if one.cost_usd else NOT_AVAILABLE,
        ]
        for one in plan.chains
    ]
    legend = (
        f"Each row is one chain, and is run {plural(plan.repetitions, 'time')}. Its sessions run one after "
        "another, so more --jobs cannot shorten it. The baseline has only the task sessions."
    )
    headers = ["series", "condition", "practice sessions", "task sessions", "agent time", "cost"]
    return Section("Chains", legend, headers, rows)


def _detectable_gain_of_chains(plan: Plan) -> str:
    design = (
        f"The verdict rests on {plural(plan.series * plan.repetitions, 'chain')}: {plan.series} {plan.split} "
        f"series, with {plural(plan.tasks, 'task')} in all, and {plural(plan.repetitions, 'repetition')}."
    )
    reach = (
        "That is too small to detect any effect: a verdict needs at least two conditions, three repetitions "
        "and six chains."
        if plan.smallest_effect is None
        else f"The smallest gain in pass rate that it can detect is {plan.smallest_effect * 100:.0f} points."
    )
    scope = (
        "The verdict will cover these series only, since a claim about others needs at least six."
        if plan.series < FEWEST_UNTIED
        else "It will cover other series like them only if nearly all of these agree."
    )
    return (
        f"{design} {reach} A gain counts as detectable if {POWER:.0%} of such studies would reach the "
        "verdict 'helps'. This assumes pass rates around 50%, and that a chain's luck moves all its tasks "
        f"together by about {CHAIN_SPREAD * 100:g} points. {scope}"
    )


def _detectable_gain(plan: Plan) -> str:
    if plan.order and plan.order[0].chain:
        return _detectable_gain_of_chains(plan)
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
