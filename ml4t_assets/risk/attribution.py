"""A book's risk and return, split among the risk model's factors."""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ml4t_assets.arrays import Bools, Dates, Floats, Ints
from ml4t_assets.market.bars import Market
from ml4t_assets.market.benchmark import Benchmark
from ml4t_assets.market.calendar import bars_per_year
from ml4t_assets.market.groups import Groups
from ml4t_assets.risk.exposures import STYLES
from ml4t_assets.risk.model import RiskModel
from ml4t_assets.risk.returns import earned_returns

SPECIFIC = "specific"


class Contribution(NamedTuple):
    """A source's share of the forecast variance, and the return a year that it brought, before costs."""

    risk_share: float
    annual_return: float


@dataclass(frozen=True)
class RiskSplit:
    """Of a book, or of its difference from the benchmark if `active`.

    Attributes:
        forecast: the annual sd that the model forecast at each of the closes `days`.
        sources: by kind of factor: `market`, the first group column, `styles`, `statistical` and `specific`.
            The shares sum to 1, and the returns to the book's.
        factors: by single factor, the statistical ones aside.
        styles: the weighted sum of `beta`, and of each style's z-scores, on each day.
        groups: by group column, each group's weight on each day.
    """

    active: bool
    days: Dates
    forecast: Floats
    sources: dict[str, Contribution]
    factors: dict[str, Contribution]
    styles: dict[str, Floats]
    groups: dict[str, dict[str, Floats]]


def split_risk(
    risk: RiskModel,
    market: Market,
    positions: tuple[Ints, Ints, Floats],
    *,
    active: bool,
    groups: Groups | None = None,
    benchmark: Benchmark | None = None,
    eligible: Bools | None = None,
) -> RiskSplit | None:
    """Split the variance by Euler's rule, and each bar's return by the exposures at the close before.

    Args:
        risk: the model.
        market: the prices that it was fitted on.
        positions: bar, symbol and share of NAV at every close, sorted by bar.
        active: whether to subtract the benchmark, as for a long-only book.
        groups: whose weights to report.
        benchmark: None is equal weights over the eligible names.
        eligible: (dates, symbols). By default the names that trade.

    Returns:
        None if the book took no risk on any close that the model covers.
    """
    bar, symbol, weight = positions
    returns, per_year = earned_returns(market.close), bars_per_year(market.dates)
    eligible = market.tradable if eligible is None else eligible
    edges = [0, *(np.flatnonzero(np.diff(bar)) + 1), len(bar)] if len(bar) else []
    spans = [slice(start, stop) for start, stop in pairwise(edges) if risk.covers(bar[start])]
    bars = np.array([bar[span.start] for span in spans], np.int64)
    # The last column is the specific part.
    variance, earned = np.zeros((2, len(bars), len(risk.factors) + 1))
    styles = np.zeros((len(STYLES), len(bars)))
    columns = {name: (groups.names(name), groups.codes(name)) for name in groups.columns} if groups else {}
    sizes = {name: np.zeros((len(names), len(bars))) for name, (names, _) in columns.items()}
    for step, (day, span) in enumerate(zip(bars.tolist(), spans, strict=True)):
        whole = np.bincount(symbol[span], weight[span], len(market.symbols))
        own = whole @ returns[day + 1] if day + 1 < len(returns) else 0.0
        index = risk.benchmark_weights(benchmark, day, np.flatnonzero(eligible[day])) * active
        held = np.flatnonzero(whole != index)
        book = (whole - index)[held]
        fit, (market_regime, regime) = risk.fit_at(day), risk.regime[day]
        uncorrelated = fit.loadings[:, fit.column[held]] @ book
        exposure = np.linalg.solve(fit.root.T, uncorrelated)
        uncorrelated[0] *= market_regime / regime
        variance[step, fit.factors] = exposure * (fit.root @ uncorrelated) * regime
        variance[step, -1] = fit.specific[fit.column[held]] @ book**2 * regime + risk.untracked[day] * active
        if day + 1 < len(returns):
            stated = benchmark.returns[day + 1] if benchmark is not None and active else np.nan
            earned[step, fit.factors] = exposure * risk.factor_returns[day + 1, fit.factors]
            earned[step, -1] = (
                own - (index @ returns[day + 1] if np.isnan(stated) else stated) - earned[step].sum()
            )
        styles[:, step] = fit.characteristics[:, fit.column[held]] @ book
        for name, (names, codes) in columns.items():
            sizes[name][:, step] = np.bincount(codes[day, held] + 1, book, len(names) + 1)[1:]
    if not variance.sum() > 0:
        return None

    shares, annual = variance.sum(axis=0) / variance.sum(), earned.mean(axis=0) * per_year
    kinds = np.array([*risk.kinds, SPECIFIC])
    return RiskSplit(
        active=active,
        days=market.dates[bars],
        forecast=np.sqrt(variance.sum(axis=1) * per_year),
        sources={
            kind: Contribution(float(shares[kinds == kind].sum()), float(annual[kinds == kind].sum()))
            for kind in dict.fromkeys(kinds.tolist())
        },
        factors={
            name: Contribution(float(shares[place]), float(annual[place]))
            for place, name in enumerate(risk.factors)
            if kinds[place] != "statistical" and variance[:, place].any()
        },
        styles=dict(zip(STYLES, styles, strict=True)),
        groups={name: dict(zip(names, sizes[name], strict=True)) for name, (names, _) in columns.items()},
    )
