"""Rates and spreads (minimum, median, maximum), each with the number of runs behind it."""

import statistics
from collections.abc import Iterable

from pydantic import BaseModel


class Rate(BaseModel, frozen=True):
    """`count` of the `n` graded runs in which it could be observed."""

    count: int
    n: int


class Spread(BaseModel, frozen=True):
    min: float
    median: float
    max: float
    n: int


def rate(observations: Iterable[bool | None]) -> Rate | None:
    known = [observation for observation in observations if observation is not None]
    return Rate(count=sum(known), n=len(known)) if known else None


def spread(values: Iterable[float | None]) -> Spread | None:
    known = [value for value in values if value is not None]
    if not known:
        return None
    return Spread(min=min(known), median=round(statistics.median(known), 9), max=max(known), n=len(known))
