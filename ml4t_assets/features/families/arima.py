"""Each symbol's log returns as ARIMA(1,0,1): r_t − μ = φ·(r_(t−1) − μ) + e_t + θ·e_(t−1).

The likelihood is exact, by the innovations algorithm (Brockwell and Davis 1991), with the variance
concentrated out. Parameters are ordered μ, φ, θ.
"""

import math

import numpy as np
from numba import njit

from ml4t_assets.arrays import Floats, Ints
from ml4t_assets.features.formula import Features, outputs
from ml4t_assets.features.likelihood import best_fits
from ml4t_assets.features.refits import Model, refitted
from ml4t_assets.features.returns import LOG_RETURN
from ml4t_assets.features.spacing import Spacing

_BOUNDS = np.array([[-np.inf, -0.99, -0.99], [np.inf, 0.99, 0.99]])
# μ, φ and θ; the next return's expected distance from μ, and its variance over that of e; and so far, the sum of
# the weighted squared errors and the product of those variances.
State = tuple[float, float, float, float, float, float, float]


def features(spacing: Spacing, burn_in: int, refit: int) -> Features:
    fitted = refitted(Model(_forecasts, 3), LOG_RETURN, burn_in, refit)
    return outputs(fitted, "arima_forecast", "arima_residual", "arima_residual_z")


def _forecasts(returns: Floats, edges: Ints) -> Floats:
    scale, ends = returns[: edges[0]].std(), edges[:-1]
    scaled, result = returns / scale, np.full((len(returns), 3), np.nan)
    white_noise = np.zeros((len(ends), 1, 3))
    white_noise[:, 0, 0] = scaled.cumsum()[ends - 1] / ends
    _filter(scaled, edges, best_fits(_losses, scaled, ends, white_noise, _BOUNDS), result)
    return result * [scale, scale, 1]


def _losses(returns: Floats, points: Floats) -> Floats:
    """Of two to four points. Each bar waits for the one before, so four filters take little longer than one."""
    last = len(points) - 1
    a, b, c, d = _start(points[0]), _start(points[1]), _start(points[min(2, last)]), _start(points[last])
    for value in returns:
        a, b, c, d = _step(a, value), _step(b, value), _step(c, value), _step(d, value)
    states, losses = (a, b, c, d), np.empty(len(points))
    for number in range(len(points)):
        squares, product = states[number][5:]
        losses[number] = (math.log(product) + len(returns) * math.log(squares / len(returns))) / 2
    return losses


@njit(cache=True, nogil=True, error_model="numpy")
def _filter(returns: Floats, edges: Ints, fits: Floats, result: Floats) -> None:
    """Fill in each bar's forecast of the next, its residual, and that over the sd of e in the fit's sample."""
    for fit in range(len(fits)):
        state, start = _start(fits[fit]), edges[fit]
        for t in range(start):
            state = _step(state, returns[t])
        mu, spread = state[0], math.sqrt(state[5] / start)
        for t in range(start, edges[fit + 1]):
            residual, state = returns[t] - (mu + state[3]), _step(state, returns[t])
            result[t, 0], result[t, 1], result[t, 2] = mu + state[3], residual, residual / spread


@njit(cache=True, nogil=True, error_model="numpy")
def _start(parameters: Floats) -> State:
    mu, phi, theta = parameters[0], parameters[1], parameters[2]
    return mu, phi, theta, 0.0, (1 + 2 * phi * theta + theta * theta) / (1 - phi * phi), 0.0, 1.0


@njit(cache=True, nogil=True, error_model="numpy", inline="always")
def _step(state: State, value: float) -> State:
    mu, phi, theta, expected, variance, squares, product = state
    centred = value - mu
    error = weighted = centred - expected
    # The variance falls to 1 geometrically, after which this work can be left out.
    if variance > 1 + 1e-13:
        weighted, product = error / variance, product * variance
        variance = 1 + theta * theta * (1 - 1 / variance)
    return mu, phi, theta, phi * centred + theta * weighted, variance, squares + error * weighted, product
