"""What a protocol will run, what it can detect, and what it will cost."""

import math
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from pydantic import BaseModel, Field

from memkit.analysis.chain_power import (
    repetitions_needed,
    smallest_chain_effect,
)
from memkit.analysis.effort_power import EffortPower, effort_power
from memkit.analysis.exact import ALPHA
from memkit.analysis.forecast import Forecast, forecast
from memkit.analysis.holdings import holding_of
from memkit.analysis.power import smallest_effect, tasks_needed
from memkit.config.protocol import Protocol, as_protocol, capture_slots
from memkit.errors import MemkitError
from memkit.models.deciding import DecideOn, deciding_split
from memkit.models.plan import Slot
from memkit.models.run import Run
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


class HeadToHead(BaseModel, frozen=True):
    conditions: list[str]
    pairs: int
    smallest_effect: float | None  # between two of them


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
    head_to_head: HeadToHead | None = None  # if there are several memory systems
    effort: EffortPower | None = None
    decide_on: DecideOn = "pass-rate"
    stopping: str = "fixed"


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
    split = deciding_split(fixture.settings.split for fixture in protocol.fixtures)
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

    def smallest(alpha: float) -> float | None:
        if protocol.chains:
            return smallest_chain_effect(sizes, settings.repetitions, alpha)
        return smallest_effect(len(compared), settings.repetitions, alpha)

    systems = _candidates(protocol)
    duels = math.comb(len(systems), 2)
    units, each = len(compared), settings.repetitions
    if sizes:
        units, each = len(sizes) * settings.repetitions, round(len(compared) / len(sizes))
    measure = "tokens" if settings.decide_on == "pass-rate" else settings.decide_on
    return Plan(
        head_to_head=HeadToHead(conditions=systems, pairs=duels, smallest_effect=smallest(ALPHA / duels))
        if duels
        else None,
        effort=effort_power(measure, units, each, settings.margin, runs),
        decide_on=settings.decide_on,
        stopping=settings.stopping,
        name=protocol.name,
        sessions=len(order),
        control_sessions=len(ControlSet.of(protocol).slots()),
        repetitions=settings.repetitions,
        order=order,
        split=split,
        tasks=len(compared),
        series=len(sizes),
        chains=_chain_plans(protocol, order, runs),
        smallest_effect=smallest(ALPHA),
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


def _candidates(protocol: Protocol) -> list[str]:
    """The conditions that the report will compare head to head."""
    baseline, *others = protocol.settings.conditions
    found = []
    for name in others:
        condition = protocol.conditions[name]
        held = holding_of(condition.table.records, "", {})
        has_preamble = not condition.table.records and condition.preamble not in (
            "",
            protocol.conditions[baseline].preamble,
        )
        if has_preamble or (held.useful and not held.stale):
            found.append(name)
    return found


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
