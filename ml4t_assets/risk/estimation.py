"""Fitting the risk model: returns are the market's part, the groups' and styles', and a residual.

The residuals' principal components are the statistical factors, and what they leave is specific risk.
"""

import numpy as np

from ml4t_assets.arrays import Bools, Dates, Floats, Ints
from ml4t_assets.blas import one_blas_thread
from ml4t_assets.market.bars import Market
from ml4t_assets.market.benchmark import Benchmark
from ml4t_assets.market.calendar import bars_per_year
from ml4t_assets.market.groups import Groups
from ml4t_assets.risk.exposures import STYLES, Exposures, exposures, shrunk_variance, usual_variance
from ml4t_assets.risk.model import RiskFit, RiskModel
from ml4t_assets.risk.returns import recency, traded_returns, without_outliers
from ml4t_assets.risk.tracking import tracking_weights

FIRST_FIT = 10
SHORTEST_WINDOW = 104
STATISTICAL = 15
# The least of a residual's variance that counts as the name's own: near twins do not hedge each other for ever.
LEAST_SPECIFIC = 0.1
# In bars. Volatility moves faster than a monthly estimate follows.
REGIME_HALF_LIFE = 15
# In squared sds. One name's jump is not a change of regime.
LARGEST_SURPRISE = 25.0


def fit_risk_model(
    market: Market,
    groups: Groups | None = None,
    eligible: Bools | None = None,
    benchmark: Benchmark | None = None,
    *,
    start: int = 0,
    statistical: int = STATISTICAL,
) -> RiskModel:
    """Estimate on the tenth bar and on the first of each month, from the year of returns up to that close.

    Args:
        market: only closes are needed. Volumes add a style.
        groups: the first column's groups become factors.
        eligible: (dates, symbols), the names that the factors are estimated from. By default all.
        benchmark: one that has only prices gets weights that stand in for it.
        start: the first bar that needs a forecast. No forecast depends on it.
        statistical: the most statistical factors.

    Example:
        >>> close = np.exp(np.random.default_rng(0).normal(0, 0.01, (300, 20)).cumsum(axis=0))
        >>> dates = np.busday_offset("2020-01-02", np.arange(300))
        >>> risk = fit_risk_model(Market(dates, tuple("ABCDEFGHIJKLMNOPQRST"), close, close))
        >>> round(risk.covariance(299, np.array([0])).sd(np.ones(1)), 2)
        0.01
    """
    history = _History(market, groups, eligible, benchmark, statistical)
    schedule = refit_bars(market.dates)
    first = max(int(schedule.searchsorted(start, "right")) - 1, 0)
    # The first estimate that is wanted reads the residuals of its whole window.
    earliest = schedule[first] - history.window if len(schedule) else 0
    stops = [*schedule[1:], len(market.dates)]
    fits: dict[int, RiskFit] = {}
    with one_blas_thread():
        for place in range(max(int(schedule.searchsorted(earliest, "right")) - 1, 0), len(schedule)):
            bar, stop = int(schedule[place]), int(stops[place])
            if (exposed := history.exposures(bar)) is not None:
                later = slice(bar + 1 if place else 0, stop + 1)
                history.explain(exposed, later)
                tracking = history.track(exposed, bar, later)
                if place >= first:
                    fits[bar] = history.fit(exposed, tracking, bar, stop)
    return RiskModel(
        factors=tuple(name for name, _ in history.factors),
        kinds=tuple(kind for _, kind in history.factors),
        bars=np.array(list(fits), np.int64),
        fits=tuple(fits.values()),
        factor_returns=np.nan_to_num(history.factor_returns),
        regime=history.regime,
        untracked=history.untracked,
    )


def refit_bars(dates: Dates) -> Ints:
    """The bars on which the model is estimated. Each is known to be one when it closes."""
    months = dates.astype("datetime64[M]")
    bars = np.arange(FIRST_FIT, len(dates))
    return bars[(bars == FIRST_FIT) | (months[bars] != months[bars - 1])]


