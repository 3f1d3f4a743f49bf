"""Each symbol's log returns as ARIMA(1,0,1): r_t − μ = φ·(r_(t−1) − μ) + e_t + θ·e_(t−1).

The likelihood is exact, by the innovations algorithm (Brockwell and Davis 1991), with the variance
concentrated out. Parameters are ordered μ, φ, θ.
"""

import math
from functools import partial
from itertools import pairwise

import numpy as np
from numba import njit

from ml4t_assets.arrays import Floats, Ints
from ml4t_assets.features.formula import Features, outputs
from ml4t_assets.features.likelihood import best_fit
from ml4t_assets.features.refits import Model, refitted
from ml4t_assets.features.returns import LOG_RETURN
from ml4t_assets.features.spacing import Spacing

_BOUNDS = ((-np.inf, np.inf), (-0.99, 0.99), (-0.99, 0.99))


def features(spacing: Spacing, burn_in: int, refit: int) -> Features:
    fitted = refitted(Model(_forecasts, 3), LOG_RETURN, burn_in, refit)
    return outputs(fitted, "arima_forecast", "arima_residual", "arima_residual_z")


def _forecasts(returns: Floats, edges: Ints) -> Floats:
    scale = returns[: edges[0]].std()
    scaled, result = returns / scale, np.full((len(returns), 3), np.nan)
    parameters: Floats = np.zeros(3)
    for start, stop in pairwise(edges):
        white_noise = np.array([scaled[:start].mean(), 0, 0])
        parameters = best_fit(partial(_loss, scaled[:start]), [parameters, white_noise], _BOUNDS)
        forecasts = np.empty(stop)
        spread = _filter(scaled[:start], parameters, forecasts)[1]
        _filter(scaled[:stop], parameters, forecasts)
        residuals = scaled[start:stop] - forecasts[start - 1 : -1]
        result[start:stop] = np.column_stack(
            [forecasts[start:] * scale, residuals * scale, residuals / spread]
        )
    return result


def _loss(returns: Floats, parameters: Floats) -> float:
    return _filter(returns, parameters, np.empty(len(returns)))[0]


@njit(cache=True, nogil=True, error_model="numpy")
def _filter(returns: Floats, parameters: Floats, forecasts: Floats) -> tuple[float, float]:
    """The negative log likelihood and the sd of e. `forecasts[t]` receives the forecast of bar t + 1."""
    mu, phi, theta = parameters[0], parameters[1], parameters[2]
    variance = (1 + 2 * phi * theta + theta * theta) / (1 - phi * phi)
    expected = squares = logs = 0.0
    for t in range(len(returns)):
        centred = returns[t] - mu
        error = weighted = centred - expected
        # The variance falls to 1 geometrically, after which this work can be left out.
        if variance > 1 + 1e-13:
            weighted = error / variance
            logs += math.log(variance)
            variance = 1 + theta * theta * (1 - 1 / variance)
        squares += error * weighted
        expected = phi * centred + theta * weighted
        forecasts[t] = mu + expected
    scale = squares / len(returns)
    return (logs + len(returns) * math.log(scale)) / 2, math.sqrt(scale)
