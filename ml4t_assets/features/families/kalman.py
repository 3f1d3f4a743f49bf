"""Each symbol's log price as a local linear trend (Harvey 1989), filtered forward.

price = level + noise; level ← level + slope + shock; slope ← slope + shock. The level's variance is
concentrated out of the likelihood, which leaves the logs of the other two variances' ratios to it.
"""

import math
from itertools import pairwise, product

import numpy as np
from numba import njit

from ml4t_assets.arrays import Floats, Ints
from ml4t_assets.features.formula import Features, log, output
from ml4t_assets.features.inputs import CLOSE
from ml4t_assets.features.likelihood import best_fits
from ml4t_assets.features.refits import Model, refitted
from ml4t_assets.features.spacing import Spacing
from ml4t_assets.features.windows import mean

_BOUNDS = np.array([[-14.0, -23.0], [7.0, 0.0]])
_GRID = np.array([*product((-5.0, -2.0), (-17.0, -12.0, -7.0))])


def features(spacing: Spacing, burn_in: int, refit: int) -> Features:
    fitted = refitted(Model(_trend, 5), log(CLOSE), burn_in, refit)
    return {
        "kalman_level_gap": output(fitted, 0) - mean(log(CLOSE), spacing.bars(63, 3)),
        "kalman_slope": output(fitted, 1),
        "kalman_slope_z": output(fitted, 2),
        "kalman_innovation": output(fitted, 3),
        "kalman_precision": output(fitted, 4),
    }


def _trend(prices: Floats, edges: Ints) -> Floats:
    result = np.full((len(prices), 5), np.nan)
    fits = best_fits(_losses, prices, edges[:-1], np.tile(_GRID, (len(edges) - 1, 1, 1)), _BOUNDS)
    for (start, stop), ratios in zip(pairwise(edges), fits, strict=True):
        path = np.empty((stop, 5))
        scale = _filter(prices[:start], ratios, path)[1]
        _filter(prices[:stop], ratios, path)
        level, slope, innovation, level_variance, slope_variance = path[start:].T
        result[start:stop] = np.column_stack(
            [level, slope, slope / np.sqrt(scale * slope_variance), innovation, 1 / (scale * level_variance)]
        )
    return result


def _losses(prices: Floats, points: Floats) -> Floats:
    losses, no_path = np.empty(len(points)), np.empty((0, 5))
    for number in range(len(points)):
        losses[number] = _filter(prices, points[number], no_path)[0]
    return losses


@njit(cache=True, nogil=True, error_model="numpy")
def _filter(prices: Floats, ratios: Floats, path: Floats) -> tuple[float, float]:
    """The negative log likelihood and the level's variance. The first two prices start the state exactly.

    `path`, if it has rows, receives level, slope, innovation and the two variances in units of the level's.
    """
    noise, drift = math.exp(ratios[0]), math.exp(ratios[1])
    level, slope = prices[1], prices[1] - prices[0]
    p_level, p_both, p_slope = noise, noise, 2 * noise + 1 + drift
    squares, logs, pending = 0.0, 0.0, 1.0
    for t in range(2, len(prices)):
        p_level, p_both, p_slope = p_level + 2 * p_both + p_slope + 1, p_both + p_slope, p_slope + drift
        innovation, variance = prices[t] - level - slope, p_level + noise
        level_gain, slope_gain = p_level / variance, p_both / variance
        level, slope = level + slope + level_gain * innovation, slope + slope_gain * innovation
        p_level, p_both, p_slope = level_gain * noise, slope_gain * noise, p_slope - slope_gain * p_both
        squares += innovation * innovation / variance
        pending *= variance
        if pending > 1e100:
            logs, pending = logs + math.log(pending), 1.0
        if len(path):
            path[t, 0], path[t, 1], path[t, 2] = level, slope, innovation
            path[t, 3], path[t, 4] = p_level, p_slope
    count = len(prices) - 2
    scale = max(squares / count, 1e-20)
    return (logs + math.log(pending) + count * math.log(scale)) / 2, scale