class _History:
    """The factors' returns and the names' residuals, filled in a month at a time."""

    def __init__(
        self,
        market: Market,
        groups: Groups | None,
        eligible: Bools | None,
        benchmark: Benchmark | None,
        statistical: int,
    ) -> None:
        self.market, self.statistical = market, statistical
        self.window = max(bars_per_year(market.dates), SHORTEST_WINDOW)
        self.returns = traded_returns(market)
        self.eligible = market.tradable if eligible is None else eligible
        self.index = benchmark.returns if benchmark is not None and benchmark.weights is None else None
        self.codes, named = np.broadcast_to(-1, self.returns.shape), []
        if groups is not None and groups.columns:
            column = groups.columns[0]
            self.codes, named = groups.codes(column), [(name, column) for name in groups.names(column)]
        self.n_groups = len(named)
        self.factors = [("market", "market"), *named, *((name, "styles") for name in STYLES)]
        self.factors += [(f"statistical {place + 1}", "statistical") for place in range(statistical)]

        n_dates = len(market.dates)
        self.factor_returns = np.full((n_dates, len(self.factors)), np.nan)
        self.factor_returns[:, 0] = self.market_return = _market_return(self.returns, self.eligible)
        self.residuals = np.full(self.returns.shape, np.nan, np.float32)
        self.misses = np.full(n_dates, np.nan)
        self.regime, self.untracked = np.ones((n_dates, 2)), np.zeros(n_dates)

    def _past(self, bar: int) -> slice:
        return slice(max(bar + 1 - self.window, 1), bar + 1)

    def exposures(self, bar: int) -> Exposures | None:
        past, volume = self._past(bar), self.market.volume
        traded = None if volume is None else volume[past] * self.market.raw_close[past]
        returns, market = self.returns[past], self.market_return[past]
        return exposures(returns, market, traded, self.eligible[bar], self.codes[bar], self.n_groups)

    def explain(self, exposed: Exposures, bars: slice) -> None:
        """Split those bars' returns by a regression across the names, each in units of its own sd."""
        market, symbols, design = self.market_return[bars], exposed.symbols, exposed.design
        self.residuals[bars] = self.returns[bars] - market[:, None]
        scaled = (self.returns[bars][:, symbols] - np.outer(market, exposed.beta)) / exposed.sd
        inside = design[:, exposed.core]
        projection = np.linalg.solve(inside @ inside.T + np.eye(len(design)), design)
        # One product a bar, so that a month's first results do not depend on how many bars follow.
        bounded = np.clip(np.nan_to_num(scaled), -10, 10) * exposed.core
        returns = np.array([projection @ row for row in bounded]).reshape(len(market), len(design))
        fitted = np.array([row @ design for row in returns]).reshape(scaled.shape)
        # A name's own move is part of its factors' returns, and so missing from its residual.
        leverage = (projection * design).sum(axis=0) * exposed.core
        self.residuals[bars, symbols] = (scaled - fitted) * exposed.sd / np.sqrt(1 - leverage)
        self.factor_returns[bars, 1 + exposed.factors] = returns * np.median(exposed.sd[exposed.core])

    def track(self, exposed: Exposures, bar: int, later: slice) -> Floats:
        """The benchmark's stand-in weights, whose misses on the `later` bars are noted."""
        weight, past = np.zeros(len(exposed.symbols)), self._past(bar)
        if self.index is None:
            return weight
        symbols, known = exposed.symbols[exposed.core], np.isfinite(self.index[past])
        weight[exposed.core] = 1 / len(symbols)
        if known.any():
            weight[exposed.core] = tracking_weights(
                self.returns[past][known][:, symbols], self.index[past][known]
            )
        active = np.nan_to_num(self.returns[later][:, symbols] - self.index[later, None])
        self.misses[later] = [row @ weight[exposed.core] for row in active]
        return weight

    def fit(self, exposed: Exposures, tracking: Floats, bar: int, stop: int) -> RiskFit:
        """The estimate at `bar`, and all that follows from it up to the next one at `stop`."""
        past, symbols, core = self._past(bar), exposed.symbols, exposed.core
        residuals, seen = without_outliers(self.residuals[past][:, symbols])
        weights = recency(len(residuals), self.window / 2)
        sampled = weights @ residuals**2 / np.maximum(weights @ seen, 1e-300)
        variance = shrunk_variance(sampled, seen.sum(axis=0), core)
        sd = np.sqrt(variance)
        series, loadings = _components(residuals / sd, weights, core, self.statistical)
        specific = variance * np.maximum(1 - np.square(loadings).sum(axis=0), LEAST_SPECIFIC)

        named = np.append(0, 1 + exposed.factors)
        components = len(self.factors) - self.statistical + np.arange(len(loadings))
        root = _root(np.column_stack((self.factor_returns[past][:, named], series)), weights)
        design = exposed.design * exposed.sd / np.median(exposed.sd[core])
        exposure = np.vstack((exposed.beta, design, loadings * sd))

        onward = self.residuals[past.start : stop + 1][:, symbols[core]] / sd[core]
        self._follow_regime(onward, weights, past.start, bar, stop)
        inside = loadings[:, core]
        projection = np.linalg.solve(inside @ inside.T + np.eye(len(inside)), inside)
        for step, row in enumerate(np.nan_to_num(onward[len(weights) :]), bar + 1):
            self.factor_returns[step, components] = projection @ row
        if self.index is not None:
            misses = np.nan_to_num(self.misses[past])
            self.untracked[bar:stop] = recency(len(misses), self.window / 4) @ misses**2

        column = np.full(len(self.market.symbols), len(symbols), np.int32)
        column[symbols] = np.arange(len(symbols))
        return RiskFit(
            column=column,
            factors=np.append(named, components),
            root=root,
            loadings=(root.T @ _with_newcomer(exposure)).astype(np.float32),
            specific=np.append(specific, usual_variance(variance[core])),
            characteristics=_with_newcomer(np.vstack((exposed.beta, exposed.styles[1:]))).astype(np.float32),
            tracking=np.append(tracking, 0.0),
        )

    def _follow_regime(self, scaled: Floats, weights: Floats, first: int, bar: int, stop: int) -> None:
        """Compare the latest squared returns, at each close up to `stop`, with those of the whole window."""
        squares = np.minimum(scaled**2, LARGEST_SURPRISE)
        # A running sum adds in one order, however many bars follow.
        rest = np.nancumsum(squares, axis=1)[:, -1] / np.maximum(np.isfinite(squares).sum(axis=1), 1)
        for place, series in enumerate((self.market_return[first : stop + 1] ** 2, rest)):
            usual = weights @ series[: len(weights)]
            growth = 2 ** (np.arange(len(series)) / REGIME_HALF_LIFE)
            latest = (growth * series).cumsum() / growth.cumsum()
            if usual > 0:
                self.regime[bar:stop, place] = np.maximum(latest[bar - first : stop - first] / usual, 0.1)


