"""Scores as the shape of expected returns, and the portfolios that would trade them if trading were free."""

import numpy as np
from numba import njit

from ml4t_assets.arrays import Floats
from ml4t_assets.optimiser.newton import cross_products, dot, solve_positive

# In sds. Each round of cutting shrinks the sd, and a wild outlier takes many rounds.
Z_LIMIT, FEWEST_CUTS, MOST_CUTS = 3.0, 4, 100


@njit(cache=True, nogil=True, error_model="numpy")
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
    n_factors, n = loadings.shape
    variance, root = specific.copy(), np.sqrt(np.maximum(specific, np.median(specific)))
    scaled = np.empty((n_factors, n))
    for k in range(n_factors):
        for i in range(n):
            scaled[k, i] = loadings[k, i] / root[i]
            variance[i] += (k > 0) * loadings[k, i] ** 2
    inner = cross_products(scaled, np.arange(n_factors), n) + np.eye(n_factors)
    least_risk = _inverse_times(np.ones(n), scaled, root, inner)
    shapes, portfolios = np.zeros(scores.shape), np.zeros(scores.shape)
    variances = np.ones(len(scores))
    for row in range(len(scores)):
        shape = _z_scores(scores[row], beta) * np.sqrt(variance)
        portfolio = _inverse_times(shape, scaled, root, inner)
        shift = portfolio.sum() / least_risk.sum()
        shape, portfolio = shape - shift, portfolio - shift * least_risk
        size = dot(shape, portfolio)
        if size > 1e-12:
            shapes[row], portfolios[row] = shape / np.sqrt(size), portfolio / np.sqrt(size)
            variances[row] -= dot(portfolios[row] ** 2, root * root - specific)
    return shapes, portfolios, variances


@njit(cache=True, nogil=True, error_model="numpy")
def _inverse_times(vector: Floats, scaled: Floats, root: Floats, inner: Floats) -> Floats:
    """Σ⁻¹·vector by Woodbury's identity."""
    result, exposure = vector / root, np.zeros(len(scaled))
    for k in range(len(scaled)):
        exposure[k] = dot(scaled[k], result)
    hedge = solve_positive(inner, exposure, np.arange(len(scaled)))
    for k in range(len(scaled)):
        for i in range(len(result)):
            result[i] -= hedge[k] * scaled[k, i]
    return result / root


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
    spread = dot(tilt, tilt)
    slope = dot(tilt, z) / spread if len(z) > 2 and spread > 1e-12 else 0.0
    result[scored] = z - z.mean() - slope * tilt
    return result
