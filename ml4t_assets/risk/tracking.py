"""The portfolio that a benchmark known only by its prices behaves like."""

import numpy as np

from ml4t_assets.arrays import Floats

# A share of the names' mean active variance. It spreads the weight over names that track equally well.
RIDGE = 0.02
STEPS = 150


def tracking_weights(returns: Floats, benchmark: Floats) -> Floats:
    """Long weights that sum to 1, whose returns lie closest to the benchmark's (Sharpe's style analysis, 1992).

    Args:
        returns: (bars, names). A name is taken to have moved with the benchmark where its return is NaN.
        benchmark: its return on each bar.
    """
    active = np.nan_to_num(returns - benchmark[:, None]).astype(np.float64)
    own = np.square(active).sum(axis=0)
    weight = ahead = np.full(len(own), 1 / len(own))
    if not own.any():
        return weight
    # What the missing bars would have added counts against a name, or one without a history would track best.
    seen = np.isfinite(returns).mean(axis=0)
    ridge = own.mean() * (RIDGE + 10 * (1 - seen) ** 2)
    centred = active - active.mean(axis=1, keepdims=True)
    gram = centred @ centred.T if len(own) > len(active) else centred.T @ centred
    curvature = np.linalg.eigvalsh(gram)[-1] + ridge.max()
    # Projected gradient steps with momentum (Beck and Teboulle 2009).
    for step in range(STEPS):
        moved = _on_simplex(ahead - ((active @ ahead) @ active + ridge * ahead) / curvature)
        weight, ahead = moved, moved + step / (step + 3) * (moved - weight)
    return weight


def _on_simplex(values: Floats) -> Floats:
    """The nearest weights that are not negative and sum to 1."""
    shifts = (np.sort(values)[::-1].cumsum() - 1) / np.arange(1, len(values) + 1)
    return np.maximum(values - shifts.max(), 0)
