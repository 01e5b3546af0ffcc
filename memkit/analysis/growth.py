"""A chain's store and effort step by step, and the step at which its memory has paid for itself."""

import statistics
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate

from pydantic import BaseModel

from memkit.analysis.groups import Group
from memkit.analysis.lessons import stale_fate
from memkit.analysis.rates import Rate, rate
from memkit.analysis.ratios import MEASURES, is_missing
from memkit.models.chain import ChainMember, is_follow_up, role_of_practice
from memkit.models.lineage import Lineage
from memkit.models.plan import Slot
from memkit.models.run import Run


class StepMeans(BaseModel, frozen=True):
    """Means over the chains that have done this step. The store is as the step left it."""

    step: int
    work: str  # such as "task", or "lesson follow-up"
    chains: int
    passed: Rate | None
    notes: float | None
    store_tokens_estimate: float | None
    context_tokens_estimate: float | None
    context_unknown: int  # chains
    duplicates: float | None
    stale_left: float | None  # stale problems whose notes are all as they were written
    stale_changed: float | None  # those whose notes were since edited or removed
    tokens_saved: float | None  # up to and with this step, over the chains behind `payback_step`


class Effort(BaseModel, frozen=True):
    """The mean total of one chain, over the finished chains in which it is known for every run."""

    measure: str
    chains: int
    practice: float
    tasks: float
    baseline: float


class ChainGrowth(BaseModel, frozen=True):
    """One series under one condition."""

    series: str
    condition: str
    chains: int
    finished: int
    effort: list[Effort]
    payback_step: int | None
    payback: str  # that, or why there is none
    steps: list[StepMeans]
    group: str


def growth_of(group: Group, members: Mapping[str, ChainMember], planned: Sequence[Slot]) -> list[ChainGrowth]:
    lengths = Counter((slot.chain, slot.condition, slot.repetition) for slot in planned)
    chains: dict[tuple[str, str], list[Sequence[Run]]] = {}
    for (series, condition, _), steps in group.chains.items():
        chains.setdefault((series, condition), []).append(steps)
    found = []
    for series in dict.fromkeys(member.series for member in members.values()):
        for condition in (name for name in group.conditions if (series, name) in chains):
            own = chains[series, condition]
            finished = [
                steps for steps in own if len(steps) == lengths[series, condition, steps[0].repetition]
            ]
            paired = [pairs for steps in finished if (pairs := _with_baseline(group, steps))]
            saved = _tokens_saved(_known(paired, "tokens"))
            payback_step, payback = _payback(saved, _known(paired, "tokens"))
            found.append(
                ChainGrowth(
                    series=series,
                    condition=condition,
                    chains=len(own),
                    finished=len(finished),
                    effort=[
                        _effort(known, measure) for measure in MEASURES if (known := _known(paired, measure))
                    ],
                    payback_step=payback_step,
                    payback=payback,
                    steps=_step_means(own, members, saved),
                    group=group.label,
                )
            )
    return found


Pairs = Sequence[tuple[Run, Run | None]]  # each step of a chain, with the baseline's run if it is a task


def _with_baseline(group: Group, steps: Sequence[Run]) -> Pairs | None:
    """None if the baseline lacks one of the tasks, or is itself a chain."""
    pairs: list[tuple[Run, Run | None]] = []
    for run in steps:
        others = group.graded(run.task, group.conditions[0]) if run.kind == "task" else []
        other = next(
            (one for one in others if one.repetition == run.repetition and not one.store_change), None
        )
        if run.kind == "task" and not other:
            return None
        pairs.append((run, other))
    return pairs


def _known(chains: Sequence[Pairs], measure: str) -> list[Pairs]:
    return [
        pairs
        for pairs in chains
        if not any(run and is_missing(run, measure) for pair in pairs for run in pair)
    ]


def _effort(chains: Sequence[Pairs], measure: str) -> Effort:
    def mean(runs: Iterable[Run | None]) -> float:
        return float(sum(getattr(run, MEASURES[measure]) for run in runs if run)) / len(chains)

    pairs = [pair for own in chains for pair in own]
    return Effort(
        measure=measure,
        chains=len(chains),
        practice=mean(run for run, other in pairs if not other),
        tasks=mean(run for run, other in pairs if other),
        baseline=mean(other for _, other in pairs),
    )


def _tokens_saved(chains: Sequence[Pairs]) -> dict[int, float]:
    by_step = Counter[int]()
    for run, other in (pair for pairs in chains for pair in pairs):
        by_step[run.step or 0] += ((other and other.total_tokens) or 0) - (run.total_tokens or 0)
    steps = sorted(by_step)
    return dict(zip(steps, accumulate(by_step[step] / len(chains) for step in steps), strict=True))


def _payback(saved: Mapping[int, float], chains: Sequence[Pairs]) -> tuple[int | None, str]:
    if not saved:
        return None, "unknown, as no finished chain has the tokens of all its runs and of its baseline's"
    if saved[max(saved)] <= 0:
        return None, f"not within these steps: it ends {-saved[max(saved)]:,.0f} tokens behind"
    if sum(bool(run.passed) - bool(other.passed) for pairs in chains for run, other in pairs if other) < 0:
        return None, "no: it used fewer tokens, but also passed fewer tasks"
    step = min(one for one in saved if all(saved[later] > 0 for later in saved if later >= one))
    return step, f"at step {step}"


def _step_means(
    chains: Sequence[Sequence[Run]], members: Mapping[str, ChainMember], saved: Mapping[int, float]
) -> list[StepMeans]:
    states: dict[int, list[tuple[Run, int, Counter[str]]]] = {}
    for steps in chains:
        lineage = Lineage(members)
        for run in steps:
            lineage.add(run)
            fates = Counter[str](stale_fate(one) for one in lineage.trails.values() if one.role == "stale")
            states.setdefault(run.step or 0, []).append((run, len(lineage.duplicates), fates))
    means = []
    for step, own in sorted(states.items()):
        runs, known = [run for run, *_ in own], [state for state in own if state[0].store_change]
        context = [run.selection.context_tokens_estimate if run.selection else None for run in runs]
        means.append(
            StepMeans(
                step=step,
                work=work_of(runs[0]),
                chains=len(own),
                passed=rate(run.passed for run in runs if not is_follow_up(run.variant)),
                notes=_mean(run.store_change.notes for run in runs if run.store_change),
                store_tokens_estimate=_mean(
                    run.store_change.tokens_estimate for run in runs if run.store_change
                ),
                context_tokens_estimate=_mean(one for one in context if one is not None),
                context_unknown=context.count(None),
                duplicates=_mean(duplicates for _, duplicates, _ in known),
                stale_left=_mean(fates["left"] for *_, fates in known),
                stale_changed=_mean(fates["edited"] + fates["removed"] for *_, fates in known),
                tokens_saved=saved.get(step),
            )
        )
    return means


def work_of(step: Run | Slot) -> str:
    if step.kind != "practice":
        return step.kind
    return f"{role_of_practice(step.variant)} {'follow-up' if is_follow_up(step.variant) else 'problem'}"


def _mean(values: Iterable[int]) -> float | None:
    return statistics.fmean(known) if (known := list(values)) else None
