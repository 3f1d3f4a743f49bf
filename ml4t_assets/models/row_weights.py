"""How much each training row counts: by its age, and by how hard it has been to fit."""

import numpy as np

from ml4t_assets.arrays import Floats, Ints
from ml4t_assets.models.preprocessing.targets import in_units_of, percentiles

# DoubleEnsemble's constants: the weights flatten by DECAY each round, and none exceeds 1 / FLOOR.
DECAY, FLOOR = 0.5, 0.1
# Rows that were weightless would leave an early inner block nothing to learn from.
LEAST_WEIGHT = 1e-30


def by_recency(step: Ints, half_life: float) -> Floats:
    """1 on the last date, and half as much for each `half_life` dates before it.

    >>> by_recency(np.array([0, 2, 4]), 2).tolist()
    [0.25, 0.5, 1.0]
    """
    return np.maximum(0.5 ** ((step.max() - step) / half_life), LEAST_WEIGHT)


def by_difficulty(forecast: Floats, label: Floats, fits_done: int) -> Floats:
    """Most for the rows whose error is large but has fallen, after DoubleEnsemble (Zhang et al. 2020).

    A large error alone marks noise as well as a hard case, and noise is what the fits so far could not reduce.

    Args:
        forecast: the mean of the fits so far on the training rows, in any units.
        label: what they were trained on.
        fits_done: how many there are.
    """
    error = np.square(label - in_units_of(label, forecast)(forecast))
    at_first = np.square(label - label.mean())
    left = error / np.maximum(at_first, 1e-12 * at_first.mean() or 1)
    return 1 / (DECAY**fits_done * (percentiles(-error) + percentiles(left)) + FLOOR)
