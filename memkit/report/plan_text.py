"""Formats the plan of a study."""

import math
from collections import Counter
from collections.abc import Iterator
from datetime import timedelta
from itertools import groupby
from typing import Literal

from memkit.analysis.chain_power import (
    CHAIN_SPREAD,
    MOST_REPETITIONS,
)
from memkit.analysis.effort import MEASURE_NAMES
from memkit.analysis.growth import work_of
from memkit.analysis.power import MOST_TASKS, POWER
from memkit.analysis.verdicts import FEWEST_UNTIED
from memkit.models.plan import Slot
from memkit.report.plan import Plan
from memkit.report.text import NOT_AVAILABLE, Section, TextFormatter
from memkit.words import listed, plural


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
        f"`memkit run` will start {'at most ' if plan.stopping == 'early' else ''}"
        f"{plural(plan.sessions, 'agent session')}{captures}, in the order below. "
        f"`memkit controls` will start {plan.control_sessions} more."
    )
    needs = [
        [f"{need.effect * 100:g} points", str(need.tasks or f"over {MOST_TASKS}")] for need in plan.needs
    ]
    headers = ["gain in pass rate", f"tasks needed at {plural(plan.repetitions, 'repetition')}"]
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
        *formatter.listing(
            "What else can it detect?", [*_head_to_head(plan), *_effort(plan), *_stopping(plan)]
        ),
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
        "That is too small to detect any effect: a verdict needs at least two conditions and six chains."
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
            "That is too small to detect any effect: a verdict needs at least two conditions, and six "
            "tasks whose pass rates differ between the conditions."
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


def _head_to_head(plan: Plan) -> Iterator[str]:
    if not (one := plan.head_to_head):
        return
    pairs = f"Head to head, the report corrects for {plural(one.pairs, 'pair')} of {listed(one.conditions)}."
    if one.smallest_effect is None:
        yield f"{pairs} This study is too small to tell any two of them apart."
    else:
        yield (
            f"{pairs} It can tell two of them apart if their pass rates differ by "
            f"{one.smallest_effect * 100:.0f} points."
        )


def _effort(plan: Plan) -> Iterator[str]:
    if not (one := plan.effort):
        return
    measure = MEASURE_NAMES[one.measure]
    if one.smallest_saving is None:
        yield f"This study is too small to show a saving in {measure}."
        return
    source = "as in the pilot" if one.from_pilot else "which --pilot can measure"
    if plan.has_pilot and not one.from_pilot:
        source = "since the pilot does not have that figure for two runs of one task"
    yield (
        f"It can show a saving of {one.smallest_saving:.0%} in {measure}. This assumes that runs of one "
        f"task differ by a factor of about {math.exp(one.run_spread):.2f}, {source}."
    )
    if plan.decide_on != "pass-rate":
        yield (
            "A saving passes the gate only if the pass rate is shown to be no worse than the margin allows. "
            f"If both conditions pass {one.pass_rate:.0%} of their runs, the chance of that is "
            f"{one.no_worse:.0%}."
        )


def _stopping(plan: Plan) -> Iterator[str]:
    if plan.stopping == "early":
        yield (
            f"The study looks at its results after each of up to {plural(plan.repetitions, 'round')}, and "
            "drops a condition once its effect is clear or unlikely. The figures here are for a study that "
            "does not look: the looks cost a few points of power, and usually save over a third of the "
            "sessions."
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
