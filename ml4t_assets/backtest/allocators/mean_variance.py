"""The highest expected Sharpe ratio on each side."""

import numpy as np
from numba import njit

from ml4t_assets.arrays import Floats, Ints
from ml4t_assets.backtest.allocators.history import Covariances, size_by_covariance
from ml4t_assets.backtest.allocators.picks import Picks
from ml4t_assets.backtest.allocators.score_weighted import standardised_scores

TOLERANCE = 1e-10


def mean_variance(picks: Picks) -> Floats:
    """Maximise w'μ / √(w'Σw) with each name on its side; μ is the score standardised within its date.

    Up to scale that is the least ½w'Σw − w'μ with w ≥ 0, found by active sets (Lawson and Hanson 1974).
    Σ is the Ledoit-Wolf covariance.
    """
    gains = standardised_scores(picks)
    return size_by_covariance(picks, lambda groups: _solve(groups, gains[groups.members]), shrink=True)


@njit(cache=True, nogil=True)
def _solve(groups: Covariances, gains: Floats) -> Floats:
    sizes = np.zeros(len(gains), np.float64)
    for group in range(len(groups.edges) - 1):
        start, stop = groups.edges[group], groups.edges[group + 1]
        _active_sets(groups.values[groups.offsets[group] :], gains[start:stop], sizes[start:stop])
    return sizes


@njit(cache=True, nogil=True, error_model="numpy")
def _active_sets(matrix: Floats, gains: Floats, w: Floats) -> None:
    """Add the name that helps most, drop any that this would turn negative, and repeat."""
    n = len(w)
    held, optimum, factor = np.empty(n, np.int64), np.empty(n, np.float64), np.empty((n, n), np.float64)
    size = factored = 0
    for _ in range(10 * n):
        best, steepest = -1, TOLERANCE
        for i in range(n):
            if w[i] == 0:
                slope = gains[i]
                for place in range(size):
                    slope -= matrix[i * n + held[place]] * w[held[place]]
                if slope > steepest:
                    best, steepest = i, slope
        if best < 0:
            return
        held[size] = best
        size += 1
        while factored < size:
            _cholesky_solve(matrix, gains, held[:size], factor, factored, optimum)
            step, blocked = 1.0, size
            for place in range(size):
                now = w[held[place]]
                if optimum[place] < 0 and now / (now - optimum[place]) <= step:
                    step, blocked = now / (now - optimum[place]), place
            for place in range(size):
                w[held[place]] = max(w[held[place]] + step * (optimum[place] - w[held[place]]), 0.0)
            factored = blocked
            if blocked < size:
                w[held[blocked]] = 0.0
                size -= 1
                for place in range(blocked, size):
                    held[place] = held[place + 1]
                factored = max(min(blocked, size - 1), 0)


@njit(cache=True, nogil=True, error_model="numpy")
def _cholesky_solve(
    matrix: Floats, gains: Floats, held: Ints, factor: Floats, valid: int, out: Floats
) -> None:
    """Solve Σw = μ over the held names. The first `valid` rows of `factor` are reused."""
    n, size = len(gains), len(held)
    for i in range(valid, size):
        for j in range(i + 1):
            rest = matrix[held[i] * n + held[j]]
            for k in range(j):
                rest -= factor[i, k] * factor[j, k]
            factor[i, j] = np.sqrt(rest) if i == j else rest / factor[j, j]
    for i in range(size):
        rest = gains[held[i]]
        for k in range(i):
            rest -= factor[i, k] * out[k]
        out[i] = rest / factor[i, i]
    for i in range(size - 1, -1, -1):
        out[i] /= factor[i, i]
        for k in range(i):
            out[k] -= factor[i, k] * out[i]