def _market_return(returns: Floats, eligible: Bools) -> Floats:
    """The mean return of the names that were eligible at the close before, or of all if none was."""
    market = np.zeros(len(returns))
    for bar in range(1, len(returns)):
        known = np.isfinite(returns[bar])
        counted = known & eligible[bar - 1]
        if known.any():
            market[bar] = np.minimum(returns[bar, counted if counted.any() else known], 1).mean(dtype=float)
    return market


def _components(scaled: Floats, weights: Floats, core: Bools, most: int) -> tuple[Floats, Floats]:
    """The principal components that stand out from noise: (bars, k) of variance 1, and (k, names) loadings.

    Each one's variance is cut by the most that noise alone gives (Marchenko and Pastur 1967).
    """
    n_bars, n = len(scaled), int(core.sum())
    most = min(most, n // 4, n_bars // 10)
    if not most:
        return np.empty((n_bars, 0)), np.empty((0, len(core)))
    from scipy.linalg import eigh  # SciPy is slow to import

    weighted = scaled * np.sqrt(weights)[:, None]
    inside = weighted[:, core]
    gram = inside @ inside.T if n > n_bars else inside.T @ inside
    values, vectors = eigh(gram, subset_by_index=(len(gram) - most, len(gram) - 1))
    noise = (gram.trace() - values.sum()) / (n - most) * (1 + np.sqrt(n * (weights @ weights))) ** 2
    kept = np.flatnonzero(values > max(noise, 1e-9))[::-1]
    values, vectors = values[kept], vectors[:, kept]
    series = vectors if n > n_bars else inside @ vectors / np.sqrt(values)
    return series / np.sqrt(weights)[:, None], (series * np.sqrt(1 - noise / values)).T @ weighted


def _root(returns: Floats, weights: Floats) -> Floats:
    """The Cholesky factor of the factors' covariance. With few bars, their correlations are drawn towards 0."""
    filled = np.nan_to_num(returns) / np.sqrt(np.maximum(weights @ np.isfinite(returns), 0.05))
    covariance = (filled.T * weights) @ filled
    shrinkage = (len(covariance) / (len(covariance) + len(weights))) ** 2
    return np.linalg.cholesky(
        (1 - shrinkage) * covariance + np.diag(shrinkage * covariance.diagonal() + 1e-16)
    )


def _with_newcomer(exposure: Floats) -> Floats:
    """One more column, for a name without a history: a beta of 1, and no other exposure."""
    return np.column_stack((exposure, np.arange(len(exposure)) == 0))
