"""The equal-weighted cosine estimator of a mean's variance (Lazarus, Lewis, Stock and Watson 2018).

A series' slowest cosine waves vary as its mean does, whatever happens at higher frequencies, and are nearly
independent of it and of each other. So the mean over their root mean square follows Student's t, with as
many degrees of freedom as there are waves. Every interval and p-value of a mean over dates comes from it.
"""

import math

import numpy as np

from ml4t_assets.arrays import Floats, Ints

# The labels that fit end to end into half of the fastest wave. With fewer, overlap would damp that wave.
_LABELS_PER_WAVE = 2.5


def degrees_of_freedom(steps: Ints, horizon: int) -> int:
    """How many waves to use: 0.4·n^(2/3), or fewer where labels overlap. 0 if the dates allow none.

    Args:
        steps: (n,) distinct ascending positions on the full decision calendar.
        horizon: the label's length in steps of that calendar.

    Example:
        >>> degrees_of_freedom(np.arange(1000), 1), degrees_of_freedom(np.arange(1000), 21)
        (40, 19)
    """
    if not (n := len(steps)):
        return 0
    overlap = float((np.searchsorted(steps, steps + horizon) - np.arange(n)).mean())
    return int(min(round(0.4 * n ** (2 / 3)), n / overlap / _LABELS_PER_WAVE))


def cosine_waves(values: Floats, count: int) -> Floats:
    """(..., count): the slowest waves of (..., n) values, each with the variance of the values' mean."""
    n, frequency = values.shape[-1], np.arange(1, count + 1)
    # Σ x_t·cos(πj(t + ½)/n) is the real part of a transform of twice the length, turned by half a step.
    spectrum = np.fft.rfft(values, 2 * n)[..., frequency]
    return (spectrum * np.exp(-0.5j * np.pi * frequency / n)).real * math.sqrt(2) / n


def critical_value(freedom: int) -> float:
    """The half-width of a 95% interval, in standard errors."""
    from scipy.special import stdtrit  # SciPy is slow to import

    return float(stdtrit(freedom, 0.975))


def two_sided_p(t: float, freedom: int) -> float:
    from scipy.special import stdtr

    return float(2 * stdtr(freedom, -abs(t)))
