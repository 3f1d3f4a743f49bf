"""Scores as the shape of expected returns, and the portfolios that would trade them if trading were free."""

import numpy as np
from numba import njit
from scipy.linalg.lapack import dposv

from ml4t_assets.arrays import Floats
from ml4t_assets.optimiser.newton import cross_products

# In sds. Each round of cutting shrinks the sd, and a wild outlier takes many rounds.
Z_LIMIT, FEWEST_CUTS, MOST_CUTS = 3.0, 4, 100


def unit_signals(
    scores: Floats, beta: Floats, loadings: Floats, specific: Floats
) -> tuple[Floats, Floats, Floats]:
    """Each row of scores as expected returns a, as the portfolio Σ⁻¹a, and as that portfolio's variance.

    a is the name's sd without the market's part, times its z-score (Grinold 1994). The z-scores are first freed
    of beta: a model that was trained in a rising market ranks by it, and the market is not being forecast. a is
    shifted so that the portfolio's weights sum to 0, and scaled so that its expected return is 1.
    Σ gives each name at least the median specific risk: costs and limits keep a real book from levering the
    calmest names, so the portfolio must not rest on them. Its variance is therefore a little under 1.
    A row that ranks nothing is all 0, and a name without a score has a z-score of 0.
    """
    (n_factors, n), middle = loadings.shape, [(len(specific) - 1) // 2, len(specific) // 2]
    floored = np.maximum(specific, np.partition(specific, middle)[middle].sum() / 2)
    root, sd = np.sqrt(floored), np.sqrt(specific + np.einsum("ki,ki->i", loadings[1:], loadings[1:]))
    # A last row of ones gives the portfolio of least risk.
    shapes = np.ones((len(scores) + 1, n))
    for row, each in enumerate(scores):
        shapes[row] = _z_scores(each, beta) * sd
    # Σ⁻¹ by Woodbury's identity.
    scaled, right = loadings / root, shapes / root
    inner = cross_products(scaled, np.arange(n_factors), n)
    inner.flat[:: n_factors + 1] += 1
    portfolios = (right - dposv(inner, scaled @ right.T, lower=True)[1].T @ scaled) / root

    totals = portfolios.sum(axis=1, keepdims=True)
    shift = totals[:-1] / totals[-1]
    shapes, portfolios = shapes[:-1] - shift, portfolios[:-1] - shift * portfolios[-1]
    size = np.einsum("li,li->l", shapes, portfolios)
    scale = (size > 1e-12)[:, None] / np.sqrt(np.maximum(size, 1e-12))[:, None]
    shapes, portfolios = shapes * scale, portfolios * scale
    return shapes, portfolios, 1 - portfolios**2 @ (floored - specific)


@njit(cache=True, nogil=True, error_model="numpy")
def _z_scores(scores: Floats, beta: Floats) -> Floats:
    result, scored = np.zeros(len(scores)), np.flatnonzero(np.isfinite(scores))
    z = scores[scored]
    if len(z) < 2 or z.min() == z.max():
        return result
    for cut in range(1, MOST_CUTS + 1):
        mean, sd, furthest = z.mean(), z.std(), 0.0
        for i in range(len(z)):
            furthest = max(furthest, abs(z[i] - mean) / sd)
            z[i] = min(max((z[i] - mean) / sd, -Z_LIMIT), Z_LIMIT)
        if cut >= FEWEST_CUTS and furthest < 1.2 * Z_LIMIT:
            break
    tilt = beta[scored] - beta[scored].mean()
    spread = np.sum(tilt * tilt)
    slope = np.sum(tilt * z) / spread if len(z) > 2 and spread > 1e-12 else 0.0
    result[scored] = z - z.mean() - slope * tilt
    return result
