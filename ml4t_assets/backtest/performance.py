"""Return and risk statistics of a series of net returns. An undefined value is NaN."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ml4t_assets.arrays import Floats

# Returns are ratios near 1, less 1, so their rounding error is absolute: about 1e-16 each.
ROUNDING = 1e-14
# A year. A book that stays closer to its benchmark has taken no active risk to divide by.
LEAST_TRACKING_ERROR = 1e-4


class Performance(NamedTuple):
    """Annualised. `drawdown_bars` is how long the deepest drawdown lasted."""

    sharpe: float
    total_return: float
    cagr: float
    volatility: float
    sortino: float
    calmar: float
    max_drawdown: float
    drawdown_bars: float


class Active(NamedTuple):
    """A record against its benchmark, annualised. `active_return` is compounded: (NAV / benchmark)^(1/years) − 1."""

    information_ratio: float
    tracking_error: float
    active_return: float


def sharpe(returns: Floats, bars_per_year: float) -> float:
    """√(bars a year) × mean / sample sd."""
    if len(returns) < 2:
        return math.nan
    mean, sd = _mean_and_sd(returns)
    return math.sqrt(bars_per_year) * _ratio(mean, sd)


def performance(returns: Floats, bars_per_year: float, risk_free: float = 0.0) -> Performance:
    """Sortino divides the mean by √mean(min(r, 0)²); Calmar divides CAGR by the deepest drawdown.

    The Sharpe and Sortino ratios are of the returns less `risk_free`, a rate for one bar.
    """
    if not len(returns):
        return Performance(*[math.nan] * len(Performance._fields))
    mean, sd = _mean_and_sd(returns - risk_free)
    nav = np.concatenate(([1.0], np.cumprod(1 + returns)))
    with np.errstate(over="ignore"):
        cagr = float(max(nav[-1], 0.0) ** (bars_per_year / len(returns)) - 1)
    depth, length = _deepest_drawdown(nav)
    downside = math.sqrt(np.square(np.minimum(returns - risk_free, 0)).sum() / len(returns))
    scale = math.sqrt(bars_per_year)
    return Performance(
        sharpe=scale * _ratio(mean, sd),
        total_return=float(nav[-1] - 1),
        cagr=cagr,
        volatility=scale * sd,
        sortino=scale * _ratio(mean, downside),
        calmar=_ratio(cagr, -depth),
        max_drawdown=depth,
        drawdown_bars=length,
    )


def against(returns: Floats, benchmark: Floats | float, bars_per_year: float) -> Active:
    """The information ratio is the Sharpe ratio of the returns less the benchmark's, on the bars that it has.

    It is undefined if the tracking error is under a basis point a year.

    >>> round(against(np.array([0.03, 0.0]), np.array([0.01, 0.01]), 2).information_ratio, 3)
    0.333
    """
    benchmark = np.broadcast_to(benchmark, returns.shape)
    known = np.isfinite(benchmark)
    if not known.any():
        return Active(math.nan, math.nan, math.nan)
    returns, benchmark = returns[known], benchmark[known]
    mean, sd = _mean_and_sd(returns - benchmark)
    with np.errstate(over="ignore", divide="ignore", invalid="ignore"):
        growth = np.expm1((np.log1p(returns) - np.log1p(benchmark)).mean() * bars_per_year)
    scale = math.sqrt(bars_per_year)
    ratio = scale * mean / sd if scale * sd >= LEAST_TRACKING_ERROR else math.nan
    return Active(ratio, scale * sd, float(growth))


def break_even(levels: Sequence[float] | Floats, results: Sequence[float] | Floats) -> float:
    """The cost at which a result, such as the active return, first falls to zero.

    It is interpolated between levels: 0 if the lowest level already loses, infinite if the highest
    still gains, and NaN if no result is defined.
    """
    points = sorted(point for point in zip(levels, results, strict=True) if math.isfinite(point[1]))
    for place, (level, result) in enumerate(points):
        if result <= 0:
            if place == 0:
                return 0.0
            cheaper, gain = points[place - 1]
            return float(cheaper + (level - cheaper) * gain / (gain - result))
    return math.inf if points else math.nan


def _mean_and_sd(returns: Floats) -> tuple[float, float]:
    n = len(returns)
    mean = float(returns.sum()) / n
    return mean, math.sqrt(np.square(returns - mean).sum() / (n - 1)) if n > 1 else math.nan


def _ratio(gain: float, risk: float) -> float:
    return gain / risk if risk > ROUNDING else math.nan


def _deepest_drawdown(nav: Floats) -> tuple[float, int]:
    """Its depth, and the bars from its peak until NAV is back there or the series ends."""
    drawdown = nav / np.maximum.accumulate(nav) - 1
    trough = int(drawdown.argmin())
    if drawdown[trough] == 0:
        return 0.0, 0
    peaks = np.flatnonzero(drawdown == 0)
    after = peaks.searchsorted(trough)
    end = peaks[after] if after < len(peaks) else len(nav) - 1
    return float(drawdown[trough]), int(end - peaks[after - 1])
