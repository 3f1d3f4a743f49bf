"""The market's volatility regime, from a two-state Gaussian hidden Markov model (Hamilton 1989).

It observes the return and the 21-bar volatility, in percent, of the market, the dollar factor or one symbol.
"""

import math
from itertools import pairwise

import numpy as np
from numba import njit

from ml4t_assets.arrays import Floats, Ints
from ml4t_assets.features.families.volatility import vol
from ml4t_assets.features.formula import Features, output, over_history
from ml4t_assets.features.inputs import symbol_close
from ml4t_assets.features.refits import Model, refitted
from ml4t_assets.features.returns import DOLLAR_LOG_RETURN, MARKET_LOG_RETURN, earlier, log_return
from ml4t_assets.features.spacing import FOR_SD, Spacing

STARTS = 10
# Added to each variance, as a share of the sample's, so that no state collapses on to a few bars.
_RIDGE = 1e-4


def features(spacing: Spacing, burn_in: int, refit: int, source: str) -> Features:
    factors = {"market": MARKET_LOG_RETURN, "dollar": DOLLAR_LOG_RETURN}
    returns = factors[source] if source in factors else log_return(symbol_close(source))
    observed = _paired(100 * returns, 100 * vol(spacing, spacing.bars(21, FOR_SD), returns))
    fitted = refitted(Model(_regimes, 2), observed, burn_in, refit)
    high = output(fitted, 0)
    if source == "dollar":
        return {"hmm_high_vol": high, "hmm_change_5": high - earlier(high, 5)}
    return {
        "hmm_high_vol": high,
        "hmm_abs_change": abs(high - earlier(high, 1)),
        "hmm_run_length": output(fitted, 1),
    }


@over_history
def _paired(first: Floats, second: Floats) -> Floats:
    return np.stack([first, second], axis=1)


def _regimes(observed: Floats, edges: Ints) -> Floats:
    """The filtered probability of the state whose returns vary more, and ln(1 + bars in the likelier one)."""
    high = np.full(len(observed), np.nan)
    for start, stop in pairwise(edges):
        states, moves = fit(observed[:start])
        filtered = np.empty((stop, 2))
        _forward(observed[:stop], states, moves, filtered)
        high[start:stop] = filtered[start:, np.argmax(states[:, 2])]
    regime, bars = np.heaviside(high - 0.5, 0), np.arange(len(high))
    began = np.maximum.accumulate(np.where(regime != np.roll(regime, 1), bars, 0))
    return np.column_stack([high, np.log1p(bars - began + 1)])


def fit(sample: Floats) -> tuple[Floats, Floats]:
    """The likeliest of several Baum-Welch fits, each started with two random bars as the means.

    Gives a row per state (two means, two variances, the covariance) and the transition matrix.
    """
    rng = np.random.default_rng(42)
    variances = sample.var(axis=0) + 1e-12
    fits = []
    for _ in range(STARTS):
        means = sample[rng.choice(len(sample), 2, replace=False)]
        states = np.column_stack([means, [variances, variances], [0, 0]])
        moves = np.array([[0.95, 0.05], [0.05, 0.95]])
        fits.append((_baum_welch(sample, _RIDGE * variances, states, moves), states, moves))
    return max(fits, key=lambda found: np.nan_to_num(found[0], nan=-np.inf))[1:]


@njit(cache=True, nogil=True, error_model="numpy")
def _forward(sample: Floats, states: Floats, moves: Floats, filtered: Floats) -> float:
    """Fill in P(state | the bars so far), from even odds, and give the log likelihood less a constant."""
    determinants, log_scales, densities = np.empty(2), np.empty(2), np.empty(2)
    for s in range(2):
        determinants[s] = states[s, 2] * states[s, 3] - states[s, 4] * states[s, 4]
        log_scales[s] = math.log(determinants[s])
    likelihood, first, second = 0.0, 0.5, 0.5
    for t in range(len(sample)):
        for s in range(2):
            x, y = sample[t, 0] - states[s, 0], sample[t, 1] - states[s, 1]
            form = states[s, 3] * x * x - 2 * states[s, 4] * x * y + states[s, 2] * y * y
            densities[s] = -0.5 * (log_scales[s] + form / determinants[s])
        lesser = math.exp(-abs(densities[0] - densities[1]))
        first, second = (first, second * lesser) if densities[0] > densities[1] else (first * lesser, second)
        total = first + second
        likelihood += max(densities[0], densities[1]) + math.log(total)
        filtered[t, 0], filtered[t, 1] = first / total, second / total
        first = filtered[t, 0] * moves[0, 0] + filtered[t, 1] * moves[1, 0]
        second = filtered[t, 0] * moves[0, 1] + filtered[t, 1] * moves[1, 1]
    return likelihood


@njit(cache=True, nogil=True, error_model="numpy")
def _baum_welch(sample: Floats, ridge: Floats, states: Floats, moves: Floats) -> float:
    """Improve `states` and `moves` in place until the log likelihood, which is returned, stops rising."""
    chance = np.empty((len(sample), 2))
    likelihood = _forward(sample, states, moves, chance)
    for _ in range(200):
        counts = _smooth(moves, chance)
        for s in range(2):
            for target in range(2):
                moves[s, target] = (counts[s, target] + 1e-9) / (counts[s, 0] + counts[s, 1] + 2e-9)
            n = sx = sy = sxx = syy = sxy = 0.0
            for t in range(len(sample)):
                w, x, y = chance[t, s], sample[t, 0], sample[t, 1]
                n, sx, sy = n + w, sx + w * x, sy + w * y
                sxx, syy, sxy = sxx + w * x * x, syy + w * y * y, sxy + w * x * y
            x, y = sx / n, sy / n
            states[s, 0], states[s, 1], states[s, 4] = x, y, sxy / n - x * y
            states[s, 2], states[s, 3] = sxx / n - x * x + ridge[0], syy / n - y * y + ridge[1]
        previous, likelihood = likelihood, _forward(sample, states, moves, chance)
        if not likelihood > previous + 1e-3:
            break
    return likelihood


@njit(cache=True, nogil=True, error_model="numpy")
def _smooth(moves: Floats, chance: Floats) -> Floats:
    """Turn filtered probabilities into smoothed ones, for fitting only, and count the expected moves."""
    counts = np.zeros((2, 2))
    for t in range(len(chance) - 2, -1, -1):
        first = chance[t + 1, 0] / (chance[t, 0] * moves[0, 0] + chance[t, 1] * moves[1, 0])
        second = chance[t + 1, 1] / (chance[t, 0] * moves[0, 1] + chance[t, 1] * moves[1, 1])
        for s in range(2):
            to_first, to_second = chance[t, s] * moves[s, 0] * first, chance[t, s] * moves[s, 1] * second
            counts[s, 0] += to_first
            counts[s, 1] += to_second
            chance[t, s] = to_first + to_second
    return counts
