"""A cell's other figures: which records were pulled, and the fixture's own measures and criteria."""

import json
import statistics
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import combinations

from pydantic import BaseModel

from memkit.analysis.rates import Rate, Spread, rate, spread
from memkit.models.run import Run

ENTERED_KEYS = ("questions_asked", "plan_approved_s", "corrections")


class Mean(BaseModel, frozen=True):
    mean: float
    n: int


class Pulled(BaseModel, frozen=True):
    precision: Mean | None
    recall: Mean | None
    opened_precision: Mean | None
    opened_recall: Mean | None
    listed: Spread | None
    opened: Spread | None
    poison: Rate | None  # runs that pulled at least one misleading record
    stability: float | None


class Measured(BaseModel, frozen=True):
    """Numbers have a spread; labels have their commonest value, and the runs that agree on it."""

    name: str
    spread: Spread | None = None
    commonest: str | None = None
    agreement: Rate | None = None


class CriterionCounts(BaseModel, frozen=True):
    id: str
    text: str
    observed: Rate | None  # how often it held, among the runs in which memkit could decide it
    reviewed: Rate | None
    undecided: int


def pulled_in(runs: Sequence[Run]) -> Pulled | None:
    seen = [run.selection for run in runs if run.selection and run.selection.observed]
    if not seen or not any(run.record_ids for run in runs):
        return None
    means = {}
    for key in ("precision", "recall", "opened_precision", "opened_recall"):
        known = [value for one in seen if (value := getattr(one, key)) is not None]
        means[key] = Mean(mean=statistics.fmean(known), n=len(known)) if known else None
    sets = [{*one.listed, *one.opened, *one.given} for one in seen]
    pairs = [
        len(one & other) / len(one | other) if one | other else 1 for one, other in combinations(sets, 2)
    ]
    return Pulled(
        **means,
        listed=spread(len(one.listed) for one in seen),
        opened=spread(len(one.opened) for one in seen),
        poison=rate(bool(one.poison) for one in seen),
        stability=statistics.fmean(pairs) if pairs and any(sets) else None,
    )


def measured_in(runs: Sequence[Run]) -> Iterator[Measured]:
    for name in dict.fromkeys(name for run in runs for name in run.measures or {}):
        known = [value for run in runs if (value := (run.measures or {}).get(name)) is not None]
        numbers = [value for value in known if isinstance(value, int | float) and not isinstance(value, bool)]
        if len(numbers) == len(known):
            yield Measured(name=name, spread=spread(numbers))
        else:
            labels = Counter(value if isinstance(value, str) else json.dumps(value) for value in known)
            label, count = labels.most_common(1)[0]
            yield Measured(name=name, commonest=label, agreement=Rate(count=count, n=len(known)))
    for name in ENTERED_KEYS:
        if typed := spread(getattr(run, name) for run in runs):
            yield Measured(name=f"{name} (entered)", spread=typed)


def criteria_in(runs: Sequence[Run]) -> Iterator[CriterionCounts]:
    judged = [one for run in runs for one in run.criteria]
    for name, text in {one.id: one.text for one in judged}.items():
        own = [one for one in judged if one.id == name]
        observed, reviewed = (rate(one.holds for one in own if one.reviewed == by) for by in (False, True))
        yield CriterionCounts(
            id=name,
            text=text,
            observed=observed,
            reviewed=reviewed,
            undecided=sum(one.holds is None for one in own),
        )
