"""A strategy's record over one period, on its own and against the benchmark."""

import math
from dataclasses import dataclass
from datetime import date
from functools import cached_property

import numpy as np

from ml4t_assets.arrays import Dates, Floats, Ints
from ml4t_assets.backtest.performance import LEAST_TRACKING_ERROR, Performance, performance, sharpe
from ml4t_assets.evaluation.bootstrap import Interval, paired_sharpe_difference, sharpe_interval
from ml4t_assets.evaluation.deflation import probabilistic_sharpe
from ml4t_assets.evaluation.hac import varies

# PSR rests on the central limit theorem, so a shorter period is not tested.
FEWEST_BARS = 24


@dataclass(frozen=True)
class PeriodFigures:
    """Annual figures, net of costs. Those that involve the benchmark use the days that it has.

    Attributes:
        benchmark_bars, shared_return: how many days the benchmark has, and the strategy's total return on those.
        over_benchmark: the strategy's Sharpe ratio less the benchmark's.
        edge_sharpe, edge_p: of the return with the benchmark hedged out, and how often luck matches it.
        information_ratio, tracking_error: against the benchmark if `long_only`, and otherwise against cash.
        psr: the confidence that the Sharpe ratio is above zero.
        net_of_interest: whether a risk-free rate was taken from the edge.
    """

    start: date
    end: date
    bars: int
    bars_per_year: int
    benchmark_bars: int
    shared_return: float
    performance: Performance
    benchmark_performance: Performance
    sharpe: Interval
    benchmark_sharpe: Interval
    over_benchmark: Interval
    edge_sharpe: Interval
    edge_p: float
    information_ratio: Interval
    tracking_error: float
    psr: float
    beta: float
    long_only: bool
    net_of_interest: bool


@dataclass(frozen=True)
class Period:
    """Net returns of a strategy and of the benchmark on the same days.

    Attributes:
        benchmark: NaN on a day that it lacks.
        holding: the bars for which a position is held.
        interest: each day's risk-free return, if a file gives it.
        long_only: whether the book ties up its NAV. One that finances itself has an excess return already.
        cash_rate: what the ledger paid on cash, a bar. It is no part of any Sharpe ratio.
    """

    days: Dates
    returns: Floats
    benchmark: Floats
    bars_per_year: int
    holding: int
    interest: Floats | None = None
    long_only: bool = True
    cash_rate: float = 0.0

    @property
    def over_cash(self) -> Floats:
        return self.returns - self.cash_rate

    @property
    def excess(self) -> Floats:
        return self.returns - self._rate if self.long_only else self.over_cash

    @property
    def active(self) -> Floats:
        """The return over the benchmark's, or over cash for a book that finances itself."""
        return (self.returns - self.benchmark)[self._shared] if self.long_only else self.over_cash

    @cached_property
    def beta(self) -> float:
        own, market = self._excess_pair
        return float(np.cov(own, market)[0, 1] / market.var(ddof=1)) if varies(market) else math.nan

    @cached_property
    def edge(self) -> Floats:
        """The excess return less beta times the benchmark's. Without a benchmark, nothing is hedged."""
        own, market = self._excess_pair
        return self.excess if math.isnan(self.beta) else own - self.beta * market

    @property
    def edge_p(self) -> float:
        """How often a strategy without an edge would show one as large."""
        return 1 - probabilistic_sharpe(self.edge) if len(self.edge) >= FEWEST_BARS else math.nan

    def figures(self) -> PeriodFigures:
        """Its figures, with a bootstrap interval for each ratio."""
        year, holding, shared = self.bars_per_year, self.holding, self._shared
        own, market = self.over_cash[shared], self.benchmark[shared] - self.cash_rate
        tracking_error, undefined = performance(self.active, year).volatility, Interval(*[math.nan] * 3)
        departs = tracking_error >= LEAST_TRACKING_ERROR
        return PeriodFigures(
            start=self.days[0].item(),
            end=self.days[-1].item(),
            bars=len(self.days),
            bars_per_year=year,
            benchmark_bars=len(shared),
            shared_return=performance(self.returns[shared], year).total_return,
            performance=performance(self.returns, year, self.cash_rate),
            benchmark_performance=performance(self.benchmark[shared], year, self.cash_rate),
            sharpe=sharpe_interval(self.over_cash, year, holding),
            benchmark_sharpe=sharpe_interval(market, year, holding),
            over_benchmark=paired_sharpe_difference(own, market, year, holding),
            edge_sharpe=sharpe_interval(self.edge, year, holding),
            edge_p=self.edge_p,
            information_ratio=sharpe_interval(self.active, year, holding) if departs else undefined,
            tracking_error=tracking_error,
            psr=probabilistic_sharpe(self.over_cash),
            beta=self.beta,
            long_only=self.long_only,
            net_of_interest=self.interest is not None or self.cash_rate > 0,
        )

    @cached_property
    def _shared(self) -> Ints:
        return np.flatnonzero(~np.isnan(self.benchmark))

    @property
    def _rate(self) -> Floats | float:
        return self.cash_rate if self.interest is None else self.interest

    @cached_property
    def _excess_pair(self) -> tuple[Floats, Floats]:
        return self.excess[self._shared], (self.benchmark - self._rate)[self._shared]


def on_days(days: Dates, known_days: Dates, returns: Floats) -> Floats:
    """The returns of `known_days` on each of `days`, or NaN."""
    values = np.full(len(days), np.nan)
    _, here, there = np.intersect1d(days, known_days, return_indices=True)
    values[here] = returns[there]
    return values


def fold_sharpes(returns: Floats, fold: Ints, n_folds: int, bars_per_year: float) -> Floats:
    """(series, folds) from (series, days) returns and each day's fold, ascending. NaN days are left out."""
    parts = np.split(returns, np.searchsorted(fold, np.arange(1, n_folds)), axis=1)
    return np.array([[sharpe(row[~np.isnan(row)], bars_per_year) for row in part] for part in parts]).T
