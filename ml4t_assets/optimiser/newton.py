"""Newton's method on the dual of a portfolio problem. The functions are compiled together, in one file.

Given a multiplier for each factor and each limit on the whole book, every name's best weight has a closed form.
The dual function of those few dozen multipliers is concave and piecewise smooth, so a semi-smooth Newton method
with a line search ends on its maximum in a few steps (Qi and Sun 1993). No library of linear algebra is called:
the matrices are small, and the answer is then the same on any number of cores.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from ml4t_assets.arrays import Bools, Floats, Ints

# The multipliers' order. Those of the factors come next, and then those of the exposures.
AVERSION, GROSS, TURNOVER, FACTORS = 0, 1, 2, 3
MAX_STEPS, MAX_TRIALS = 1000, 150
# After these the line search is exact: where few names respond, a rough one steps to and fro over them.
ROUGH_STEPS = 15
# In weights. The last steps shrink the error by many digits at once, until rounding stops them.
TOLERANCE, STALLED_TOLERANCE = 1e-12, 1e-9
DAMPING = 1e-7

compiled = njit(cache=True, nogil=True, error_model="numpy")
vectorised = njit(cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract"})


class Dual(NamedTuple):
    """A problem as the kernels read it: see `Problem` for the arrays that have a value for each name.

    Attributes:
        rows: (multipliers, names). The loadings and then the exposures, after three rows that are ignored.
        low, high: each multiplier's limit, as it counts when the multiplier is negative, and positive.
        least, most: each multiplier's own bounds. One that ends on a bound other than 0 gives up its limit.
    """

    alpha: Floats
    held: Floats
    benchmark: Floats
    lower: Floats
    upper: Floats
    buy: Floats
    sell: Floats
    impact: Floats
    specific: Floats
    borrow: float
    n_factors: int
    rows: Floats
    low: Floats
    high: Floats
    least: Floats
    most: Floats


@compiled
def maximise(dual: Dual, x: Floats) -> tuple[Floats, Floats, bool]:
    """Move the multipliers `x` to the maximum.

    Returns the weights, how far each limit is exceeded, and whether it converged.
    """
    n, m = len(dual.alpha), len(x)
    weight, slope, change = np.empty(n), np.empty(n), np.empty(n)
    gradient, level, moving = np.empty(m), np.empty(m), np.empty(m, np.bool_)
    scratch, unit, reach = np.empty((m, n)), np.ones(m), np.ones(m)
    _sizes(dual, unit, reach)
    # Alpha less the multipliers' charges. Kept up step by step, it has digits that a large multiplier lacks.
    _combine(dual.rows, x, change)
    net = dual.alpha - change
    error = best = np.inf
    stalls, stopped = 0, np.zeros(m, np.bool_)
    for step in range(MAX_STEPS + 1):
        value = _respond(dual, net, change, 0.0, x, x, weight, slope)[0]
        _gradient(dual, x, weight, gradient, level, moving)
        error = 0.0
        for j in range(m):
            if moving[j]:
                error = max(error, abs(gradient[j]) / unit[j])
        stalls = stalls + 1 if STALLED_TOLERANCE > error > 0.5 * best else 0
        best = min(best, error)
        if error <= TOLERANCE or stalls > 1 or step == MAX_STEPS:
            break
        # A multiplier that has just met a bound stays on it until a step ends freely, or the steps would zigzag.
        if (np.abs(gradient) > TOLERANCE * unit)[moving & ~stopped].any():
            moving &= ~stopped
        hessian = _hessian(dual, x, weight, slope, moving, reach, scratch)
        direction = _direction(dual, x, hessian, gradient, moving)
        _combine(dual.rows, direction, change)
        flat = 0.1 if step < ROUGH_STEPS else 1e-4
        met = _advance(dual, x, direction, gradient, level, net, change, value, flat, weight, slope)
        if met < 0:
            stopped[:] = False
        else:
            stopped[met] = True
    return weight, gradient, error <= STALLED_TOLERANCE


@vectorised
def _combine(rows: Floats, x: Floats, out: Floats) -> None:
    out[:] = 0.0
    for j in range(FACTORS, len(x)):
        if x[j] != 0:
            for i in range(len(out)):
                out[i] += x[j] * rows[j, i]


@vectorised
def _dot(a: Floats, b: Floats) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@compiled
def _sizes(dual: Dual, unit: Floats, reach: Floats) -> None:
    """Each gradient's size for an error of 1 in a weight, and its curvature from one usual name, times γ."""
    usual = np.median(dual.specific)
    for j in range(FACTORS, len(unit)):
        unit[j] = max(np.sqrt(_dot(dual.rows[j], dual.rows[j]) / len(dual.alpha)), 1e-100)
    unit[AVERSION] = np.sqrt(usual * dual.high[AVERSION])
    reach[:] = unit * unit / usual


