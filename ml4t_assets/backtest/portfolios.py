"""Target weights from scores, before any allocator. A missing score is never ranked."""

from typing import NamedTuple

import numpy as np
from numba import njit

from ml4t_assets.arrays import Floats, Ints
from ml4t_assets.backtest.decisions import Decisions
from ml4t_assets.backtest.strategy import Strategy


class Targets(NamedTuple):
    """Decision d holds `weight[edges[d]:edges[d + 1]]` in the keys `row[edges[d]:edges[d + 1]]`.

    Attributes:
        cut_dates: decisions with too few names for k.
        most_names: the most scored names that a decision chose from.
    """

    edges: Ints
    row: Ints
    weight: Floats
    cut_dates: int = 0
    most_names: int = 0


def build_targets(scores: Floats, decisions: Decisions, strategy: Strategy) -> Targets:
    """Each decision's weights. A date whose scores are all equal holds nothing, except in the benchmark."""
    starts, stops = decisions.starts, decisions.stops
    if strategy.portfolio == "equal_weight":
        counts = stops - starts
        return Targets(np.append(0, counts.cumsum()), decisions.keys()[0], np.repeat(1 / counts, counts))
    if strategy.portfolio == "demeaned":
        return Targets(*_demeaned(scores, starts, stops))
    k = strategy.top_k or 0
    edges, rows, weights, cut_dates, most = _extremes(
        scores, starts, stops, k, strategy.quantile or 0.0, strategy.long_short
    )
    return Targets(edges, rows, weights, cut_dates, most)


@njit(cache=True, nogil=True, error_model="numpy")
def _extremes(
    scores: Floats, starts: Ints, stops: Ints, top_k: int, quantile: float, long_short: bool
) -> tuple[Ints, Ints, Floats, int, int]:
    """Equal weights on the k highest scores, less those on the k lowest; ties share what is left."""
    widest = room = 0
    for d in range(len(starts)):
        widest = max(widest, stops[d] - starts[d])
        room += stops[d] - starts[d]
    edges = np.empty(len(starts) + 1, np.int64)
    rows, weights = np.empty(room, np.int64), np.empty(room, np.float64)
    places, values = np.empty(widest, np.int64), np.empty(widest, np.float64)
    spare = np.empty(widest, np.float64)
    edges[0] = size = cut_dates = most = 0
    for d in range(len(starts)):
        n, own = 0, scores[starts[d] : stops[d]]
        # An unsigned index is not checked for a negative value.
        for place in range(len(own)):
            places[np.uint64(n)], values[np.uint64(n)] = starts[d] + place, own[place]
            n += np.isfinite(own[place])
        varies = False
        for i in range(n):
            varies |= values[i] != values[0]
        most = max(most, n)
        wanted = top_k if top_k else max(1, int(quantile * n + 1e-9))
        k = min(wanted, n // 2 if long_short else n)
        cut_dates += k < wanted
        if varies:
            high, high_share = _cut(values, n, 1.0, k, spare)
            low, low_share = _cut(values, n, -1.0, k, spare) if long_short else (-np.inf, 0.0)
            chosen = 0
            for i in range(n):
                value = values[i]
                places[np.uint64(chosen)], values[np.uint64(chosen)] = places[i], value
                chosen += (value >= high) | (value <= low)
            for i in range(chosen):
                bought = (values[i] > high) + (values[i] == high) * high_share
                sold = (values[i] < low) + (values[i] == low) * low_share
                rows[size], weights[size] = places[i], (bought - sold) / k
                size += bought != sold
        edges[d + 1] = size
    return edges, rows[:size], weights[:size], cut_dates, most


@njit(cache=True, nogil=True, error_model="numpy")
def _cut(values: Floats, n: int, side: float, k: int, rest: Floats) -> tuple[float, float]:
    """The k-th highest value (lowest if `side` is −1), and the share of a place for each name tied on it.

    Quickselect, with loops that count instead of branching, since a processor cannot predict scores.
    """
    for i in range(n):
        rest[i] = side * values[i]
    while True:
        # The best of a few values lies nearer the k-th than one value does.
        pivot = rest[n // 2]
        for i in range(2 * k, n - k, 3 * k):
            pivot = max(pivot, rest[i])
        above = tied = kept = 0
        for i in range(n):
            above += rest[i] > pivot
            tied += rest[i] == pivot
        if above < k <= above + tied:
            return side * pivot, (k - above) / tied
        keep = 1.0 if above >= k else -1.0
        for i in range(n):
            value = rest[i]
            rest[np.uint64(kept)] = value
            kept += keep * value > keep * pivot
        n, k = kept, k if above >= k else k - above - tied


@njit(cache=True, nogil=True, error_model="numpy")
def _demeaned(scores: Floats, starts: Ints, stops: Ints) -> tuple[Ints, Ints, Floats]:
    """Scores less their mean, scaled so that the absolute weights sum to 1."""
    edges = np.empty(len(starts) + 1, np.int64)
    rows, weights = np.empty(len(scores), np.int64), np.empty(len(scores), np.float64)
    edges[0] = size = 0
    for d in range(len(starts)):
        first, total = size, 0.0
        for row in range(starts[d], stops[d]):
            if np.isfinite(scores[row]):
                rows[size] = row
                # Measured from the first score, a constant signal is exactly zero.
                weights[size] = np.float64(scores[row]) - np.float64(scores[rows[first]])
                total += weights[size]
                size += 1
        last, mean, gross = size, total / (size - first), 0.0
        for i in range(first, last):
            gross += abs(weights[i] - mean)
        size = first
        for i in range(first, last):
            if abs(weights[i] - mean) > 1e-14 * gross:
                rows[size], weights[size] = rows[i], (weights[i] - mean) / gross
                size += 1
        edges[d + 1] = size
    return edges, rows[:size], weights[:size]
