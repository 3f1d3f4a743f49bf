"""The search that the small state-space models share: L-BFGS-B (Byrd, Lu, Nocedal and Zhu 1995), compiled.

These likelihoods have several peaks along a flat ridge, so another optimiser would find other parameters. This one
takes the steps that scipy's does, without an overhead that is several times the work and holds the interpreter lock.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numba import cfunc, njit

from ml4t_assets.arrays import Floats, Ints

# Takes a series and rows of parameters, and gives each row's negative log likelihood.
Losses = Callable[[Floats, Floats], Floats]
# A length along a line, the loss there, and its slope.
Probe = tuple[float, float, float]

# The step of the forward differences, and the slope at which a descent ends.
STEP, FLAT = 1e-6, 1e-2
# The other limits are scipy's.
_EPSILON, _MEMORY, _PROBES, _ITERATIONS = 2.0**-52, 10, 20, 15_000


def best_fits(losses: Losses, series: Floats, ends: Ints, starts: Floats, bounds: Floats) -> Floats:
    """The parameters of each `series[:end]`, by a descent from the best of the fit before and its own starts.

    Args:
        losses: a plain function that numba can compile.
        starts: (ends, starts, parameters).
        bounds: (2, parameters), the lowest values and the highest.
    """
    fits, (low, high) = np.empty((len(ends), bounds.shape[1])), bounds
    # The first row of each is kept for the fit before.
    _fit_each(_compiled(losses), series, ends, np.concatenate([starts[:, :1], starts], 1), low, high, fits)
    return fits


@cache
def _compiled(losses: Losses) -> Any:
    """To be called through a pointer, so that no cache of one file holds the code of another."""
    return cfunc("f8[::1](f8[::1], f8[:, ::1])", cache=True, error_model="numpy")(losses)


@njit(cache=True, nogil=True, error_model="numpy")
def _fit_each(
    losses: Losses, series: Floats, ends: Ints, starts: Floats, low: Floats, high: Floats, fits: Floats
) -> None:
    for fit in range(len(ends)):
        sample = series[: ends[fit]]
        found = _descend(losses, sample, starts[fit, losses(sample, starts[fit]).argmin()], low, high)
        for i in range(len(found)):
            fits[fit, i] = starts[min(fit + 1, len(ends) - 1), 0, i] = found[i]


@njit(cache=True, nogil=True, error_model="numpy")
def _descend(losses: Losses, sample: Floats, point: Floats, low: Floats, high: Floats) -> Floats:
    loss, slopes = _with_slopes(losses, sample, point, high)
    moves, changes = np.empty((_MEMORY, len(point))), np.empty((_MEMORY, len(point)))
    pairs, first = 0, True
    for _ in range(_ITERATIONS):
        steepest, widest = 0.0, 0.0
        for i in range(len(point)):
            steepest = max(steepest, abs(min(max(slopes[i], point[i] - high[i]), point[i] - low[i])))
            widest = max(widest, high[i] - low[i])
        if not steepest > FLAT:
            break
        goal = _goal(point, slopes, _curvature(moves, changes, pairs), pairs > 0, low, high)
        way = _along(goal, -1.0, point)
        longest = 1.0 if first else min(_room(point, way, low, high)[0], 1e10)
        length = min(1 / math.sqrt(_dot(way, way)), 1.0) if first and widest == np.inf else 1.0
        origin = (0.0, loss, _dot(slopes, way))
        length, moved, new_loss, new_slopes = _line_search(
            losses, sample, point, goal, origin, length, longest, high
        )
        if math.isnan(length):
            if not pairs:
                break
            pairs = 0
            continue
        if loss - new_loss <= 1e7 * _EPSILON * max(abs(loss), abs(new_loss), 1.0):
            return moved
        if _dot(new_slopes, way) - origin[2] > -_EPSILON * origin[2]:
            for i in range(len(point)):
                moves[pairs % _MEMORY, i] = length * way[i]
                changes[pairs % _MEMORY, i] = new_slopes[i] - slopes[i]
            pairs += 1
        point, loss, slopes, first = moved, new_loss, new_slopes, False
    return point


@njit(cache=True, nogil=True, error_model="numpy")
def _with_slopes(losses: Losses, sample: Floats, point: Floats, high: Floats) -> tuple[float, Floats]:
    points, slopes = np.empty((len(point) + 1, len(point))), np.empty(len(point))
    for i in range(len(point)):
        for row in range(len(points)):
            points[row, i] = point[i]
        points[i + 1, i] += STEP if point[i] + STEP <= high[i] else -STEP
    found = losses(sample, points)
    for i in range(len(point)):
        slopes[i] = (found[i + 1] - found[0]) / (points[i + 1, i] - point[i])
    return found[0], slopes


@njit(cache=True, nogil=True, error_model="numpy")
def _curvature(moves: Floats, changes: Floats, pairs: int) -> Floats:
    """The BFGS Hessian of the last few moves and their changes of slope. It is small, so it is built whole."""
    size, newest = moves.shape[1], (pairs - 1) % _MEMORY
    hessian, image = np.zeros((size, size)), np.empty(size)
    scale = _dot(changes[newest], changes[newest]) / _dot(changes[newest], moves[newest]) if pairs else 1.0
    for i in range(size):
        hessian[i, i] = scale
    for pair in range(max(pairs - _MEMORY, 0), pairs):
        move, change = moves[pair % _MEMORY], changes[pair % _MEMORY]
        for i in range(size):
            image[i] = _dot(hessian[i], move)
        seen, expected = _dot(change, move), _dot(image, move)
        for i in range(size):
            for j in range(size):
                hessian[i, j] += change[i] * change[j] / seen - image[i] * image[j] / expected
    return hessian


@njit(cache=True, nogil=True, error_model="numpy")
def _goal(point: Floats, slopes: Floats, hessian: Floats, refine: bool, low: Floats, high: Floats) -> Floats:
    """The quadratic model's first minimum downhill along the bounds, then over the parameters still free."""
    size = len(point)
    corner, way, pull = point.copy(), np.zeros(size), slopes.copy()
    free, bend = np.ones(size), np.empty(size)
    for i in range(size):
        if (point[i] <= low[i] and slopes[i] >= 0) or (point[i] >= high[i] and slopes[i] <= 0):
            free[i] = 0
        way[i] = -slopes[i] * free[i]
    while _dot(way, way) > 0:
        for i in range(size):
            bend[i] = _dot(hessian[i], way)
        room, blocked = _room(corner, way, low, high)
        length = min(max(-_dot(pull, way) / _dot(bend, way), 0.0), room)
        corner, pull = _along(corner, length, way), _along(pull, length, bend)
        if not length == room < np.inf:
            break
        corner[blocked] = high[blocked] if way[blocked] > 0 else low[blocked]
        way[blocked] = free[blocked] = 0
    if not refine:
        return corner
    # Gauss-Jordan elimination among the free parameters, which leaves Newton's step in `way`.
    for i in range(size):
        for row in range(size):
            if free[i] and row != i:
                share = hessian[row, i] / hessian[i, i]
                pull[row] -= share * pull[i]
                for j in range(size):
                    hessian[row, j] -= share * hessian[i, j]
    goal = corner.copy()
    for i in range(size):
        way[i] = -pull[i] / hessian[i, i] if free[i] else 0.0
        goal[i] = min(max(corner[i] + way[i], low[i]), high[i])
    if not _dot(_along(goal, -1.0, point), slopes) > 0:
        return goal
    # Cutting the step at the bounds has turned it uphill, so it is shortened instead (Morales and Nocedal 2011).
    room, blocked = _room(corner, way, low, high)
    goal = _along(corner, min(room, 1.0), way)
    if room < 1:
        goal[blocked] = high[blocked] if way[blocked] > 0 else low[blocked]
    return goal