@njit(cache=True, nogil=True, error_model="numpy", inline="always")
def _trade(gain: float, curvature: float, buy: float, sell: float, impact: float) -> tuple[float, float]:
    """The Δ that maximises gain·Δ − curvature·Δ²/2 − its costs, and the derivative of Δ by the gain."""
    excess = max(gain - buy, -gain - sell)
    if excess <= 0:
        return 0.0, 0.0
    if impact == 0:
        return np.copysign(excess / curvature, gain), 1 / curvature
    # excess = curvature·|Δ| + 1.5·impact·√|Δ| is a quadratic in √|Δ|.
    root = 2 * excess / (1.5 * impact + np.sqrt(2.25 * impact * impact + 4 * curvature * excess))
    return np.copysign(root * root, gain), root / (curvature * root + 0.75 * impact)


@compiled
def _respond(
    dual: Dual,
    net: Floats,
    change: Floats,
    t: float,
    x: Floats,
    direction: Floats,
    weight: Floats,
    slope: Floats,
) -> tuple[float, float]:
    """Fill in each name's best weight at the multipliers x + t·direction, and its derivative by alpha.

    Returns the names' part of the dual function, and of its derivative by t.
    """
    aversion = x[AVERSION] + t * direction[AVERSION]
    gross, turnover = x[GROSS] + t * direction[GROSS], x[TURNOVER] + t * direction[TURNOVER]
    value = along = variance = size = traded = 0.0
    for i in range(len(net)):
        held, curvature, impact = dual.held[i], aversion * dual.specific[i], dual.impact[i]
        buy, sell = dual.buy[i] + turnover, dual.sell[i] + turnover
        alpha = net[i] - t * change[i]
        gain = alpha - curvature * (held - dual.benchmark[i])
        delta, derivative = _trade(gain - gross, curvature, buy, sell, impact)
        w = held + delta
        if w <= 0:
            delta, derivative = _trade(gain + gross + dual.borrow, curvature, buy, sell, impact)
            w = held + delta
            if w >= 0:
                w = derivative = 0.0
        if w <= dual.lower[i] or w >= dual.upper[i]:
            w, derivative = min(max(w, dual.lower[i]), dual.upper[i]), 0.0
        weight[i], slope[i] = w, derivative
        delta, active = w - held, w - dual.benchmark[i]
        value += max(dual.buy[i] * delta, -dual.sell[i] * delta) + dual.borrow * max(-w, 0.0) - alpha * w
        if impact:
            value += impact * abs(delta) * np.sqrt(abs(delta))
        along += change[i] * w
        variance += dual.specific[i] * active * active / 2
        size += abs(w)
        traded += abs(delta)
    value += aversion * variance + gross * size + turnover * traded
    along += direction[AVERSION] * variance + direction[GROSS] * size + direction[TURNOVER] * traded
    return value, along


