"""A limit on the size of any one name."""

import numpy as np
from numba import njit

from ml4t_assets.arrays import Floats, Ints


def capped(weights: Floats, limit: float | None, edges: Ints | None = None) -> Floats:
    """Cut each weight to the limit, and share what is cut among the others on its side, in proportion.

    What a side cannot hold stays in cash. `edges` divides the weights into decisions; by default they are one.

    >>> capped(np.array([0.8, 0.15, 0.05, -1.0]), 0.5).tolist()
    [0.5, 0.375, 0.125, -0.5]
    """
    if limit is None:
        return weights
    return _capped(weights, float(limit), np.array([0, len(weights)]) if edges is None else edges)


@njit(cache=True, nogil=True, error_model="numpy")
def _capped(weights: Floats, limit: float, edges: Ints) -> Floats:
    out = weights.copy()
    for d in range(len(edges) - 1):
        for side in (1.0, -1.0):
            scale, at_limit = 1.0, 0
            while True:
                count, total, rest = 0, 0.0, 0.0
                for i in range(edges[d], edges[d + 1]):
                    size = max(side * weights[i], 0.0)
                    total += size
                    count += size * scale > limit
                    rest += size * (size * scale <= limit)
                if count <= at_limit or rest == 0:
                    break
                scale, at_limit = (total - count * limit) / rest, count
            for i in range(edges[d], edges[d + 1]):
                if side * weights[i] > 0:
                    out[i] = side * min(side * weights[i] * scale, limit)
    return out