@njit(cache=True, nogil=True, error_model="numpy")
def _line_search(
    losses: Losses,
    sample: Floats,
    point: Floats,
    goal: Floats,
    origin: Probe,
    length: float,
    longest: float,
    high: Floats,
) -> tuple[float, Floats, float, Floats]:
    """After Moré and Thuente (1994). Gives the length, NaN if it fails, and the point, loss and slopes there."""
    way, enough = _along(goal, -1.0, point), 1e-3 * origin[2]
    best = other = origin
    bracketed, early = False, True
    lower, upper, width, last_width = 0.0, 5 * length, longest, 2 * longest
    for _ in range(_PROBES if origin[2] < 0 else 0):
        moved = goal if length == 1 else _along(point, length, way)
        loss, slopes = _with_slopes(losses, sample, moved, high)
        slope, fallen = _dot(slopes, way), loss <= origin[1] + length * enough
        stuck = bracketed and (length <= lower or length >= upper or upper - lower <= 0.1 * upper)
        if stuck or (fallen and (abs(slope) <= -0.9 * origin[2] or (length == longest and slope <= enough))):
            return length, moved, loss, slopes
        early = early and not (fallen and slope >= 0)
        tilt, probe = enough if early and loss <= best[1] and not fallen else 0.0, (length, loss, slope)
        near, far, new = _tilted(best, tilt), _tilted(other, tilt), _tilted(probe, tilt)
        length = _next_length(near, far, new, bracketed, upper if length > best[0] else lower)
        if new[1] > near[1]:
            other, bracketed = probe, True
        elif new[2] * near[2] < 0:
            best, other, bracketed = probe, best, True
        else:
            best = probe
        if bracketed:
            lower, upper = min(best[0], other[0]), max(best[0], other[0])
            if upper - lower >= 0.66 * last_width:
                length = (lower + upper) / 2
            last_width, width = width, upper - lower
        else:
            length = min(max(length, lower), upper)
            lower, upper = length + 1.1 * (length - best[0]), length + 4 * (length - best[0])
        length = min(max(length, 0.0), longest)
        if bracketed and (length <= lower or length >= upper or upper - lower <= 0.1 * upper):
            length = best[0]
    return np.nan, point, origin[1], way