@compiled
def _gradient(dual: Dual, x: Floats, weight: Floats, gradient: Floats, level: Floats, moving: Bools) -> None:
    """Fill in the gradient, the level of each limit that counts, and which multipliers are free to move."""
    gradient[:FACTORS] = 0.0
    for i in range(len(weight)):
        gradient[AVERSION] += dual.specific[i] * (weight[i] - dual.benchmark[i]) ** 2 / 2
        gradient[GROSS] += abs(weight[i])
        gradient[TURNOVER] += abs(weight[i] - dual.held[i])
    for j in range(FACTORS, len(x)):
        gradient[j] = _dot(dual.rows[j], weight)
        if j < FACTORS + dual.n_factors:
            exposure = x[j] / x[AVERSION]
            gradient[j] -= exposure
            gradient[AVERSION] += exposure * exposure / 2
    for j in range(len(x)):
        if x[j] == 0:
            level[j] = min(max(gradient[j], dual.low[j]), dual.high[j])
        else:
            level[j] = dual.high[j] if x[j] > 0 else dual.low[j]
        gradient[j] -= level[j]
        slack = x[j] == 0 and gradient[j] == 0 and dual.low[j] < dual.high[j]
        stopped = (x[j] <= dual.least[j] and gradient[j] <= 0) or (x[j] >= dual.most[j] and gradient[j] >= 0)
        moving[j] = not (slack or stopped)


@compiled
def _hessian(
    dual: Dual, x: Floats, weight: Floats, slope: Floats, moving: Bools, reach: Floats, scratch: Floats
) -> Floats:
    """The lower triangle of minus the Hessian. Only the names that respond to a small change enter it."""
    free, aversion = np.flatnonzero(slope), x[AVERSION]
    root = np.sqrt(slope[free])
    for place, i in enumerate(free):
        scratch[AVERSION, place] = root[place] * dual.specific[i] * (weight[i] - dual.benchmark[i])
        scratch[GROSS, place] = root[place] * np.sign(weight[i])
        scratch[TURNOVER, place] = root[place] * np.sign(weight[i] - dual.held[i])
    used = np.flatnonzero(moving)
    for j in used[used >= FACTORS]:
        for place, i in enumerate(free):
            scratch[j, place] = root[place] * dual.rows[j, i]
    hessian = cross_products(scratch, used, len(free))
    for j in used:
        if FACTORS <= j < FACTORS + dual.n_factors:
            hessian[j, j] += 1 / aversion
            hessian[j, AVERSION] -= x[j] / aversion**2
            hessian[AVERSION, AVERSION] += x[j] ** 2 / aversion**3
        else:
            # A limit that no name responds to has no curvature. The line search then finds its step.
            hessian[j, j] += DAMPING * reach[j] / aversion + 1e-12 * hessian[j, j]
    return hessian


@vectorised
def cross_products(rows: Floats, used: Ints, n: int) -> Floats:
    """The lower triangle of the used rows' products, over their first n columns. Four at a time share loads."""
    out, last = np.zeros((len(rows), len(rows))), len(used) - 1
    for p in range(0, len(used), 2):
        a, b = used[p], used[min(p + 1, last)]
        for q in range(0, p + 1, 2):
            c, d = used[q], used[min(q + 1, last)]
            ac = ad = bc = bd = 0.0
            for i in range(n):
                ac += rows[a, i] * rows[c, i]
                ad += rows[a, i] * rows[d, i]
                bc += rows[b, i] * rows[c, i]
                bd += rows[b, i] * rows[d, i]
            out[a, c], out[a, d], out[b, c], out[b, d] = ac, ad, bc, bd
    return out


@compiled
def _direction(dual: Dual, x: Floats, hessian: Floats, gradient: Floats, moving: Bools) -> Floats:
    """The Newton step, without the multipliers that it would push over a bound on which they stand."""
    while True:
        direction, blocked = _solve_positive(hessian, gradient, np.flatnonzero(moving)), False
        for j in range(len(x)):
            on_edge = x[j] <= dual.least[j] or x[j] >= dual.most[j]
            on_edge |= x[j] == 0 and dual.low[j] < dual.high[j]
            if moving[j] and on_edge and direction[j] * gradient[j] < 0:
                moving[j], blocked = False, True
        if not blocked:
            return direction


