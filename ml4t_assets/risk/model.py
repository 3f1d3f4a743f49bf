"""A factor risk model's forecasts, by the bar on which they are made."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ml4t_assets.arrays import Floats, Ints
from ml4t_assets.market.benchmark import Benchmark
from ml4t_assets.risk.exposures import STYLES


class Covariance(NamedTuple):
    """Of some names' returns over the next bar: loadings'·loadings + diag(specific)."""

    loadings: Floats
    specific: Floats

    def times(self, weight: Floats) -> Floats:
        """The covariance of each name's return with that of the weights."""
        return (self.loadings @ weight) @ self.loadings + self.specific * weight

    def sd(self, weight: Floats) -> float:
        """Of the weights' return."""
        return float(np.sqrt(weight @ self.times(weight)))


class RiskFit(NamedTuple):
    """One estimate. Its arrays have a column for each name with a history, and a last one for any other.

    Attributes:
        column: of every symbol of the market.
        factors: positions in `RiskModel.factors`. The market is first.
        root: the lower Cholesky factor of the factors' covariance.
        loadings: root'·exposures, the loadings on factors that are uncorrelated and have a variance of 1.
        characteristics: a row for each of STYLES.
        tracking: the weights that stand in for a benchmark that has only prices. Zeros without one.
    """

    column: Ints
    factors: Ints
    root: Floats
    loadings: Floats
    specific: Floats
    characteristics: Floats
    tracking: Floats


@dataclass(frozen=True)
class RiskModel:
    """Estimates made at the closes `bars`, each in force until the next. `fit_risk_model` builds one.

    Attributes:
        factors: every factor's name.
        kinds: for each, `market`, the group column's name, `styles` or `statistical`.
        factor_returns: (dates, factors), each under the estimate of the close before.
        regime: (dates, 2). How many times its estimate the market's variance is at each close, and the rest.
        untracked: (dates,). The variance of a price benchmark's return less that of its stand-in weights.
    """

    factors: tuple[str, ...]
    kinds: tuple[str, ...]
    bars: Ints
    fits: tuple[RiskFit, ...]
    factor_returns: Floats
    regime: Floats
    untracked: Floats

    def covers(self, bar: int) -> bool:
        """Whether enough prices had been seen by that close."""
        return len(self.bars) > 0 and bar >= self.bars[0]

    def fit_at(self, bar: int) -> RiskFit:
        """The estimate in force at that close."""
        if not self.covers(bar):
            raise ValueError(f"The risk model has no estimate as early as bar {bar}.")
        return self.fits[int(self.bars.searchsorted(bar, "right")) - 1]

    def covariance(self, bar: int, symbols: Ints) -> Covariance:
        """The forecast made at that close, for the names at those positions in the market."""
        fit, (market, rest) = self.fit_at(bar), self.regime[bar]
        columns = fit.column[symbols]
        loadings = fit.loadings.take(columns, axis=1) * np.sqrt(rest)
        loadings[0] *= np.sqrt(market / rest)
        return Covariance(loadings, fit.specific[columns] * rest)

    def characteristic(self, name: str, bar: int, symbols: Ints) -> Floats:
        """The names' beta to the equally weighted market, or their z-scores of a style."""
        fit = self.fit_at(bar)
        return fit.characteristics[STYLES.index(name), fit.column[symbols]].astype(np.float64)

    def benchmark_weights(self, benchmark: Benchmark | None, bar: int, eligible: Ints) -> Floats:
        """Every symbol's weight in the benchmark at that close, or in what a price series behaves like.

        Without a benchmark, or until it has weights, the eligible names' equal weights stand in.
        """
        fit = self.fit_at(bar)
        weight = np.zeros(len(fit.column))
        if benchmark is not None:
            weight += fit.tracking[fit.column] if benchmark.weights is None else benchmark.weights[bar]
        if not weight.any() and len(eligible):
            weight[eligible] = 1 / len(eligible)
        return weight
