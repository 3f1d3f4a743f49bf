"""How much scores earn and how fast that decays, learned from the returns that followed the earlier ones.

Every scored bar's signal portfolios are followed on paper. Their later returns, discounted over each of several
horizons, say what a score is worth to a position that is held about that long.
"""

from collections import deque
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numba import njit

from ml4t_assets.arrays import Floats, Ints
from ml4t_assets.optimiser.signals import unit_signals
from ml4t_assets.risk.model import Covariance, RiskModel

HORIZONS = 2.0 ** np.arange(9)
# Until the record says otherwise, scores earn this annual Sharpe ratio before costs, for as long as they persist.
# The belief weighs as much as PRIOR_YEARS of record.
PRIOR_SHARPE, PRIOR_YEARS = 1.0, 0.5
# Scores with a record of losses are not turned upside down: they are just not worth a trade.
LEAST_SHARPE = 0.1
MEMORY_YEARS = 4.0
NEAR_BARS = 4.0
# Labels' scores are much alike, so their differences in the record are mostly noise.
BLEND_RIDGE = 0.3
# How many times its forecast a signal portfolio's variance is taken to be at first, and the bars that this is worth.
PRIOR_VARIANCE, PRIOR_BARS = 1.5, 10
VARIANCE_HALF_LIFE = 42
# The power of that ratio that applies to any book, since it also holds what is left of earlier scores.
SPREAD = 1 / 3

GAIN, OVERLAP = 0, 1
# A bar's names, and a row of their scores for each label. No names if the bar has no scores.
ScoresAt = Callable[[int], tuple[Ints, Floats]]


class ExpectedReturns(NamedTuple):
    """One decision's forecast.

    Attributes:
        alpha: each name's expected return, summed over the horizon.
        horizon: in bars. About the time in which scores lose their memory, and at least the label's.
        gain: the expected return of the best portfolio with an sd of 1 a bar, were trading free.
        covariance: the risk model's, raised by what it missed of the risk of the scores' own portfolios.
    """

    alpha: Floats
    horizon: float
    gain: float
    covariance: Covariance


class SignalRecord:
    """The record of some labels' scores. A forecast on a bar reads only the scores and returns up to that bar.

    Args:
        scores_at: every bar's scores.
        first: the first scored bar.
        horizons: for each label, the fewest bars for which a position in it is expected to be held.
        returns: (dates, symbols), from one fill's price to the next.
        lag: bars from a score to its fill.
    """

    def __init__(
        self,
        scores_at: ScoresAt,
        first: int,
        horizons: Sequence[int],
        returns: Floats,
        risk: RiskModel,
        lag: int,
        bars_per_year: int,
    ) -> None:
        self._scores_at, self._first, self._horizons = scores_at, first, np.array(horizons, np.float64)
        self._returns, self._risk, self._lag, self._bars_per_year = returns, risk, lag, bars_per_year
        self._restart()

    def _restart(self) -> None:
        n_labels, n = len(self._horizons), self._returns.shape[1]
        self._bar = self._first
        self._waiting: deque[tuple[int, Ints, Floats, Floats, Floats]] = deque()
        # For each label: the latest shape, its portfolio at a forecast sd of 1, and discounted sums of portfolios.
        self._latest, self._sums = np.zeros((2, n_labels, n)), np.zeros((n_labels, n, len(HORIZONS)))
        self._totals = np.zeros((2, n_labels, len(HORIZONS)))
        self._counts, self._moments = np.zeros((2, n_labels)), np.zeros(3)
        self._idle = 0

    def forecast(self, bar: int, symbols: Ints, scores: Floats, covariance: Covariance) -> ExpectedReturns:
        """Blend that bar's (labels, symbols) scores, each by what it has earned and adds to the others."""
        self._advance(bar)
        shapes, portfolios, variances = unit_signals(
            scores, self._risk.characteristic("beta", bar, symbols), *covariance
        )
        missed = self._variance()
        horizon, gains = _gains(self._totals, self._counts, self._horizons, missed, self._bars_per_year)
        alike = shapes @ portfolios.T
        mix = _mix(alike, gains * (alike.diagonal() > 0))
        size = mix @ alike @ mix
        if size <= 1e-9 * (mix @ mix):  # The scores rank nothing, or cancel each other.
            return ExpectedReturns(np.zeros(len(symbols)), horizon, float(gains[0]), covariance)
        mix = mix / np.sqrt(size)
        shape, gain = mix @ shapes, float(mix @ gains)
        # Most of what the model misses is one more factor: names that are scored alike move together.
        missed = max(missed, 1.0)
        spread = missed**SPREAD
        loadings = np.vstack(
            (covariance.loadings * spread**0.5, shape * np.sqrt((missed - spread) * variances[0]))
        )
        return ExpectedReturns(
            gain * shape, horizon, gain, Covariance(loadings, covariance.specific * spread)
        )

    def _variance(self) -> float:
        """Of the signal portfolios' latest returns, over what the risk model forecast."""
        weight, total, squares = self._moments
        return float(squares - total**2 / (weight + 1) + PRIOR_VARIANCE * PRIOR_BARS) / (weight + PRIOR_BARS)

    def _advance(self, bar: int) -> None:
        if bar < self._bar:
            self._restart()
        memory = 0.5 ** (1 / (MEMORY_YEARS * self._bars_per_year))
        longest_wait = max(self._horizons.max(), self._bars_per_year / 4)
        for scored in range(self._bar, bar):
            symbols, scores = self._scores_at(scored)
            if len(symbols) and self._risk.covers(scored):
                beta = self._risk.characteristic("beta", scored, symbols)
                signals = unit_signals(scores, beta, *self._risk.covariance(scored, symbols))
                self._waiting.append((scored + self._lag, symbols, *signals))
            self._idle += 1
            if self._waiting and self._waiting[0][0] == scored:
                _enter(*self._waiting.popleft()[1:], self._latest, self._sums, self._counts)
                self._idle = 0
            # A gap between folds adds nothing to the record.
            if self._idle <= longest_wait:
                state = (self._latest, self._sums, self._totals, self._counts, self._moments)
                _earn(self._returns[scored + 1], *state, memory)
            self._bar = scored + 1


