"""Stochastic volatility: each name's log variance is a random walk, tracked by a particle filter.

All names share the walk's step. It is fitted by quasi-likelihood (Harvey, Ruiz and Shephard 1994) on the
names with the most straddles in the year before each refit.
"""

import math

import numpy as np
from numba import njit

from ml4t_assets.arrays import Bools, Floats
from ml4t_assets.features.formula import kernel_input
from ml4t_assets.features.returns import YEAR
from ml4t_assets.parallel import map_threads

PARTICLES = 1000
FITTED_NAMES = 10
# A name's filter starts from the variance of this many returns.
WARM_UP = 21
_STEPS = np.geomspace(0.01, 1, 81)[:, None]
# The variance of the log of a squared standard normal.
_NOISE = math.pi**2 / 2


def filtered_vol(returns: Floats, quoted: Bools, burn_in: int, refit: int, frozen_from: int) -> Floats:
    """The annualised volatility given the returns so far. It is missing for the first `burn_in` bars."""
    steps = np.full(len(returns), np.nan)
    for bar in range(burn_in, min(frozen_from, len(returns) - 1) + 1, refit):
        year = slice(max(bar - YEAR, 0), bar)
        counts = quoted[year].sum(axis=0)
        names = np.argsort(-counts, kind="stable")[:FITTED_NAMES]
        steps[bar:] = step_sd(returns[year, names[counts[names] > 0]])
    vol = np.full(returns.shape, np.nan)
    if len(returns) <= burn_in or np.isnan(steps[burn_in]):
        return vol
    steps[:burn_in] = steps[burn_in]
    # The draws belong to the bars, so that neither later days nor other names change a value.
    shocks = np.random.default_rng(42).standard_normal((len(returns), PARTICLES))
    offsets = np.random.default_rng(43).random(len(returns))
    columns = map_threads(lambda column: _filter(kernel_input(column), steps, shocks, offsets), returns.T)
    vol[burn_in:] = np.sqrt(YEAR * np.column_stack(columns)[burn_in:])
    return vol


def step_sd(returns: Floats) -> float:
    """The mean, over the columns, of the step sd under which the logs of the squared returns are likeliest."""
    squares = returns[:, (np.abs(returns) > 0).sum(axis=0) >= WARM_UP] ** 2
    if not squares.size:
        return float(_STEPS[0, 0])
    # The floor keeps a bar without a change from counting as a collapse of the variance.
    observed = np.log(np.maximum(squares, 1e-4 * np.nanmean(squares, axis=0)))
    shape = (len(_STEPS), squares.shape[1])
    level, variance, loss = np.zeros(shape), np.full(shape, 1e6), np.zeros(shape)
    for row in observed:
        variance = variance + _STEPS**2
        seen, total = np.isfinite(row), variance + _NOISE
        error, gain = np.where(seen, row - level, 0.0), seen * variance / total
        loss += seen * (np.log(total) + error**2 / total)
        level, variance = level + gain * error, variance * (1 - gain)
    return float(_STEPS[loss.argmin(axis=0)].mean())


@njit(cache=True, nogil=True)
def _filter(returns: Floats, steps: Floats, shocks: Floats, offsets: Floats) -> Floats:
    """A bootstrap filter with systematic resampling. Returns the mean variance after each return."""
    count = shocks.shape[1]
    variances = np.full(len(returns), np.nan)
    state, moved, weights = np.empty(count), np.empty(count), np.empty(count)
    seen, squares, started = 0, 0.0, False
    for bar in range(len(returns)):
        square = returns[bar] ** 2
        if not started:
            if square == square:
                seen, squares = seen + 1, squares + square
            started = seen >= WARM_UP and squares > 0
            for i in range(count if started else 0):
                state[i] = math.log(squares / seen) + 0.5 * shocks[bar, i]
            continue
        best = -np.inf
        for i in range(count):
            moved[i] = state[i] = state[i] + steps[bar] * shocks[bar, i]
            weights[i] = -(moved[i] + square * math.exp(-moved[i])) / 2
            best = max(best, weights[i])
        if square != square:
            continue
        total = 0.0
        for i in range(count):
            total += math.exp(weights[i] - best)
            weights[i] = total
        source, level, mean = 0, math.exp(moved[0]), 0.0
        for i in range(count):
            while weights[source] < total * (i + offsets[bar]) / count and source < count - 1:
                source += 1
                level = math.exp(moved[source])
            state[i] = moved[source]
            mean += level / count
        variances[bar] = mean
    return variances