@njit(cache=True, nogil=True, error_model="numpy")
def _next_length(best: Probe, other: Probe, new: Probe, bracketed: bool, limit: float) -> float:
    """The minimum of a cubic or a parabola through the probes, whichever is safer."""
    here, gap, cubic = new[0], new[0] - best[0], _cubic_minimum(new, best)
    if new[1] > best[1]:
        parabola = best[0] + gap * best[2] / ((best[1] - new[1]) / gap + best[2]) / 2
        return cubic if abs(cubic - best[0]) < abs(parabola - best[0]) else (cubic + parabola) / 2
    secant = here - gap * new[2] / (new[2] - best[2])
    if new[2] * best[2] < 0:
        return cubic if abs(cubic - here) > abs(secant - here) else secant
    if abs(new[2]) >= abs(best[2]):
        return _cubic_minimum(new, other) if bracketed else limit
    cubic = cubic if (cubic - here) * gap > 0 else limit
    if not bracketed:
        return cubic if abs(cubic - here) > abs(secant - here) else secant
    nearer, furthest = cubic if abs(cubic - here) < abs(secant - here) else secant, 0.66 * (other[0] - here)
    return min(here + furthest, nearer) if gap > 0 else max(here + furthest, nearer)


@njit(cache=True, nogil=True, error_model="numpy")
def _cubic_minimum(one: Probe, other: Probe) -> float:
    """NaN if the cubic has none."""
    gap = other[0] - one[0]
    theta = 3 * (one[1] - other[1]) / gap + one[2] + other[2]
    gamma = math.copysign(np.sqrt(theta * theta - one[2] * other[2]), gap)
    return one[0] + gap * (gamma - one[2] + theta) / (2 * gamma - one[2] + other[2])


@njit(cache=True, nogil=True)
def _tilted(probe: Probe, slope: float) -> Probe:
    return probe[0], probe[1] - probe[0] * slope, probe[2] - slope


@njit(cache=True, nogil=True, error_model="numpy")
def _room(point: Floats, way: Floats, low: Floats, high: Floats) -> tuple[float, int]:
    """The longest step that keeps within the bounds, and the parameter that ends it."""
    longest, blocked = np.inf, 0
    for i in range(len(point)):
        room = ((high[i] if way[i] > 0 else low[i]) - point[i]) / way[i]
        if way[i] and room < longest:
            longest, blocked = max(room, 0.0), i
    return longest, blocked


@njit(cache=True, nogil=True)
def _along(point: Floats, length: float, way: Floats) -> Floats:
    moved = np.empty(len(point))
    for i in range(len(point)):
        moved[i] = point[i] + length * way[i]
    return moved


@njit(cache=True, nogil=True)
def _dot(left: Floats, right: Floats) -> float:
    total = 0.0
    for i in range(len(left)):
        total += left[i] * right[i]
    return total