@njit(cache=True, nogil=True, error_model="numpy")
def _gains(
    totals: Floats, counts: Floats, least: Floats, variance: float, bars_per_year: int
) -> tuple[float, Floats]:
    """The horizon, and each label's expected gain over it."""
    n_labels, per_bar = len(least), 1 / np.sqrt(bars_per_year)
    gains, kept = np.empty((n_labels, len(HORIZONS))), np.zeros(len(HORIZONS))
    for label in range(n_labels):
        scored, bars = counts[0, label], counts[1, label]
        evidence = bars + PRIOR_YEARS * bars_per_year
        # The bars for which a score stays what it was. The mean starts from one that lasts as long as its label.
        life = np.maximum(
            (totals[OVERLAP, label] + 1 / (1 / least[label] + 1 / HORIZONS)) / (scored + 1), 0.5
        )
        earned = totals[GAIN, label] / max(scored, 1)
        gain = (bars * earned + (evidence - bars) * PRIOR_SHARPE * per_bar * life) / evidence
        # Many scores have no skill at all, so a gain counts for t² / (1 + t²) of itself. Skill shows most clearly
        # over a few bars, or over those from one score to the next.
        near = np.searchsorted(HORIZONS[:-1], max(min(least[label], NEAR_BARS), bars / max(scored, 1) / 2))
        t_squared = max(gain[near], 0.0) ** 2 * evidence / (variance * HORIZONS[near] * life[near])
        for h in range(len(HORIZONS)):
            gains[label, h] = max(gain[h] * t_squared / (1 + t_squared), LEAST_SHARPE * per_bar * life[h])
            kept[h] += life[h] / HORIZONS[h] / n_labels
    # Scores that decay at a steady rate keep half of their worth over a horizon as long as their life.
    h = 0
    while h < len(HORIZONS) - 2 and kept[h + 1] > 0.5:
        h += 1
    place = h + min(max(kept[h] - 0.5, 0.0) / max(kept[h] - kept[h + 1], 1e-9), 1.0)
    place = min(max(place, np.log2(least.min())), len(HORIZONS) - 1.0)
    h = min(int(place), len(HORIZONS) - 2)
    return 2**place, gains[:, h] + (place - h) * (gains[:, h + 1] - gains[:, h])


def _mix(alike: Floats, gains: Floats) -> Floats:
    """The ridge regression of the gains on the signals' correlations, without negative weights."""
    if len(gains) == 1:
        return gains
    used = gains > 0
    while True:
        mix = np.linalg.solve(alike * np.outer(used, used) + BLEND_RIDGE * np.eye(len(gains)), gains * used)
        if (mix >= 0).all():
            return mix
        used[mix.argmin()] = False


@njit(cache=True, nogil=True)
def _enter(
    symbols: Ints,
    shapes: Floats,
    portfolios: Floats,
    variances: Floats,
    latest: Floats,
    sums: Floats,
    counts: Floats,
) -> None:
    """Add the portfolios that have just filled."""
    for label in range(len(shapes)):
        if shapes[label].any():
            latest[:, label] = 0.0
            counts[0, label] += 1
            for place, symbol in enumerate(symbols):
                latest[0, label, symbol] = shapes[label, place]
                latest[1, label, symbol] = portfolios[label, place] / np.sqrt(variances[label])
                for h in range(len(HORIZONS)):
                    sums[label, symbol, h] += portfolios[label, place]


@njit(cache=True, nogil=True)
def _earn(
    returns: Floats,
    latest: Floats,
    sums: Floats,
    totals: Floats,
    counts: Floats,
    moments: Floats,
    memory: float,
) -> None:
    """Book one bar's returns, and age the record by a bar."""
    totals *= memory
    counts *= memory
    moments *= 0.5 ** (1 / VARIANCE_HALF_LIFE)
    discount, started = 1 - 1 / HORIZONS, np.flatnonzero(counts[0])
    for label in started:
        gain, overlap, earned = np.zeros(len(HORIZONS)), np.zeros(len(HORIZONS)), 0.0
        for symbol in range(len(returns)):
            earned += latest[1, label, symbol] * returns[symbol]
            for h in range(len(HORIZONS)):
                held = sums[label, symbol, h]
                gain[h] += held * returns[symbol]
                overlap[h] += held * latest[0, label, symbol]
                # Numbers too small to matter are slow to compute with.
                sums[label, symbol, h] = held * discount[h] if abs(held) > 1e-30 else 0.0
        totals[GAIN, label] += gain
        totals[OVERLAP, label] += overlap
        counts[1, label] += 1
        for power in range(3):
            moments[power] += earned**power / len(started)
