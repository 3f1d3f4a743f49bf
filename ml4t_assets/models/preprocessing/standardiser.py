"""Features with their gaps filled, standardised on the training rows."""

from collections.abc import Callable, Iterator
from typing import Self, TypeVar

import numpy as np
from numba import njit

from ml4t_assets.arrays import Floats, Ints
from ml4t_assets.models.contract import State
from ml4t_assets.models.preprocessing.preparation import select
from ml4t_assets.parallel import map_in_turns

Result = TypeVar("Result")

# A block of this many rows stays in the processor's cache, even in float64.
BLOCK_ROWS = 1024


class Standardiser:
    """Fills gaps with the training median, then subtracts the training mean and divides by the sd (n − 1).

    A column that is empty or constant in training becomes 0 everywhere.

    Attributes:
        median_, mean_: (features,) float64.
        scale_: (features,) float64, 1/sd, or 0 for an empty or constant column.
    """

    median_: Floats
    mean_: Floats
    scale_: Floats

    def fit(self, features: Floats, at: Ints) -> Self:
        """Learn from the rows `at` of (n, features), a few columns at a time."""
        moments = list(map_in_turns(lambda column: _imputed_moments(select(column, at)), features.T, 4))
        self.median_, self.mean_, self.scale_ = np.array(moments).reshape(-1, 3).T.copy()
        return self

    def centre(self, features: Floats, at: Ints, weight: Floats) -> None:
        """Move `mean_` to the weighted mean of the rows `at`."""
        shift = sum(weight[span] @ block for span, block in self.blocks(features, at)) / weight.sum()
        self.mean_ = self.mean_ + shift / np.where(self.scale_ > 0, self.scale_, 1)

    def transform(self, features: Floats, at: Ints | None = None) -> Floats:
        """The rows `at`, or else all, standardised: (rows, features) float32 in C order."""
        at = np.arange(len(features)) if at is None else at
        standardised = np.empty((len(at), features.shape[1]), np.float32)
        for span, block in self.blocks(features, at):
            standardised[span] = block
        return standardised

    def blocks(self, features: Floats, at: Ints) -> Iterator[tuple[slice, Floats]]:
        """The rows `at` standardised in float64 a few at a time, each block with its span of `at`."""
        return map(self._standardised, _raw_blocks(features, at))

    def map_blocks(
        self, work: Callable[[slice, Floats], Result], features: Floats, at: Ints
    ) -> Iterator[Result]:
        """`work` on each of `blocks`, a few at once, with the results in their order."""
        return map_in_turns(lambda raw: work(*self._standardised(raw)), _raw_blocks(features, at), 8)

    def _standardised(self, raw: tuple[slice, Floats]) -> tuple[slice, Floats]:
        span, block = raw[0], raw[1].astype(np.float64, order="F")
        _standardise(block.T, self.median_, self.mean_, self.scale_)
        return span, block

    def state(self) -> dict[str, np.ndarray]:
        """Entries for a model's `state_`."""
        return {"feature_median": self.median_, "feature_mean": self.mean_, "feature_scale": self.scale_}

    @classmethod
    def from_state(cls, state: State) -> Self:
        """The standardiser whose `state()` is among the entries of `state`."""
        standardiser = cls()
        standardiser.median_ = state["feature_median"]
        standardiser.mean_ = state["feature_mean"]
        standardiser.scale_ = state["feature_scale"]
        return standardiser


def _raw_blocks(features: Floats, at: Ints) -> Iterator[tuple[slice, Floats]]:
    for start in range(0, len(at), BLOCK_ROWS):
        span = slice(start, start + BLOCK_ROWS)
        yield span, select(features, at[span])


@njit(cache=True, nogil=True)
def _standardise(columns: Floats, median: Floats, mean: Floats, scale: Floats) -> None:
    for position in range(len(columns)):
        column, fill, centre, factor = columns[position], median[position], mean[position], scale[position]
        for row in range(len(column)):
            value = column[row]
            column[row] = ((value if value == value else fill) - centre) * factor


@njit(cache=True, nogil=True)
def _drop_missing(values: Floats) -> Floats:
    """In place and without a branch, which scattered gaps would make the processor guess wrongly."""
    kept = np.uint64(0)
    for value in values:
        values[kept] = value
        kept += np.uint64(value == value)
    return values[:kept]


def _imputed_moments(column: Floats) -> tuple[float, float, float]:
    """The median, and the mean and 1/sd that the column has once its gaps hold that median."""
    known = _drop_missing(column.copy())
    if not len(known):
        return 0.0, 0.0, 0.0
    middle = len(known) // 2
    known.partition(middle)
    upper = float(known[middle])
    median = upper if len(known) % 2 else (upper + float(known[:middle].max())) / 2
    # Measured from the median, the gaps add nothing and a constant column gives exact zeros.
    deviation = np.subtract(known, median, dtype=np.float64)
    shift = float(deviation.sum()) / len(column)
    squares = float(np.einsum("i,i", deviation, deviation)) - len(column) * shift**2
    return median, median + shift, ((len(column) - 1) / squares) ** 0.5 if squares > 0 else 0.0
