"""The weights of a blend, from its members' earlier out-of-sample forecasts."""

import numpy as np
from scipy.optimize import nnls

from ml4t_assets.arrays import Floats, Ints
from ml4t_assets.models.preprocessing.targets import within_date

# With fewer labels that do not overlap, not even their noise can be judged.
FEWEST_PERIODS = 12
# Added to the members' correlations, so that identical members share their weight.
RIDGE = 1e-4


def fitted_weights(forecasts: Floats, label: Floats, step: Ints, horizon: int) -> Floats:
    """Non-negative least squares of the label's ranks on the members' z-scores, scaled to a sum of 1.

    The members' departure from equal weights is first shrunk by the share of it that sampling noise would
    explain, as James and Stein (1961) shrink a mean. Weights are equal without enough history, or any skill.

    Args:
        forecasts: (members, rows), each made before its label was known.
        label, step: (rows,), finite.
        horizon: the steps over which labels overlap.

    Example:
        >>> step, (good, bad, noise) = np.arange(4000) // 20, np.random.default_rng(0).normal(size=(3, 4000))
        >>> fitted_weights(np.array([good, bad]), good + noise, step, 1).round(1).tolist()
        [1.0, 0.0]
    """
    equal = np.full(len(forecasts), 1 / len(forecasts))
    _, date, names = np.unique(step, return_inverse=True, return_counts=True)
    if len(names) < FEWEST_PERIODS * horizon:
        return equal
    scores = np.array([within_date(each, step, "zscore") for each in forecasts])
    shares, target = scores / names[date], within_date(label, step, "rank")
    correlation = shares @ scores.T / len(names) + RIDGE * np.eye(len(scores))
    daily_ic = np.array([np.bincount(date, each * target) for each in shares])
    # What each member's IC has beyond what equal weights, at their best scale, would imply for it.
    implied = correlation @ equal
    excess = daily_ic - np.outer(implied, equal @ daily_ic) / (equal @ implied)
    root, mean = np.linalg.cholesky(correlation), excess.mean(axis=1)
    whitened = np.linalg.solve(root, excess)
    signal = np.square(whitened.mean(axis=1)).sum()
    noise = whitened.var(axis=1, ddof=1).sum() * horizon / len(names)
    if signal <= noise:
        return equal
    weights = nnls(root.T, np.linalg.solve(root, daily_ic.mean(axis=1) - noise / signal * mean))[0]
    return weights / weights.sum() if weights.any() else equal
