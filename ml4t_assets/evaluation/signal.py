"""One signal against a label: its IC in parts, its returns by quantile, and how it relates to other signals.

Every array has a value for each row, and the rows are sorted by step. A missing value is NaN.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ml4t_assets.arrays import Floats, Ints
from ml4t_assets.evaluation.hac import hac_mean
from ml4t_assets.evaluation.ic import RankedLabel
from ml4t_assets.features.cross_section import row_ranks


@dataclass(frozen=True)
class MeanIc:
    """The mean daily IC of some year, group or horizon, with its 95% interval."""

    name: str
    ic: float
    low: float
    high: float
    n_days: int


@dataclass(frozen=True)
class Addition:
    """What a signal adds to a model, on the rows that both have scored.

    Attributes:
        correlation: the mean daily rank correlation of the two.
        added_ic, low, high: the IC of the part of the signal's ranks that the model's do not explain.
        combined_ic: about the IC of their best mix, √(model_ic² + added_ic²). The mix is chosen in hindsight.
    """

    model: str
    model_ic: float
    correlation: float
    added_ic: float
    low: float
    high: float
    combined_ic: float


@dataclass(frozen=True)
class SignalTest:
    """A signal and the label that it is judged on. `horizon` is the label's length in steps.

    >>> step, symbol = np.repeat([0, 1], 4), np.tile(np.arange(4), 2)
    >>> test = SignalTest(step, symbol, symbol * 1.0, np.array([1.0, 2, 3, 6, 1, 2, 5, 4]), horizon=1)
    >>> test.daily_ic.tolist(), test.quantile_returns(2)
    ([1.0, 0.8], [-1.5, 1.5])
    """

    step: Ints
    symbol: Ints
    signal: Floats
    label: Floats
    horizon: int

    @cached_property
    def ranked(self) -> RankedLabel:
        return RankedLabel(self.step, self.label)

    @cached_property
    def daily_ic(self) -> Floats:
        """On each of `ranked.steps`."""
        return self.ranked.daily_ic(self.signal[None])[0]

    def mean_ic(self, name: str = "") -> MeanIc:
        return _mean_ic(name, self.daily_ic, self.ranked.steps, self.horizon)

    def by_period(self, periods: Ints) -> list[MeanIc]:
        """`periods` gives the period, such as the year, of each of `ranked.steps`."""
        steps, parts = self.ranked.steps, {str(each): periods == each for each in np.unique(periods)}
        return [
            _mean_ic(name, self.daily_ic[part], steps[part], self.horizon) for name, part in parts.items()
        ]

    def by_group(self, codes: Ints, names: Sequence[str]) -> list[MeanIc]:
        """The IC among each group's own names. `codes` are positions in `names`, or −1."""
        rows = np.flatnonzero(codes >= 0)
        rows, length = rows[np.argsort(codes[rows], kind="stable")], int(self.step[-1]) + 1
        if not len(rows):
            return []
        ranked = RankedLabel(codes[rows].astype(np.int64) * length + self.step[rows], self.label[rows])
        daily, (group, steps) = ranked.daily_ic(self.signal[None, rows])[0], np.divmod(ranked.steps, length)
        found = [
            _mean_ic(name, daily[group == n], steps[group == n], self.horizon) for n, name in enumerate(names)
        ]
        return [each for each in found if each.n_days]

    def quantile_returns(self, count: int) -> list[float]:
        """Each quantile's mean label less its date's mean, averaged over the dates that have an IC."""
        quantile, label = self._quantiles(count), self._matrix(self.label)
        rows, columns = np.nonzero(quantile >= 0)
        cells, shape = rows * count + quantile[rows, columns], (len(label), count)
        sizes = np.bincount(cells, minlength=math.prod(shape)).reshape(shape)
        sums = np.bincount(cells, label[rows, columns], math.prod(shape)).reshape(shape)
        with np.errstate(invalid="ignore"):
            excess = sums / sizes - (sums.sum(axis=1) / sizes.sum(axis=1))[:, None]
        return [_mean(each) for each in excess.T]

    def top_turnover(self, count: int) -> float:
        """The share of the top quantile's names that were not in it one horizon before."""
        top = self._quantiles(count) == count - 1
        steps = self.ranked.steps[top.any(axis=1)]
        top, before = top[top.any(axis=1)], np.searchsorted(steps, steps - self.horizon)
        now = np.flatnonzero(steps[before] == steps - self.horizon)
        return _mean((top[now] & ~top[before[now]]).sum(axis=1) / top[now].sum(axis=1))

    def added_to(self, name: str, model: Floats) -> Addition:
        """Each date's semi-partial correlation (r_sy − r_sm·r_my)/√(1 − r_sm²), of signal, model and label."""
        unshared = np.isnan(self.signal + model + self.label)
        signal, model, label = (np.where(unshared, np.nan, each) for each in (self.signal, model, self.label))
        own, theirs = RankedLabel(self.step, label).daily_ic(np.stack([signal, model]))
        together = RankedLabel(self.step, model).daily_ic(signal[None])[0]
        with np.errstate(all="ignore"):
            added = np.where(abs(together) == 1, 0.0, (own - together * theirs) / np.sqrt(1 - together**2))
        found = _mean_ic(name, added, self.ranked.steps, self.horizon)
        combined = math.hypot(_mean(theirs), found.ic)
        return Addition(name, _mean(theirs), _mean(together), found.ic, found.low, found.high, combined)

    def _matrix(self, values: Floats) -> Floats:
        matrix = np.full((len(self.ranked.steps), int(self.symbol.max()) + 1), np.nan)
        matrix.ravel()[self._cells] = values
        return matrix

    @cached_property
    def _cells(self) -> Ints:
        return (
            np.cumsum(np.diff(self.step, prepend=self.step[0]) > 0) * (int(self.symbol.max()) + 1)
            + self.symbol
        )

    @cached_property
    def _places(self) -> tuple[Floats, Ints]:
        """Twice each labelled name's place from 0, with ties averaged, and twice the last place."""
        ranks = row_ranks(self._matrix(np.where(np.isnan(self.label), np.nan, self.signal)))
        ranks[np.isnan(self.daily_ic)] = np.nan
        counts = np.isfinite(ranks).sum(axis=1, keepdims=True)
        return np.rint(2 * counts * ranks) - 2, 2 * counts - 2

    def _quantiles(self, count: int) -> Ints:
        """(steps, symbols), from 0, or −1. The edges are those of `pandas.qcut`, and ties stay together."""
        places, last = self._places
        return np.fmax(np.maximum(np.ceil(places * count / last) - 1, 0), -1).astype(np.int16)


def rank_correlations(step: Ints, signal: Floats, others: Floats) -> list[float]:
    """The mean daily rank correlation of a signal with each row of the (others, rows) matrix."""
    return [_mean(daily) for daily in RankedLabel(step, signal).daily_ic(others)]


def _mean_ic(name: str, daily: Floats, steps: Ints, horizon: int) -> MeanIc:
    found = hac_mean(daily, steps, horizon)
    return MeanIc(name, found.mean, found.low, found.high, found.n)


def _mean(values: Floats) -> float:
    defined = values[~np.isnan(values)]
    return float(defined.mean()) if len(defined) else math.nan
