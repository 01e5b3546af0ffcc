"""A group-sequential test: p-values and intervals that allow for a look after each round.

By a given share of the rounds, that share of the error rate is spent. The rounds repeat the same tasks, so
the bounds are not taken from a table. They come from flipping the sign of each task's whole history.
"""

import math
from collections.abc import Hashable, Mapping, Sequence
from fractions import Fraction
from functools import cached_property, lru_cache
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

from memkit.analysis.exact import ALPHA, SignFlip

Array = NDArray[np.float64]
History = Sequence[Mapping[Hashable, Fraction]]  # for each look so far: each unit's difference as it stood
DRAWS = 2**14  # with up to 14 units that is every combination of signs
FUTILE_FROM, FUTILE_SLOPE = 0.2, 2.5


class OneLook:
    """The test of a fixed design."""

    def __init__(self, differences: Mapping[Hashable, Fraction]) -> None:
        self.p = SignFlip(differences.values()).p

    def level(self, alpha: float = ALPHA) -> float:
        return alpha


class Looks:
    """The test at the latest look of `history`, of `planned` looks in all."""

    def __init__(self, history: History, planned: int) -> None:
        # Sorted, so that the result does not depend on the order in which the runs ended.
        units = sorted({unit for look in history for unit in look}, key=repr)
        rows = [[float(look.get(unit, np.nan)) for look in history] for unit in units]
        self._values = np.array(rows).reshape(len(units), len(history))
        self._shares = [min(1, (k + 1) / planned) for k in range(len(history))]

    @cached_property
    def p(self) -> float:
        """The repeated p-value: the least error rate at which the latest look would be significant."""
        if not self.significant_at(1):
            return 1.0
        low, high = (1 / DRAWS, ALPHA) if self.significant_at(ALPHA) else (ALPHA, 1.0)
        for _ in range(12):
            middle = math.sqrt(low * high)
            low, high = (low, middle) if self.significant_at(middle) else (middle, high)
        return math.sqrt(low * high)

    def significant_at(self, alpha: float) -> bool:
        return bool(self._flipped[-1, 0] > _last_bound(self._flipped, self._shares, alpha))

    def level(self, alpha: float = ALPHA) -> float:
        """The error rate for this look's interval, such that all looks' intervals together err by `alpha`."""
        return 2 * NormalDist().cdf(-_last_bound(self._normal, self._shares, alpha))

    @property
    def is_futile(self) -> bool:
        """Whether the difference is so small, for this late a look, that a verdict is unlikely to come."""
        latest = np.nan_to_num(self._values[:, -1])
        spread = math.sqrt(latest @ latest)
        z = abs(latest.sum()) / spread if spread else 0.0
        return bool(z < FUTILE_SLOPE * (self._shares[-1] - FUTILE_FROM))

    @cached_property
    def _flipped(self) -> Array:
        sums: Array = np.nan_to_num(self._values).T @ _signs(len(self._values))
        return np.abs(sums).round(9)  # so that equal sums count as ties

    @cached_property
    def _normal(self) -> Array:
        """Draws of each look's standardised error, as strongly correlated as the looks are in this study."""
        present = ~np.isnan(self._values)
        values = np.nan_to_num(self._values)
        centred = (values - values.sum(axis=0) / np.maximum(present.sum(axis=0), 1)) * present
        # Where nothing varies, the looks count as alike.
        covariance = centred.T @ centred + 1e-9
        sizes, axes = np.linalg.eigh(covariance)
        root = (axes * np.sqrt(np.maximum(sizes, 0))) @ axes.T
        draws: Array = np.abs(root @ _noise(len(self._shares))) / np.sqrt(covariance.diagonal())[:, None]
        return draws


def significance_of(history: History, planned: int) -> OneLook | Looks:
    """`planned` is 0 for a fixed design."""
    return Looks(history, planned) if planned else OneLook(history[-1])


def _last_bound(draws: Array, shares: Sequence[float], alpha: float) -> float:
    """What the latest look must exceed. A draw that has crossed an earlier bound has stopped."""
    going, bound = np.ones(draws.shape[1], bool), math.inf
    for look, share in zip(draws, shares, strict=True):
        left = look[going]
        may_stop = math.ceil(alpha * share * len(look)) - 1 - (len(look) - len(left))
        place = len(left) - 1 - may_stop
        bound = float(np.partition(left, place)[place])
        going &= look <= bound
    return bound


@lru_cache(maxsize=2)
def _signs(units: int) -> Array:
    """The first column is the study as it was observed."""
    if 2**units <= DRAWS:
        bits = np.arange(2**units) >> np.arange(units)[:, None] & 1
    else:
        # numpy keeps this generator's stream the same in every version, and so a study's decisions.
        bits = np.random.RandomState(0).randint(0, 2, (units, DRAWS), np.int8)
        bits[:, 0] = 0
    return 1 - 2 * bits.astype(np.float64)


@lru_cache(maxsize=16)
def _noise(looks: int) -> Array:
    return np.random.RandomState(0).standard_normal((looks, 2 * DRAWS))
