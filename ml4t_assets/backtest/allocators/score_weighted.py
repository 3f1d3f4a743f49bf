"""Weights in proportion to how far a score lies from its date's mean."""

import numpy as np
from numba import njit

from ml4t_assets.arrays import Floats, Ints
from ml4t_assets.backtest.allocators.picks import Picks


def score_weighted(picks: Picks) -> Floats:
    """w ∝ the score's distance above the mean, or below it for a short. A name on the wrong side gets nothing."""
    return np.maximum(standardised_scores(picks), 0.0)


def standardised_scores(picks: Picks) -> Floats:
    """Each pick's z-score among its date's scored names, negated for a short."""
    means, sds = _moments(picks.scores, picks.decisions.starts, picks.decisions.stops)
    return picks.side * (picks.scores[picks.row] - means[picks.decision]) / sds[picks.decision]


@njit(cache=True, nogil=True, error_model="numpy")
def _moments(scores: Floats, starts: Ints, stops: Ints) -> tuple[Floats, Floats]:
    means, sds = np.empty(len(starts), np.float64), np.empty(len(starts), np.float64)
    for d in range(len(starts)):
        n = total = squares = 0.0
        for row in range(starts[d], stops[d]):
            if np.isfinite(scores[row]):
                n, total = n + 1, total + scores[row]
        means[d] = total / n
        for row in range(starts[d], stops[d]):
            if np.isfinite(scores[row]):
                squares += (scores[row] - means[d]) ** 2
        sds[d] = np.sqrt(squares / (n - 1))
    return means, sds
