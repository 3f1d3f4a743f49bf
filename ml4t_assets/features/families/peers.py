"""A name's return against that of the names that it has moved with, which stand in for its industry."""

import math

import numpy as np
from numba import njit

from ml4t_assets.arrays import Floats, Ints
from ml4t_assets.features.formula import Features, over_history
from ml4t_assets.features.returns import MEMBER_RETURNS, RETURN
from ml4t_assets.features.spacing import FOR_SLOPE, Spacing
from ml4t_assets.features.windows import sd, total

FEWEST_PEERS, MOST_PEERS, NAMES_PER_PEER = 3, 10, 20
# Returns are compared as whole numbers up to 128. float32 sums a year of their products exactly, so the
# choice of peers does not depend on the order in which a matrix product adds.
_LARGEST_Z, _STEPS_PER_Z = 4, 32
_NAMES_AT_ONCE = 512


def features(spacing: Spacing) -> Features:
    expected = _expected_from_peers(RETURN, MEMBER_RETURNS, spacing.bars(252, 36), spacing.bars(63))
    gap = RETURN - expected
    usual_gap, windows = sd(gap, spacing.bars(63, FOR_SLOPE)), spacing.windows(5, 21, 126, least=2)
    return {
        "peer_ret_1": expected,
        "peer_gap_1": gap / usual_gap,
        **{f"peer_ret_{window}": total(expected, window) for window in windows},
        **{f"peer_gap_{window}": total(gap, window) / usual_gap for window in windows},
    }


@over_history
def _expected_from_peers(returns: Floats, member_returns: Floats, year: int, regroup: int) -> Floats:
    """The peers' mean return, each in its own standard deviations, times the name's slope on that mean."""
    expected, fewest = np.full(returns.shape, np.nan), math.ceil(year * 4 / 5)
    for start in range(year, len(returns), regroup):
        # A row for each name: its last year, and then the bars that this grouping serves.
        rows = returns[start - year : start + regroup].T.copy()
        size = np.sqrt(np.square(np.nan_to_num(rows[:, :year])).mean(axis=1))
        names = np.flatnonzero((np.isfinite(rows[:, :year]).sum(axis=1) >= fewest) & (size > 0))
        offered = np.flatnonzero(np.isfinite(member_returns[start - 1, names]))
        if len(offered) > FEWEST_PEERS:
            scaled = rows[names] / size[names, None]
            fitted = _fitted_on_peers(scaled, _nearest(scaled[:, :year], offered), year)
            expected[start : start + regroup, names] = fitted.T * size[names]
    return expected


def _nearest(scaled: Floats, offered: Ints) -> Ints:
    """For each row, the other offered rows that have the largest products with it."""
    whole = np.rint(np.nan_to_num(scaled).clip(-_LARGEST_Z, _LARGEST_Z) * _STEPS_PER_Z).astype(np.float32)
    count = min(max(len(offered) // NAMES_PER_PEER, FEWEST_PEERS), MOST_PEERS)
    peers, candidates = np.empty((len(whole), count), np.int64), whole[offered].T
    for first in range(0, len(whole), _NAMES_AT_ONCE):
        _keep_largest(whole[first : first + _NAMES_AT_ONCE] @ candidates, first, offered, peers)
    return peers


@njit(cache=True, nogil=True)
def _keep_largest(products: Floats, first: int, offered: Ints, peers: Ints) -> None:
    for name in range(first, first + len(products)):
        best = np.full(peers.shape[1], -np.inf)
        for column in range(len(offered)):
            product, place = products[name - first, column], len(best) - 1
            if product > best[place] and offered[column] != name:
                while place and product > best[place - 1]:
                    best[place], peers[name, place] = best[place - 1], peers[name, place - 1]
                    place -= 1
                best[place], peers[name, place] = product, offered[column]


@njit(cache=True, nogil=True)
def _fitted_on_peers(scaled: Floats, peers: Ints, year: int) -> Floats:
    """The bars after the first year, from a slope through zero on that year. A peer without a bar counts 0."""
    fitted = np.empty((len(scaled), scaled.shape[1] - year))
    for name in range(len(scaled)):
        together = np.zeros(scaled.shape[1])
        for peer in peers[name]:
            for bar in range(len(together)):
                together[bar] += 0.0 if np.isnan(scaled[peer, bar]) else scaled[peer, bar]
        cross = squares = 0.0
        for bar in range(year):
            if not np.isnan(scaled[name, bar]):
                cross += together[bar] * scaled[name, bar]
                squares += together[bar] * together[bar]
        for bar in range(year, len(together)):
            fitted[name, bar - year] = together[bar] * cross / squares if squares else np.nan
    return fitted