@vectorised
def _solve_positive(matrix: Floats, right: Floats, used: Ints) -> Floats:
    """Solve the `used` equations of a positive definite system, from its lower triangle, by Cholesky's method."""
    m = len(used)
    factor, y, solution = np.empty((m, m)), np.empty(m), np.zeros(len(right))
    for p in range(m):
        for q in range(p + 1):
            total = matrix[used[p], used[q]]
            for r in range(q):
                total -= factor[p, r] * factor[q, r]
            if q < p:
                factor[p, q] = total / factor[q, q]
            else:
                factor[p, p] = np.sqrt(max(total, 1e-14 * matrix[used[p], used[p]]))
        total = right[used[p]]
        for r in range(p):
            total -= factor[p, r] * y[r]
        y[p] = total / factor[p, p]
    for p in range(m - 1, -1, -1):
        solution[used[p]] = found = y[p] / factor[p, p]
        for r in range(p):
            y[r] -= factor[p, r] * found
    return solution


@compiled
def _own_terms(dual: Dual, x: Floats, direction: Floats, level: Floats, t: float) -> tuple[float, float]:
    """The part of the dual function that depends on no weight, and its derivative by t."""
    aversion = x[AVERSION] + t * direction[AVERSION]
    value = along = 0.0
    for j in range(len(x)):
        moved = x[j] + t * direction[j]
        value -= moved * level[j]
        along -= direction[j] * level[j]
        if FACTORS <= j < FACTORS + dual.n_factors:
            exposure = moved / aversion
            value -= moved * exposure / 2
            along += exposure * (direction[AVERSION] * exposure / 2 - direction[j])
    return value, along


@compiled
def _advance(
    dual: Dual,
    x: Floats,
    direction: Floats,
    gradient: Floats,
    level: Floats,
    net: Floats,
    change: Floats,
    value: float,
    flat: float,
    weight: Floats,
    slope: Floats,
) -> int:
    """Move `x` along the direction until the slope is `flat` times its first.

    Returns the multiplier whose bound stopped the move sooner, or −1.
    """
    furthest, meets, bound = np.inf, -1, 0.0
    for j in range(len(x)):
        if direction[j] != 0:
            edge = dual.most[j] if direction[j] > 0 else dual.least[j]
            if x[j] * direction[j] < 0 and dual.low[j] < dual.high[j]:
                edge = 0.0
            if (edge - x[j]) / direction[j] < furthest:
                furthest, meets, bound = (edge - x[j]) / direction[j], j, edge
    own = _own_terms(dual, x, direction, level, 0.0)[0]
    floor, first = value + own - 1e-13 * (abs(value) + abs(own)), _dot(gradient, direction)
    below, rise, above, fall, t = 0.0, first, np.inf, 0.0, min(1.0, furthest)
    for trial in range(MAX_TRIALS):
        names, names_along = _respond(dual, net, change, t, x, direction, weight, slope)
        own, own_along = _own_terms(dual, x, direction, level, t)
        along = names_along + own_along
        if (along >= 0 and t == furthest) or (abs(along) <= flat * first and names + own >= floor):
            break
        if along > 0:
            below, rise = t, along
        else:
            above, fall = t, along
        if above == np.inf:
            t = min(3 * t, furthest)
        elif trial % 2:
            t = np.sqrt(below * above) if below else above / 10
        else:
            t = below + (above - below) * rise / (rise - fall)
    for j in range(len(x)):
        x[j] = min(max(x[j] + t * direction[j], dual.least[j]), dual.most[j])
    for i in range(len(net)):
        net[i] -= t * change[i]
    if t < furthest:
        return -1
    x[meets] = bound
    return meets
